#ifndef SERVER_COMMAND_ADDRESS_TABLE_H_
#define SERVER_COMMAND_ADDRESS_TABLE_H_

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "server/command/handle_table.h"
#include "server/command/validator.h"

namespace polaris::server {

// A session's buffers that have an address. On a card that is the true one, and
// the buffer is pinned. On an emulated device it is where the session's workers
// map the buffer, which may go on moving. Thread-safe.
class AddressTable {
 public:
  explicit AddressTable(const HandleTable& handles) : handles_(handles) {}

  // Only for the thread that moves buffers, with the request's xclbin loaded.
  absl::StatusOr<uint64_t> Fix(const checked::FixAddress& request);

  // Call these once the handle, or all handles, have been withdrawn.
  void Remove(uint64_t handle);
  void Clear();

  // The buffer that holds this address of the card, or that ends there.
  std::optional<v1::Location> Locate(const Card& card, uint64_t address) const;

  // Adds the card's buffers to the launch's arguments, in order of address.
  void AddTo(const Card& card, CheckedLaunch& launch) const;

 private:
  using Key = std::pair<const Card*, uint64_t>;
  struct FixedBuffer {
    uint64_t handle;
    std::shared_ptr<Buffer> buffer;
    std::unique_ptr<DeviceMemory::Pins> pins;
  };

  absl::StatusOr<uint64_t> ChooseEmulatedAddress(
      const checked::FixAddress& request) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const HandleTable& handles_;
  // Until it is set, a launch takes no lock here.
  std::atomic<bool> used_ = false;

  mutable Mutex mutex_;
  std::map<Key, FixedBuffer> by_address_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Key> by_handle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_ADDRESS_TABLE_H_
