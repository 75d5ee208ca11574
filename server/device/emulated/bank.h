#ifndef SERVER_DEVICE_EMULATED_BANK_H_
#define SERVER_DEVICE_EMULATED_BANK_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "server/device/device.h"

namespace polaris::server::emulated {

// A bank of emulated memory. It is made of segments, which are sparse memfds so
// that another process can map them. Segments are made as they are needed, so a
// bank costs neither memory nor address space until it is used. Thread-safe.
class Bank : public std::enable_shared_from_this<Bank> {
 public:
  // An allocation of this bank.
  class Memory;

  static constexpr uint64_t kLargest = 4096 * kGiB;

  // A segment is no smaller than `segment_size`, unless the bank is.
  static absl::StatusOr<std::shared_ptr<Bank>> Create(uint32_t index,
                                                      uint64_t capacity,
                                                      uint64_t segment_size);

  // Different owners never share a segment.
  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint64_t size,
                                                       uint64_t owner);

 private:
  class Segment;
  struct Range;

  Bank(uint32_t index, uint64_t capacity, uint64_t segment_size)
      : index_(index), capacity_(capacity), segment_size_(segment_size) {}

  absl::StatusOr<std::shared_ptr<Range>> TakeRange(uint64_t size,
                                                   uint64_t owner);

  const uint32_t index_;
  const uint64_t capacity_;
  const uint64_t segment_size_;

  Mutex mutex_;
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // Every other segment is freed with its last range.
  std::shared_ptr<Segment> retained_segment_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Segment>> segments_ ABSL_GUARDED_BY(mutex_);
};

class Bank::Memory final : public Allocation {
 public:
  Memory(std::shared_ptr<Bank> bank, std::shared_ptr<Range> range);
  ~Memory() override;

  std::byte* data() const { return data_; }
  uint64_t size() const { return size_; }
  uint32_t bank_index() const { return bank_->index_; }
  // The descriptor and offset at which another process can map this memory.
  int file() const;
  uint64_t file_offset() const;
  // Identifies the file. Unlike a descriptor, an id is never reused.
  uint64_t file_id() const;

  absl::Status Write(const Rect& to, ByteReader& bytes) override;
  absl::StatusOr<SharedBytes> Read(const Rect& from) override;
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) override;
  absl::Status Copy(const Rect& to, Allocation& source,
                    const Rect& from) override;
  absl::Status Wipe() override;

 private:
  const std::shared_ptr<Bank> bank_;
  const uint64_t size_;
  std::byte* const data_;
  // The views that Read() returns share this, which keeps the range of the file
  // from being reused.
  std::shared_ptr<Range> range_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_BANK_H_
