#include "client/compat/mirror.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/bytes.h"

namespace polaris::compat {
namespace {

// Sending this many unchanged bytes costs about as much as another round trip.
constexpr uint64_t kBridgedGap = kMiB;
constexpr uint64_t kPulledAtOnce = 16 * kMiB;

// Applies to `host` the bytes in which `fresh` differs from `record`, and no
// others.
void Merge(const std::byte* fresh, std::byte* record, std::byte* host,
           uint64_t size) {
  if (std::memcmp(fresh, record, size) == 0) return;
  for (uint64_t i = 0; i < size; ++i) {
    if (fresh[i] != record[i]) host[i] = fresh[i];
  }
  std::memcpy(record, fresh, size);
}

}  // namespace

void Mirror::Push(Queue& queue, Location buffer, uint64_t offset,
                  uint64_t size) {
  std::byte* const record = this->record();
  // The changed bytes that have not been sent yet.
  uint64_t begin = 0;
  uint64_t end = distrusted_ ? size_ : 0;
  const auto send = [&] {
    if (begin < end) queue.Write(buffer + begin, record + begin, end - begin);
  };
  distrusted_ = true;
  for (uint64_t at = offset; at < offset + size; at += kPageSize) {
    const uint64_t length = std::min(kPageSize, offset + size - at);
    if (std::memcmp(data() + at, record + at, length) == 0) continue;
    std::memcpy(record + at, data() + at, length);
    if (begin == end || at > end + kBridgedGap) {
      send();
      begin = at;
    }
    end = std::max(end, at + length);
  }
  send();
  distrusted_ = false;
}

void Mirror::Pull(Queue& queue, Location buffer, uint64_t offset,
                  uint64_t size) {
  const std::unique_ptr<std::byte[]> fresh(
      new std::byte[std::min(size, kPulledAtOnce)]);
  for (uint64_t start = offset; start < offset + size; start += kPulledAtOnce) {
    const uint64_t length = std::min(kPulledAtOnce, offset + size - start);
    queue.Read(fresh.get(), buffer + start, length);
    for (uint64_t at = 0; at < length; at += kPageSize) {
      Merge(&fresh[at], record() + start + at, data() + start + at,
            std::min(kPageSize, length - at));
    }
  }
}

}  // namespace polaris::compat
