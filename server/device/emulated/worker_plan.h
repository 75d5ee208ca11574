#ifndef SERVER_DEVICE_EMULATED_WORKER_PLAN_H_
#define SERVER_DEVICE_EMULATED_WORKER_PLAN_H_

#include <cstddef>
#include <vector>

#include "server/device/emulated/worker_protocol.h"
#include "xclbin/metadata.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {

// The compute units that share a worker: one by itself, or all that streams or
// pipes join.
struct WorkerPlan {
  struct Member {
    // Indices into the xclbin's kernels, that kernel's units, and the modules.
    size_t kernel;
    size_t unit;
    size_t module;
  };

  // In the order of `setup.units`.
  std::vector<Member> members;
  // Only its facts about the xclbin are set.
  wire::Setup setup;
  // Whether its units may have to run at the same time.
  bool joined = false;
};

// Each compute unit is in one plan. The reader has checked `code` against
// `xclbin`.
std::vector<WorkerPlan> PlanWorkers(const xclbin::Metadata& xclbin,
                                    const xclbin::PackedCode& code);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_PLAN_H_
