#ifndef SERVER_SCHEDULER_BACKLOG_H_
#define SERVER_SCHEDULER_BACKLOG_H_

#include <list>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/scheduler/job.h"

namespace polaris::server {

// Jobs that will not run, and why.
using Refused = std::vector<std::pair<LaunchJob, absl::Status>>;

// The jobs that wait for one card, in a line for each program, kernel and
// tenant, oldest first. Not thread-safe.
class Backlog {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    Program program;
    size_t kernel = 0;
    TenantId tenant = {};
  };
  // A line is erased with its last job.
  using Lines = std::map<Key, std::list<LaunchJob>>;
  using Line = Lines::iterator;
  struct LineRange {
    Line begin() const { return first; }
    Line end() const { return last; }

    Line first, last;
  };

  // The lines of the program's kernels from `first` up to, but without, `end`.
  LineRange LinesFor(const Program& program, size_t first, size_t end) {
    return {lines_.lower_bound({program, first}),
            lines_.lower_bound({program, end})};
  }
  const Lines& lines() const { return lines_; }

  size_t size() const {
    size_t jobs = 0;
    for (const auto& [key, line] : lines_) jobs += line.size();
    return jobs;
  }
  bool HasJobFor(const Program& program) const;
  bool HasJobNotFor(const Program& program) const;
  bool HasJobOf(SessionId session) const {
    return by_session_.contains(session);
  }
  bool HasJobOf(TenantId tenant) const { return by_tenant_.contains(tenant); }
  bool HasJobNotOf(TenantId tenant) const {
    return by_tenant_.size() > by_tenant_.count(tenant);
  }

  // A job that comes back from a compute unit goes to the front of its line.
  // Returns whether the line was empty.
  bool Add(LaunchJob job);
  LaunchJob Take(Line line, std::list<LaunchJob>::iterator job);

  // Takes out each job for which `obstacle` fails.
  void Refuse(absl::FunctionRef<absl::Status(const LaunchJob&)> obstacle,
              Refused& refused);

 private:
  Lines lines_;
  absl::flat_hash_map<SessionId, size_t> by_session_;
  absl::flat_hash_map<TenantId, size_t> by_tenant_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_BACKLOG_H_
