#include "server/device/emulated/emulated_device.h"
#include "tests/support/test_kernels.h"
#include "tests/xrt/model_cards.h"
#include "virtual_card/worker.h"

namespace polaris::virtual_card {

absl::StatusOr<std::unique_ptr<server::Device>> OpenWorker(int /*card*/) {
  return server::emulated::CreateDevice(server::TestKernels,
                                        ModelCards::kPlatform);
}

}  // namespace polaris::virtual_card
