// The switches and counters of the tests' cards. They lie in a mapped file, so
// a process can steer and watch the model in another.
#ifndef TESTS_XRT_CARD_CONTROLS_H_
#define TESTS_XRT_CARD_CONTROLS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "virtual_card/sysfs_tree.h"

namespace polaris {

// Driver calls that succeeded.
template <typename Number>
struct CountsOf {
  // Buffer objects with device memory.
  Number buffers_made{};
  // Buffer objects of any kind.
  Number buffers_freed{};
  Number syncs{};
  Number bytes_to_device{};
  Number bytes_from_device{};
  Number engine_copies{};
  Number launches{};
  // Only those that reprogrammed the card.
  Number loads{};
  // Calls of poll(), whatever their result.
  Number polls{};
};

struct CardControls {
  // Changes when the card is unplugged, which kills its open descriptors.
  std::atomic<uint32_t> epoch;
  std::atomic<bool> copy_engine;
  // So many of the next loads fail.
  std::atomic<uint32_t> failing_loads;
  // The KernelKey() of a kernel whose launches do not end while this stays.
  std::atomic<uint64_t> hung_kernel;
  CountsOf<std::atomic<uint64_t>> counts;
};

using Controls = std::array<CardControls, virtual_card::kMaxCards>;

// Never 0.
uint64_t KernelKey(absl::string_view name);

// Those of the cards in this folder. They start out as zeros.
absl::StatusOr<std::shared_ptr<Controls>> MapControls(
    const std::filesystem::path& folder);

}  // namespace polaris

#endif  // TESTS_XRT_CARD_CONTROLS_H_
