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
#include "base/descriptors.h"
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
  // Such a launch has started. It outlasts the process that started it.
  std::atomic<bool> stuck;
  // Calls of the driver do not return while this is set.
  std::atomic<bool> frozen;
  // A kernel has tripped the firewall. Calls fail until the card is reset.
  std::atomic<bool> tripped;
  // Each DMA to the card fails.
  std::atomic<bool> fails_writes;
  // Each DMA from the card flips a bit.
  std::atomic<bool> corrupts_reads;
  // The card cannot be opened.
  std::atomic<bool> resetting;
  // The minor number of the driver's XRT, or 0 if it suits any.
  std::atomic<uint32_t> driver_minor;
  // Whether DMA and programming take about as long as on a card. They sleep.
  std::atomic<bool> takes_time;
  // Whether syncs leave the bytes where they are.
  std::atomic<bool> skips_copies;
  CountsOf<std::atomic<uint64_t>> counts;
};

using Controls = std::array<CardControls, virtual_card::kMaxCards>;

// Never 0.
uint64_t KernelKey(absl::string_view name);

// Those of the cards in this folder. They start out as zeros.
absl::StatusOr<std::shared_ptr<Controls>> MapControls(
    const std::filesystem::path& folder);

// Records which processes use the cards, as locks on a file, which Linux takes
// away when a process ends.
class CardUsers {
 public:
  explicit CardUsers(const std::filesystem::path& folder);

  // These last as long as this process and this object.
  void NoteOpen(int card) const;
  // Fails if another process has loaded an xclbin in this epoch.
  bool TakeForXclbin(int card, uint32_t epoch) const;

  // One of the other processes that have the card open, or 0.
  pid_t AnyOther(int card) const;

 private:
  const Descriptor file_;
};

}  // namespace polaris

#endif  // TESTS_XRT_CARD_CONTROLS_H_
