#include "virtual_card/host_bank_memory.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "base/bytes.h"

namespace polaris::virtual_card {
namespace {

constexpr uint64_t kComparedAtOnce = 4 * kMiB;

// Calls `use(start, size)` for each run of bytes in which the two differ.
template <typename Use>
void ForEachDifference(ByteSpan now, const std::byte* before, Use use) {
  for (size_t start = 0; start < now.size();) {
    start =
        std::mismatch(now.begin() + start, now.end(), before + start).first -
        now.begin();
    size_t end = start;
    while (end < now.size() && now[end] != before[end]) ++end;
    if (end > start) use(start, end - start);
    start = end;
  }
}

}  // namespace

void HostBankMemory::BeginUse() {
  MutexLock lock(mutex_);
  SendChanges(/*is_alone=*/users_++ == 0 && !exchanged_);
}

void HostBankMemory::EndUse() {
  MutexLock lock(mutex_);
  --users_;
  FetchChanges();
}

void HostBankMemory::Exchange() {
  MutexLock lock(mutex_);
  SendChanges(/*is_alone=*/!std::exchange(exchanged_, true) && users_ == 0);
  FetchChanges();
}

void HostBankMemory::SendChanges(bool is_alone) {
  for (uint64_t at = 0; at < agreed_.size(); at += kComparedAtOnce) {
    const ByteSpan now(host_.get() + at,
                       std::min(kComparedAtOnce, agreed_.size() - at));
    std::byte* const agreed = &agreed_[at];
    if (std::memcmp(now.data(), agreed, now.size()) == 0) continue;
    const auto send = [&](size_t start, size_t size) {
      std::memcpy(agreed + start, &now[start], size);
      device_->Write(at + start, {agreed + start, size});
    };
    // A running kernel may be writing the bytes between the host's.
    is_alone ? send(0, now.size()) : ForEachDifference(now, agreed, send);
  }
}

void HostBankMemory::FetchChanges() {
  std::vector<std::byte> now;
  for (uint64_t at = 0; at < agreed_.size(); at += kComparedAtOnce) {
    now.resize(std::min(kComparedAtOnce, agreed_.size() - at));
    device_->Read(at, now);
    std::byte* const agreed = &agreed_[at];
    if (std::memcmp(now.data(), agreed, now.size()) == 0) continue;
    ForEachDifference(now, agreed, [&](size_t start, size_t size) {
      std::memcpy(host_.get() + at + start, &now[start], size);
      std::memcpy(agreed + start, &now[start], size);
    });
  }
}

}  // namespace polaris::virtual_card
