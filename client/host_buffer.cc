// HostBuffer and Device::MallocHost().
#include <exception>
#include <memory>
#include <utility>

#include "base/status.h"
#include "client/access.h"
#include "client/remote/host_heap.h"
#include "client/remote/process.h"

namespace polaris::internal {

HostBuffer::HostBuffer(HostBuffer&& other) noexcept
    : heap_(std::move(other.heap_)),
      connection_(std::move(other.connection_)),
      data_(std::exchange(other.data_, nullptr)),
      size_(std::exchange(other.size_, 0)) {}

HostBuffer& HostBuffer::operator=(HostBuffer&& other) noexcept {
  HostBuffer taken(std::move(other));
  std::swap(heap_, taken.heap_);
  std::swap(connection_, taken.connection_);
  std::swap(data_, taken.data_);
  std::swap(size_, taken.size_);
  return *this;
}

HostBuffer::~HostBuffer() {
  if (!heap_) return;
  const Entry entry;
  if (Unusable()) return;
  // If this fails, the memory is freed with the rest of its heap.
  try {
    const std::shared_ptr<Connection> connection = connection_.lock();
    heap_->Free(connection ? &connection->link() : nullptr, data_, size_);
  } catch (const std::exception&) {
  }
}

HostBuffer Device::MallocHost(size_t size) const {
  const Entry entry;
  ThrowIfFailed(RefuseIfUnusable());
  const std::shared_ptr<HostHeap>& heap = connection_->host_heap();
  HostBuffer buffer;
  buffer.data_ = ValueOrThrow(heap->Allocate(connection_->link(), size));
  buffer.size_ = size;
  buffer.heap_ = heap;
  buffer.connection_ = connection_;
  return buffer;
}

}  // namespace polaris::internal
