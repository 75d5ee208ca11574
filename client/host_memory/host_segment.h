#ifndef CLIENT_HOST_MEMORY_HOST_SEGMENT_H_
#define CLIENT_HOST_MEMORY_HOST_SEGMENT_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/budget.h"
#include "base/rect.h"

namespace polaris::internal {

// Limits the bytes that this process prefaults, in all its sessions, to what
// the machine or the control group has. With overcommit Linux would grant more,
// and then kill the process for touching it.
Budget& PrefaultedBytes();

// One mapping of zeros that a copy never has to fault in: prefaulted, and
// locked where RLIMIT_MEMLOCK allows. What a forked child writes there stays in
// the child.
class HostSegment {
 public:
  // `size` is a positive number of whole pages. With `shareable` it is the
  // memory of a sealed memfd, if the process can have one.
  static absl::StatusOr<std::unique_ptr<HostSegment>> Create(size_t size,
                                                             bool shareable);
  ~HostSegment();
  HostSegment(const HostSegment&) = delete;
  HostSegment& operator=(const HostSegment&) = delete;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  // The memfd, or -1.
  int file() const { return file_; }

  // Replaces the shared pages of these rows with private copies, so that no
  // other process can change them any more. That takes as much memory again.
  // Their address and bytes stay, and other threads may go on using them. The
  // rows lie within the segment.
  void MakePrivate(const Rect& rows);

 private:
  HostSegment(std::byte* data, size_t size, int file, Budget::Charge charge);

  // From then on, a page of the slabs that hold this range is copied when it is
  // first written. Returns whether the kernel allowed that.
  bool MapPrivately(size_t begin, size_t end);

  std::byte* const data_;
  const size_t size_;
  const int file_;
  const Budget::Charge charge_;
  // For each slab. To map one again would undo what has been written to it.
  std::vector<bool> is_private_;
};

}  // namespace polaris::internal

#endif  // CLIENT_HOST_MEMORY_HOST_SEGMENT_H_
