// For tests that drive the model's cards from their own process.
#ifndef TESTS_XRT_CARD_TEST_H_
#define TESTS_XRT_CARD_TEST_H_

#include <future>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/device/xrt/xrt_device.h"
#include "tests/conformance/device_conformance.h"
#include "tests/support/testing.h"
#include "tests/xrt/model_cards.h"

namespace polaris::server::xrt_backend {

inline constexpr uint64_t kBankSize = 32 * kMiB;

// Two cards. The tests that use XRT directly need the same ones throughout.
ModelCards& Cards();

// With the polaris-card of this build.
DeviceOpener ModelOpener(const std::string& bdf, Options options = {});
inline absl::StatusOr<std::unique_ptr<Device>> OpenCard(
    const std::string& bdf, const Options& options = {}) {
  return ModelOpener(bdf, options)();
}

// These of TestKernels(), with two units each, wired to both of two banks. XRT
// is slow to open a unit, so tests load few.
xclbin::Metadata With(const std::set<std::string>& kernels);
// krnl_arrayAdd, krnl_fill, krnl_copy2d, gated and increment.
xclbin::Metadata Usual();
// Only krnl_arrayAdd.
xclbin::Metadata NoHelpers();

size_t IndexOf(const xclbin::Metadata& xclbin, const std::string& kernel);

inline auto IsUnavailable(const std::string& text) {
  return Fails(absl::StatusCode::kUnavailable, text);
}

// Each test has a card that was just plugged in.
class CardTest : public testing::Test {
 protected:
  void Open(const xclbin::Metadata& xclbin, bool copy_engine = false,
            const Options& options = {});
  absl::Status Load(const xclbin::Metadata& xclbin);

  std::shared_ptr<Allocation> Allocate(uint64_t size = kPageSize,
                                       uint32_t bank = 0) {
    return device_->Allocate(bank, size).value();
  }
  std::future<absl::Status> Start(const std::string& kernel,
                                  std::vector<Launch::Argument> arguments,
                                  size_t unit = 0) {
    return server::Start(*device_, {IndexOf(xclbin_->metadata, kernel), unit,
                                    std::move(arguments)});
  }

  std::shared_ptr<const xclbin::Image> xclbin_;
  std::unique_ptr<Device> device_;
};

}  // namespace polaris::server::xrt_backend

#endif  // TESTS_XRT_CARD_TEST_H_
