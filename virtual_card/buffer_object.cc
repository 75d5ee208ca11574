#include "virtual_card/buffer_object.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "virtual_card/host_bank_memory.h"
#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

bool AllZero(ByteSpan bytes) {
  return bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

std::shared_ptr<const AddressMap::Range> AddressMap::Take(
    uint32_t index, const xclbin::Bank& bank, uint64_t size, bool avoid_zero) {
  MutexLock lock(mutex_);
  uint64_t address = bank.address;
  uint64_t gap_end = bank.address + bank.size;
  for (const auto& [start, range] : ranges_) {
    if (start >= address && start - address >= size) {
      gap_end = std::min(gap_end, start);
      break;
    }
    address = std::max(address, start + range.size);
  }
  if (size > bank.size || address - bank.address > bank.size - size) {
    Refuse(ENOMEM, absl::StrCat(bank.tag, " has no room for ", size,
                                " more bytes; its size is ", bank.size));
  }
  if (avoid_zero && address == 0) {
    address = (gap_end - size) / kPageSize * kPageSize;
  }
  return Insert(index, address, size);
}

std::shared_ptr<const AddressMap::Range> AddressMap::TakeAt(uint32_t index,
                                                            uint64_t address,
                                                            uint64_t size) {
  MutexLock lock(mutex_);
  // The buffer that is there was lost with the card's memory.
  if (ranges_.contains(address)) Refuse(EIO, "the card has lost its buffers");
  return Insert(index, address, size);
}

std::shared_ptr<const AddressMap::Range> AddressMap::Insert(uint32_t index,
                                                            uint64_t address,
                                                            uint64_t size) {
  const Range& taken = ranges_[address] = {address, size, index, nullptr};
  return {&taken, [this, address](const Range*) {
            // Freed outside the lock, since that may wait for a daemon.
            Range freed;
            MutexLock lock(mutex_);
            freed = std::move(ranges_.extract(address).mapped());
            host_only_.erase(address);
          }};
}

void AddressMap::Attach(const Range& range,
                        std::shared_ptr<BackendMemory> memory,
                        std::shared_ptr<HostBankMemory> host_only) {
  MutexLock lock(mutex_);
  ranges_[range.address].memory = std::move(memory);
  if (host_only) host_only_[range.address] = host_only;
  ranges_[range.address].host_only = std::move(host_only);
}

std::optional<AddressMap::Range> AddressMap::Find(uint64_t address) const {
  MutexLock lock(mutex_);
  const auto next = ranges_.upper_bound(address);
  if (next == ranges_.begin()) return std::nullopt;
  const Range& range = std::prev(next)->second;
  if (!range.memory || address - range.address > range.size)
    return std::nullopt;
  return range;
}

std::vector<AddressMap::Range> AddressMap::All() const {
  MutexLock lock(mutex_);
  std::vector<Range> all;
  for (const auto& [address, range] : ranges_) {
    if (range.memory) all.push_back(range);
  }
  return all;
}

std::vector<std::shared_ptr<HostBankMemory>> AddressMap::HostOnly() const {
  MutexLock lock(mutex_);
  std::vector<std::shared_ptr<HostBankMemory>> all;
  all.reserve(host_only_.size());
  for (const auto& [address, memory] : host_only_) all.push_back(memory);
  return all;
}

bool AddressMap::empty() const {
  MutexLock lock(mutex_);
  return ranges_.empty();
}

AddressMap::Usage AddressMap::UsageOf(uint32_t bank) const {
  MutexLock lock(mutex_);
  Usage usage;
  for (const auto& [address, range] : ranges_) {
    if (range.bank != bank) continue;
    usage.bytes += range.size;
    ++usage.buffers;
  }
  return usage;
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

std::span<std::byte> BufferObject::HostBytes(uint64_t offset,
                                             uint64_t size) const {
  if (host_ == nullptr || device_ == nullptr) Refuse(EOPNOTSUPP);
  CheckRange(offset, size);
  return {host() + offset, size};
}

void BufferObject::SyncToDevice(uint64_t offset, uint64_t size) const {
  const ByteSpan bytes = HostBytes(offset, size);
  if (device_->host_only) return;
  // Filling in zeros costs no traffic, and the backend no memory.
  if (AllZero(bytes)) return device_->memory->Zero(offset, size);
  device_->memory->Write(offset, bytes);
}

void BufferObject::SyncFromDevice(uint64_t offset, uint64_t size) const {
  const std::span<std::byte> bytes = HostBytes(offset, size);
  if (!device_->host_only) device_->memory->Read(offset, bytes);
}

void BufferObject::CopyFrom(const BufferObject& source, uint64_t from,
                            uint64_t to, uint64_t size) const {
  CheckRange(to, size);
  source.CheckRange(from, size);
  const auto both = {source.device_->host_only.get(), device_->host_only.get()};
  for (HostBankMemory* each : both) {
    if (each != nullptr) each->BeginUse();
  }
  device_->memory->Copy(to, *source.device_->memory, from, size);
  for (HostBankMemory* each : both) {
    if (each != nullptr) each->EndUse();
  }
}

void BufferObject::CheckRange(uint64_t offset, uint64_t size) const {
  if (device_ == nullptr || size == 0 || offset > size_ ||
      size > size_ - offset) {
    Refuse(EINVAL);
  }
}

}  // namespace polaris::virtual_card
