#ifndef SERVER_MEMORY_BLOCK_H_
#define SERVER_MEMORY_BLOCK_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "server/memory/device_memory.h"

namespace polaris::server {

class Heap;

// Whole pages that only one session ever sees: a large buffer, or a slab of
// small ones. It is in a bank, on the host, or lost.
//
// Where it is changes only under both its heap's access lock and its device's
// mutex, so either is enough to look.
class Block : public std::enable_shared_from_this<Block> {
 public:
  using Storage = DeviceMemory::Storage;

  // It reads as zero.
  static absl::StatusOr<std::shared_ptr<Block>> Create(
      const std::shared_ptr<Heap>& heap, uint64_t size,
      const Preference& preference);
  // Takes time in proportion to its size.
  ~Block();

  Heap& heap() const { return *heap_; }
  uint64_t size() const { return reservation_.size; }
  bool lost() const { return storage_ == nullptr; }
  std::optional<uint32_t> bank() const {
    return storage_ ? storage_->bank() : std::nullopt;
  }

  // It is not lost.
  const std::shared_ptr<Allocation>& allocation() const {
    return storage_->allocation();
  }

  // As in Allocation. The caller holds the heap's access lock, and `source` is
  // of the same heap.
  absl::Status Write(const Rect& to, ByteReader& bytes);
  absl::StatusOr<SharedBytes> Read(const Rect& from);
  // As Read(), for a caller that drops the result before it lets go of the
  // lock.
  absl::StatusOr<SharedBytes> View(const Rect& from);
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status Copy(const Rect& to, Block& source, const Rect& from);

 private:
  friend class Pins;
  friend class Placer;

  Block(std::shared_ptr<Heap> heap, DeviceMemory::Reservation reservation);

  // Copies it in steps, between which its session can go on using it. After a
  // failure it is where it was.
  absl::Status MoveTo(std::unique_ptr<Storage> target);
  absl::Status MoveStep();
  void Lose(const absl::Status& why);
  // Returns the old storage.
  std::unique_ptr<Storage> Settle(std::unique_ptr<Storage> storage);

  absl::Status Check() const;
  // Ends each change of its bytes.
  absl::Status Changed(const Rect& rect, const absl::Status& status);

  const std::shared_ptr<Heap> heap_;
  DeviceMemory& memory_;
  const DeviceMemory::Reservation reservation_;
  std::unique_ptr<Storage> storage_;
  absl::Status loss_;
  // It has only ever held zeros, so a move need not copy it.
  std::atomic<bool> blank_ = true;
  // Guarded by the access lock.
  bool has_moved_ = false;

  // During a move; guarded by the access lock. Changes to the part that was
  // already copied are made in both places.
  std::unique_ptr<Storage> next_;
  uint64_t copied_ = 0;
  std::atomic<bool> next_is_stale_ = false;

  // Guarded by the device's mutex.
  std::list<Block*>::iterator listed_;
  int pins_ = 0;
  bool moving_ = false;

  // Why it was last sent to the host. For the mover alone.
  enum class SavedFor { kNothing, kReprogramming, kIsolation };
  SavedFor saved_for_ = SavedFor::kNothing;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BLOCK_H_
