#include "virtual_card/buffer_object.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

constexpr uint64_t kEngineBlock = 64;

bool AllZero(ByteSpan bytes) {
  return bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

std::shared_ptr<const AddressMap::Range> AddressMap::Take(
    server::Device& worker, uint32_t index, const xclbin::Bank& bank,
    uint64_t size) {
  std::lock_guard lock(mutex_);
  uint64_t address = bank.address;
  for (const auto& [start, range] : ranges_) {
    if (start >= address && start - address >= size) break;
    address = std::max(address, start + range.size);
  }
  if (size > bank.size || address - bank.address > bank.size - size) {
    Refuse(ENOMEM);
  }
  auto memory = worker.Allocate(index, size);
  if (!memory.ok()) Refuse(ENOMEM);
  const Range& taken =
      ranges_[address] = {address, size, index, *std::move(memory)};
  return {&taken, [this, address](const Range*) {
            std::lock_guard lock(mutex_);
            ranges_.erase(address);
          }};
}

std::optional<AddressMap::Range> AddressMap::Find(uint64_t address) const {
  std::lock_guard lock(mutex_);
  const auto next = ranges_.upper_bound(address);
  if (next == ranges_.begin()) return std::nullopt;
  const Range& range = std::prev(next)->second;
  if (address - range.address > range.size) return std::nullopt;
  return range;
}

bool AddressMap::empty() const {
  std::lock_guard lock(mutex_);
  return ranges_.empty();
}

std::shared_ptr<std::byte> BufferObject::NewHostMemory(uint64_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) Refuse(ENOMEM);
  return {static_cast<std::byte*>(pages),
          [size](std::byte* start) { munmap(start, size); }};
}

BufferObject::BufferObject(uint32_t flags, uint64_t size,
                           std::shared_ptr<std::byte> host,
                           std::shared_ptr<const AddressMap::Range> device)
    : flags_(flags),
      size_(size),
      host_(std::move(host)),
      device_(std::move(device)) {}

void* BufferObject::Map(uint64_t size) const {
  if (host_ == nullptr || size > size_) Refuse(EINVAL);
  // With an old size of 0, this maps the same pages a second time.
  void* pages = mremap(host(), 0, size, MREMAP_MAYMOVE);
  if (pages == MAP_FAILED) Refuse(errno);
  return pages;
}

void BufferObject::SyncToDevice(uint64_t offset, uint64_t size) const {
  CheckSync(offset, size);
  const ByteSpan bytes(host() + offset, size);
  ByteReader reader(bytes);
  // Zeros that are filled in cost the worker no memory.
  const absl::Status status =
      AllZero(bytes) ? device_->memory->Fill(offset, size, 0)
                     : device_->memory->Write(Rect::Flat(offset, size), reader);
  if (!status.ok()) Refuse(EIO);
}

void BufferObject::SyncFromDevice(uint64_t offset, uint64_t size) const {
  CheckSync(offset, size);
  const auto read = device_->memory->Read(Rect::Flat(offset, size));
  if (!read.ok()) Refuse(EIO);
  std::memcpy(host() + offset, read->bytes.data(), size);
}

void BufferObject::CopyFrom(const BufferObject& source, uint64_t from,
                            uint64_t to, uint64_t size) const {
  CheckRange(to, size);
  source.CheckRange(from, size);
  // The driver passes the engine only the low half of the size.
  size = static_cast<uint32_t>(size);
  const bool overlap = &source == this && from < to + size && to < from + size;
  if ((from | to | size) % kEngineBlock != 0 || overlap) Refuse(EINVAL);
  if (size == 0) return;
  const absl::Status status = device_->memory->Copy(
      Rect::Flat(to, size), *source.device_->memory, Rect::Flat(from, size));
  if (!status.ok()) Refuse(EIO);
}

void BufferObject::CheckRange(uint64_t offset, uint64_t size) const {
  if (device_ == nullptr || size == 0 || offset > size_ ||
      size > size_ - offset) {
    Refuse(EINVAL);
  }
}

void BufferObject::CheckSync(uint64_t offset, uint64_t size) const {
  if (host_ == nullptr || device_ == nullptr) Refuse(EOPNOTSUPP);
  CheckRange(offset, size);
}

}  // namespace polaris::virtual_card
