// The measurements. docs/performance.md gives their method.
#ifndef CLI_BENCH_SUITE_H_
#define CLI_BENCH_SUITE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cli/bench/baselines.h"
#include "cli/bench/medians.h"
#include "cli/bench/plan.h"
#include "cli/bench/row.h"
#include "cli/bench/subject.h"

namespace polaris::bench {

// Measures one device. Failures throw.
class Suite {
 public:
  // `peer`, which may be null, has a buffer of `plan.bulk_size`.
  Suite(const Plan& plan, const Device& device, Baselines& baselines,
        Subject* peer, Report report);

  // Runs every measurement that needs no link with delay. `local` names a
  // daemon on a Unix socket, and `other` a second one like the first.
  void OnLoopback(const ClientOptions& local, const ClientOptions& other);

  void BulkCopies();
  void BlockingCalls();
  void QueuedCalls();
  void LaunchBesideABusyCore();
  // `xclbin` has krnl_arrayAdd, packed. It runs on `other`, which takes
  // uploads.
  void PackedLaunch(const Device& other, const std::string& xclbin);
  // For a link with delay.
  void QueuedCopies();

 private:
  using WorkOn = std::function<void(Subject&)>;

  void SharedCopies(const Device& local);
  void CopiesOfRows();
  void CallsDuringBulk();
  void CallsInACrowd(const ClientOptions& other);

  // Times the works with Medians(), and reports the row. Only `ours` is
  // required.
  void Compare(Row row, int calls, const Work& ours, const Work& baseline,
               const Work& peer = nullptr) const;
  // The same work on our device and on the peer's.
  void CompareAll(Row row, int calls, const WorkOn& work, const Work& baseline);
  Work Echo(size_t bytes);
  std::span<std::byte> Host(size_t bytes) { return {host_.data(), bytes}; }

  const Plan plan_;
  const Device device_;
  Baselines& baselines_;
  const std::unique_ptr<Subject> ours_;
  Subject* const peer_;
  const Report report_;
  std::vector<std::byte> host_;
};

}  // namespace polaris::bench

#endif  // CLI_BENCH_SUITE_H_
