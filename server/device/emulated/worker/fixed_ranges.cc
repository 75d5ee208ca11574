#include "server/device/emulated/worker/fixed_ranges.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "base/bytes.h"
#include "base/mutex.h"
#include "server/device/emulated/worker/sanitizer.h"

namespace polaris::server::emulated {
namespace {

struct MappedRange {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* start() const { return reinterpret_cast<void*>(range.address); }
  uint64_t pages() const {
    return RoundUp(std::max<uint64_t>(range.size, 1), kPageSize);
  }

  wire::FixedRange range;
};

struct FixedRanges {
  static FixedRanges& Get() {
    static FixedRanges& all = *new FixedRanges;
    return all;
  }

  Mutex mutex;
  // By address.
  std::map<uint64_t, MappedRange> mapped ABSL_GUARDED_BY(mutex);
  int launches ABSL_GUARDED_BY(mutex) = 0;
};

// Whether a range that was mapped earlier may stay beside those of a new
// launch.
bool MayStay(const MappedRange& old, std::span<const wire::FixedRange> ranges,
             bool other_launches_run) {
  const auto first =
      std::ranges::partition_point(ranges, [&](const auto& each) {
        return each.address + MappedRange{each}.pages() <= old.range.address;
      });
  if (first == ranges.end() ||
      first->address >= old.range.address + old.pages()) {
    return other_launches_run;
  }
  return first->address == old.range.address && first->file == old.range.file &&
         first->file_offset == old.range.file_offset &&
         first->size == old.range.size;
}

}  // namespace

absl::Status OpenFixedRanges(std::span<const wire::FixedRange> ranges,
                             const std::vector<Descriptor>& files) {
  FixedRanges& all = FixedRanges::Get();
  MutexLock lock(all.mutex);
  const bool other_launches_run = all.launches++ > 0;
  std::erase_if(all.mapped, [&](const auto& each) {
    const MappedRange& old = each.second;
    if (MayStay(old, ranges, other_launches_run)) return false;
    AllowPadding(old.start(), old.range.size, old.pages());
    munmap(old.start(), old.pages());
    return true;
  });
  for (const wire::FixedRange& range : ranges) {
    if (all.mapped.contains(range.address)) continue;
    const MappedRange mapped{range};
    if (mmap(mapped.start(), mapped.pages(), PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, files[range.descriptor].get(),
             static_cast<off_t>(range.file_offset)) == MAP_FAILED) {
      return CouldNot("map a buffer at its address");
    }
    ForbidPadding(mapped.start(), range.size, mapped.pages());
    all.mapped.emplace(range.address, mapped);
  }
  return absl::OkStatus();
}

void CloseFixedRanges() {
  FixedRanges& all = FixedRanges::Get();
  MutexLock lock(all.mutex);
  --all.launches;
}

}  // namespace polaris::server::emulated
