#ifndef SERVER_MEMORY_BLOCK_H_
#define SERVER_MEMORY_BLOCK_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "server/memory/device_memory.h"

namespace polaris::server {

class Heap;

// Whole pages that only one session ever sees: a large buffer, or a slab of
// small ones. It is in a bank, on the host, or lost. See device_memory.h for
// the locks.
class Block : public std::enable_shared_from_this<Block> {
 public:
  using Pages = DeviceMemory::Pages;

  // Returns a block that reads as zero.
  static absl::StatusOr<std::shared_ptr<Block>> Create(
      const std::shared_ptr<Heap>& heap, uint64_t size,
      const BankPreference& preference);
  // Wipes the pages, which takes time in proportion to their size.
  ~Block();

  Heap& heap() const { return *heap_; }
  uint64_t size() const { return reservation_.size; }
  // Whether it has only ever held zeros, so that a move need not copy it.
  bool blank() const { return blank_; }
  void MarkWritten() { blank_ = false; }
  // Null if the block is lost.
  const Pages* pages() const { return pages_.get(); }
  absl::Status CheckNotLost() const;

  // As in Allocation. The caller holds Heap::access(), and `source` is of the
  // same heap.
  absl::Status Write(const Rect& to, ByteReader& bytes);
  absl::StatusOr<SharedBytes> Read(const Rect& from);
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status Copy(const Rect& to, Block& source, const Rect& from);
  bool has_moved() const { return has_moved_; }

  // Copies the block in steps, between which its session can go on using it.
  // After a failure the block is where it was.
  absl::Status MoveTo(std::unique_ptr<Pages> target);
  // Gives up the pages. Each later use fails with `why`.
  void MarkLost(const absl::Status& why);

 private:
  Block(std::shared_ptr<Heap> heap, DeviceMemory::Reservation reservation);

  absl::Status CopyNextStep();
  // Returns the old pages, for the caller to release outside any lock.
  std::unique_ptr<Pages> ReplacePages(std::unique_ptr<Pages> pages);
  // Repeats a write at the target of a move that has already copied that part.
  // Returns the write's `status` as a client should see it.
  absl::Status FinishWrite(const Rect& rect, const absl::Status& status);

  const std::shared_ptr<Heap> heap_;
  DeviceMemory& memory_;
  const DeviceMemory::Reservation reservation_;
  std::atomic<bool> blank_ = true;

  // Heap::access() guards the rest. Clang cannot check that, since callers
  // reach the lock through a buffer, and only then find its block.
  std::unique_ptr<Pages> pages_;
  absl::Status loss_;
  bool has_moved_ = false;
  // The move in progress, if `target_` is set.
  std::unique_ptr<Pages> target_;
  uint64_t copied_ = 0;
  std::atomic<bool> target_is_stale_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BLOCK_H_
