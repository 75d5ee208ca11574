#ifndef SERVER_MEMORY_PLACER_H_
#define SERVER_MEMORY_PLACER_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/memory/pins.h"

namespace polaris::server {

// Moves the buffers of one device: into the banks that a launch needs, and out
// to the host. What it is given must be of that device.
class Placer {
 public:
  struct Survey {
    uint64_t bytes_to_move = 0;
    // One of them would have to move, and is pinned.
    bool held = false;
  };

  explicit Placer(DeviceMemory& memory) : memory_(memory) {}

  // Banks that must hold the bytes of one tenant alone, which has claimed them.
  // There is no group among them.
  struct Isolation {
    TenantId tenant;
    BankSet banks;
  };

  // These three are quick, and for any thread.
  bool IsIsolated(const Isolation& isolation) const;
  Survey Look(const Needs& needs) const;
  // Nothing unless all are in place.
  std::optional<Pins> TryPin(const Needs& needs);

  // The rest take long, and are for one thread.

  struct Outcome {
    // ABORTED if a buffer is pinned elsewhere. RESOURCE_EXHAUSTED if pinned
    // buffers leave no room. UNAVAILABLE if the device is lost, but the buffers
    // are not.
    absl::StatusOr<Pins> pins;
    // That of the need that failed. None if isolating failed.
    std::optional<size_t> argument;
    // Some of the work brought back what Evacuate() had saved.
    bool restored = false;
    // Some of it saved other tenants' buffers to isolate banks, or brought back
    // buffers that had been saved so.
    bool changed_tenant = false;
  };
  // Moves and pins them. Idle buffers of any session make room, by going to the
  // host. With `isolation`, other tenants' buffers leave those banks first.
  Outcome Place(Needs needs,
                const std::optional<Isolation>& isolation = std::nullopt);

  // Saves all buffers to the host, and closes the banks. None is pinned. After
  // a failure the banks are as they were, with fewer buffers in them.
  absl::Status Evacuate();

  // Gives up all that is in the banks, pinned or not, and closes them. The
  // memory has been marked as lost.
  void Abandon();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Blocks = std::vector<std::shared_ptr<Block>>;

  static bool InPlace(const Need& need);
  absl::Status Isolate(const Isolation& isolation, Outcome& outcome);
  void PlaceInOrder(const Needs& needs, bool keep_those_in_place,
                    Outcome& outcome);
  absl::Status Bring(const Need& need, Outcome& outcome);
  absl::Status TryBring(const Need& need, Outcome& outcome);
  // To the host if `banks` is empty.
  absl::Status MoveBlock(Block& block, const BankSet& banks);
  absl::Status MoveOutOfSlab(Buffer& buffer, const BankSet& banks);
  absl::Status Evict(const Blocks& victims);
  Blocks VictimsFor(const Need& need);
  Blocks Victims(uint64_t size, const BankSet& banks);
  // Passes each resident block to `remove`, until the banks are empty.
  absl::Status EmptyBanks(absl::FunctionRef<absl::Status(Block&)> remove);

  DeviceMemory& memory_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_PLACER_H_
