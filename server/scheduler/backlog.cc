#include "server/scheduler/backlog.h"

namespace polaris::server {

bool Backlog::HasJobFor(const Program& program) const {
  const auto first = lines_.lower_bound({program, 0});
  return first != lines_.end() && first->first.program == program;
}

bool Backlog::HasJobNotFor(const Program& program) const {
  return !lines_.empty() && (lines_.begin()->first.program != program ||
                             lines_.rbegin()->first.program != program);
}

bool Backlog::Add(LaunchJob job) {
  ++by_session_[job.owner.session];
  ++by_tenant_[job.owner.tenant];
  std::list<LaunchJob>& line =
      lines_[{job.program(), job.launch.entry.index, job.owner.tenant}];
  const bool first = !line.empty() && job.arrived < line.back().arrived;
  line.insert(first ? line.begin() : line.end(), std::move(job));
  return line.size() == 1;
}

LaunchJob Backlog::Take(Line line, std::list<LaunchJob>::iterator job) {
  LaunchJob taken = std::move(*job);
  line->second.erase(job);
  if (line->second.empty()) lines_.erase(line);
  const LaunchOwner& owner = taken.owner;
  if (--by_session_[owner.session] == 0) by_session_.erase(owner.session);
  if (--by_tenant_[owner.tenant] == 0) by_tenant_.erase(owner.tenant);
  return taken;
}

void Backlog::Refuse(absl::FunctionRef<absl::Status(const LaunchJob&)> obstacle,
                     Refused& refused) {
  for (auto next_line = lines_.begin(); next_line != lines_.end();) {
    const auto line = next_line++;
    auto next = line->second.begin();
    // Count, since taking the last job erases the line and its end().
    for (size_t left = line->second.size(); left > 0; --left) {
      const auto job = next++;
      if (absl::Status why = obstacle(*job); !why.ok()) {
        refused.emplace_back(Take(line, job), std::move(why));
      }
    }
  }
}

}  // namespace polaris::server
