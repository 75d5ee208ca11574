#ifndef SERVER_COMMAND_HANDLE_TABLE_H_
#define SERVER_COMMAND_HANDLE_TABLE_H_

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "base/budget.h"
#include "base/mutex.h"
#include "server/memory/buffer.h"

namespace polaris::server {

// The buffers that a session can name. Thread-safe.
class HandleTable {
 public:
  struct Totals {
    uint64_t buffers = 0;
    uint64_t bytes = 0;
  };

  // Handles count up from `first`. When that is random, a handle of another
  // session, or from before a restart, is unknown here.
  explicit HandleTable(uint64_t first) : next_(first) {}

  // After Close(), the buffer is dropped at once.
  uint64_t Add(std::shared_ptr<Buffer> buffer, Budget::Charge charge);
  absl::StatusOr<std::shared_ptr<Buffer>> Find(uint64_t handle) const;
  absl::StatusOr<std::shared_ptr<Buffer>> Remove(uint64_t handle);
  void Close();

  Totals totals() const;

 private:
  struct ChargedBuffer {
    std::shared_ptr<Buffer> buffer;
    Budget::Charge charge;
  };

  mutable Mutex mutex_;
  uint64_t next_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::flat_hash_map<uint64_t, ChargedBuffer> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_HANDLE_TABLE_H_
