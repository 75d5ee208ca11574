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

// A job that will not run, and why.
using Refused = std::vector<std::pair<Job, absl::Status>>;

// The jobs that wait for one card, in a line for each program, kernel and
// tenant. Not thread-safe.
class Backlog {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    Program program;
    size_t kernel = 0;
    TenantId tenant = {};
  };
  // None is empty.
  using Lines = std::map<Key, std::list<Job>>;
  using Line = Lines::iterator;

  // The lines of one kernel.
  std::pair<Line, Line> For(const Program& program, size_t kernel);
  const Lines& lines() const { return lines_; }

  size_t size() const {
    size_t jobs = 0;
    for (const auto& [key, line] : lines_) jobs += line.size();
    return jobs;
  }
  bool HasFor(const Program& program) const;
  bool HasOtherThan(const Program& program) const;
  bool HasOf(SessionId session) const { return by_session_.contains(session); }
  bool HasOf(TenantId tenant) const { return by_tenant_.contains(tenant); }
  bool HasOfAnotherThan(TenantId tenant) const {
    return by_tenant_.size() > by_tenant_.count(tenant);
  }

  // Its place is by its time of arrival: first or last. Returns whether its
  // line was empty.
  bool Add(Job job);
  Job Take(Line line, std::list<Job>::iterator job);

  // Takes out each job for which `obstacle` fails.
  void Refuse(absl::FunctionRef<absl::Status(const Job&)> obstacle,
              Refused& refused);

 private:
  Lines lines_;
  absl::flat_hash_map<SessionId, size_t> by_session_;
  absl::flat_hash_map<TenantId, size_t> by_tenant_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_BACKLOG_H_
