#include "server/device/emulated/worker/sanitizer.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "pack/hls/polaris_hls/runtime.h"
#include "server/device/emulated/worker/crashes.h"
#include "server/device/emulated/worker/stack.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {
namespace {

// One byte describes a granule of 8: 0 if all may be used, 1 to 7 if only the
// first so many, and a negative number if none.
constexpr uint64_t kGranule = 8;
constexpr int8_t kForbidden = -7;
// Above this no process has memory.
constexpr uint64_t kAddressSpace = uint64_t{1} << 48;

// Null until the sanitizer has started.
int8_t* shadow = nullptr;

int8_t* ShadowOf(const void* start, size_t offset = 0) {
  return shadow + (reinterpret_cast<uintptr_t>(start) + offset) / kGranule;
}

void CheckAccess(uintptr_t start, size_t size, bool is_write) {
  // Such an access crashes by itself.
  if (start >= kAddressSpace || size > kAddressSpace - start) return;
  const uintptr_t end = start + size;
  for (uintptr_t at = start; at < end;
       at = at / kGranule * kGranule + kGranule) {
    const int8_t usable = shadow[at / kGranule];
    if (usable == 0) continue;
    const uintptr_t first_bad =
        std::max(at, at / kGranule * kGranule + std::max<int>(usable, 0));
    if (first_bad >= end) return;
    FailAccess(first_bad, is_write ? wire::Reply::Kind::kWroteOutsideVariable
                                   : wire::Reply::Kind::kReadOutsideVariable);
  }
}

}  // namespace

absl::Status StartSanitizer() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* const wanted = reinterpret_cast<void*>(xclbin::kShadowAddress);
  const uint64_t size = kAddressSpace / kGranule;
  if (mmap(wanted, size, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != wanted) {
    return absl::InternalError(
        "--sanitize needs 32 TiB of addresses, which `ulimit -v` and strict "
        "overcommit deny");
  }
  madvise(wanted, size, MADV_NOHUGEPAGE);
  shadow = static_cast<int8_t*>(wanted);
  return absl::OkStatus();
}

void ForbidPadding(const void* start, size_t size, size_t padded_size) {
  if (shadow == nullptr) return;
  if (size % kGranule != 0) *ShadowOf(start, size) = size % kGranule;
  const size_t whole = RoundUp(size, kGranule);
  std::memset(ShadowOf(start, whole), kForbidden,
              (padded_size - whole) / kGranule);
}

void AllowPadding(const void* start, size_t size, size_t padded_size) {
  if (shadow == nullptr) return;
  std::memset(ShadowOf(start, size), 0,
              padded_size / kGranule - size / kGranule);
}

void AllowThisStack() {
  const Stack* const stack =
      Stack::Around(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)));
  if (shadow == nullptr || stack == nullptr) return;
  // Whole pages are dropped, so that the unused part of the stack stays free.
  int8_t* const first = ShadowOf(stack->bottom());
  int8_t* const end = ShadowOf(stack->bottom(), stack->size());
  int8_t* const first_page = shadow + RoundUp(first - shadow, kPageSize);
  int8_t* const last_page = shadow + (end - shadow) / kPageSize * kPageSize;
  std::memset(first, 0, first_page - first);
  madvise(first_page, last_page - first_page, MADV_DONTNEED);
  std::memset(last_page, 0, end - last_page);
}

}  // namespace polaris::server::emulated

namespace emulated = polaris::server::emulated;

void polaris_check_access(const void* start, size_t size, bool is_write) {
  emulated::CheckAccess(reinterpret_cast<uintptr_t>(start), size, is_write);
}

void polaris_guard_variable(const void* start, size_t size,
                            size_t padded_size) {
  emulated::ForbidPadding(start, size, padded_size);
}

void polaris_forget_frames() { emulated::AllowThisStack(); }
