#include "server/command/handle_table.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"

namespace polaris::server {
namespace {

absl::Status Unknown(uint64_t handle) {
  return Invalid("handle ", handle, " names no live buffer of this session");
}

}  // namespace

uint64_t HandleTable::Add(std::shared_ptr<Buffer> buffer,
                          Budget::Charge charge) {
  MutexLock lock(mutex_);
  if (!closed_) {
    bytes_ += buffer->size();
    entries_.emplace(next_,
                     ChargedBuffer{std::move(buffer), std::move(charge)});
  }
  return next_++;
}

absl::StatusOr<std::shared_ptr<Buffer>> HandleTable::Find(
    uint64_t handle) const {
  MutexLock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return Unknown(handle);
  return found->second.buffer;
}

absl::StatusOr<std::shared_ptr<Buffer>> HandleTable::Remove(uint64_t handle) {
  MutexLock lock(mutex_);
  auto entry = entries_.extract(handle);
  if (!entry) return Unknown(handle);
  bytes_ -= entry.mapped().buffer->size();
  return std::move(entry.mapped().buffer);
}

void HandleTable::Close() {
  absl::flat_hash_map<uint64_t, ChargedBuffer> dropped;
  {
    MutexLock lock(mutex_);
    closed_ = true;
    bytes_ = 0;
    dropped.swap(entries_);
  }
  // In the order of their making, neighbours go one after another, and their
  // free ranges merge at once. In any other, millions of ranges would pile up.
  std::vector<std::pair<uint64_t, std::shared_ptr<Buffer>>> buffers;
  buffers.reserve(dropped.size());
  for (auto& [handle, entry] : dropped) {
    buffers.emplace_back(handle, std::move(entry.buffer));
  }
  std::ranges::sort(buffers, {}, [](const auto& each) { return each.first; });
  for (auto& [handle, buffer] : buffers) buffer.reset();
}

HandleTable::Totals HandleTable::totals() const {
  MutexLock lock(mutex_);
  return {entries_.size(), bytes_};
}

}  // namespace polaris::server
