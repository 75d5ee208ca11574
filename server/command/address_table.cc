#include "server/command/address_table.h"

#include "base/status.h"
#include "server/memory/placer.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// Between the addresses that the daemon chooses, so that an overrun faults.
constexpr uint64_t kGapBetweenBuffers = kMiB;

uint64_t PagesOf(const Buffer& buffer) {
  return RoundUp(std::max<uint64_t>(buffer.size(), 1), kPageSize);
}

}  // namespace

absl::StatusOr<uint64_t> AddressTable::Fix(const checked::FixAddress& request) {
  used_ = true;
  MutexLock lock(mutex_);
  if (const auto known = by_handle_.find(request.handle);
      known != by_handle_.end()) {
    const uint64_t address = known->second.second;
    RETURN_IF_ERROR(request.buffer->block().CheckNotLost());
    if (request.address == 0 || request.address == address) return address;
    return Invalid("the buffer has the address 0x", absl::Hex(address),
                   " already");
  }
  if (by_handle_.size() >= limits::kFixedAddressesPerSession) {
    return Exhausted("past the limit of ", limits::kFixedAddressesPerSession,
                     " buffers with an address in one session");
  }
  uint64_t address = 0;
  if (request.xclbin == nullptr) {
    ASSIGN_OR_RETURN(address, ChooseEmulatedAddress(request));
  }
  lock.Unlock();

  FixedBuffer fixed{request.handle, request.buffer, nullptr};
  RETURN_IF_ERROR(GiveOwnPages(*fixed.buffer));
  if (request.xclbin != nullptr) {
    DeviceMemory& memory = request.card->memory();
    fixed.pins = std::make_unique<DeviceMemory::Pins>(memory);
    const Need need{fixed.buffer.get(), request.banks, 0, /*written=*/true};
    RETURN_IF_ERROR(
        PlaceAndPin(memory, {need}, std::nullopt, *fixed.pins).status);
    address = fixed.buffer->block().pages()->allocation->address();
  }

  const Key key(request.card, address);
  lock.Lock();
  // It may have been freed meanwhile, and then nobody would remove it.
  RETURN_IF_ERROR(handles_.Find(request.handle).status());
  // The key can be that of a buffer which was lost with its card.
  if (const auto lost = by_address_.find(key); lost != by_address_.end()) {
    by_handle_.erase(lost->second.handle);
    std::swap(lost->second, fixed);
  } else {
    by_address_.emplace(key, std::move(fixed));
  }
  by_handle_[request.handle] = key;
  lock.Unlock();
  return address;
}

absl::StatusOr<uint64_t> AddressTable::ChooseEmulatedAddress(
    const checked::FixAddress& request) const {
  constexpr uint64_t kFirst = xclbin::kEmulatedAddresses;
  constexpr uint64_t kEnd = kFirst + xclbin::kEmulatedAddressRange;
  const uint64_t size = PagesOf(*request.buffer);
  const uint64_t gap = request.address == 0 ? kGapBetweenBuffers : 0;
  uint64_t address = request.address == 0 ? kFirst : request.address;
  if (address % kPageSize != 0 || address < kFirst || address > kEnd - size) {
    return Invalid("0x", absl::Hex(address),
                   " is not the start of a page among the ",
                   "addresses of an emulated device; if a packed xclbin chose "
                   "it, pack that again");
  }
  auto next = by_address_.lower_bound({request.card, address});
  if (next != by_address_.begin()) --next;
  for (; next != by_address_.end(); ++next) {
    const auto& [card, start] = next->first;
    if (next->first >= Key(request.card, address + size + gap)) break;
    if (card != request.card) continue;
    address = std::max(address, start + PagesOf(*next->second.buffer) + gap);
  }
  if (request.address != 0 && address != request.address) {
    return Invalid("another buffer has the address 0x",
                   absl::Hex(request.address));
  }
  if (address > kEnd - size)
    return Exhausted("no addresses are left for the buffer");
  return address;
}

void AddressTable::Remove(uint64_t handle) {
  if (!used_) return;
  // Released after the lock.
  decltype(by_address_)::node_type removed;
  MutexLock lock(mutex_);
  if (const auto entry = by_handle_.extract(handle)) {
    removed = by_address_.extract(entry.mapped());
  }
}

void AddressTable::Clear() {
  decltype(by_address_) removed;
  MutexLock lock(mutex_);
  removed.swap(by_address_);
  by_handle_.clear();
}

std::optional<v1::Location> AddressTable::Locate(const Card& card,
                                                 uint64_t address) const {
  MutexLock lock(mutex_);
  const auto next = by_address_.upper_bound({&card, address});
  if (next == by_address_.begin()) return std::nullopt;
  const auto& [key, fixed] = *std::prev(next);
  if (key.first != &card || address - key.second > fixed.buffer->size()) {
    return std::nullopt;
  }
  v1::Location location;
  location.set_handle(fixed.handle);
  location.set_offset(address - key.second);
  return location;
}

void AddressTable::AddTo(const Card& card, CheckedLaunch& launch) const {
  if (!used_) return;
  MutexLock lock(mutex_);
  for (const auto& [key, fixed] : by_address_) {
    if (key.first != &card) continue;
    launch.arguments.push_back(
        {*Region::Within(fixed.buffer, Rect::Flat(0, 0)), {}, key.second});
  }
}

}  // namespace polaris::server
