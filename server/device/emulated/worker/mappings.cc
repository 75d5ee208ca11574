#include "server/device/emulated/worker/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "server/device/emulated/worker/sanitizer.h"

namespace polaris::server::emulated {
namespace {

absl::Status MapPart(std::byte* at, uint64_t size, const Descriptor& file,
                     uint64_t offset, int sharing) {
  if (size == 0) return absl::OkStatus();
  if (mmap(at, size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file.get(),
           static_cast<off_t>(offset)) == MAP_FAILED ||
      madvise(at, size, MADV_DONTFORK) != 0) {
    return CouldNot("map a buffer");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::byte*> Mappings::ReserveBetweenGuards(uint64_t size) const {
  void* const room = mmap(nullptr, size + 2 * kGuardSize, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return CouldNot("find addresses for a buffer");
  std::byte* const start = static_cast<std::byte*>(room) + kGuardSize;
  if (allow_overreads_) mprotect(start + size, kGuardSize, PROT_READ);
  return start;
}

absl::Status Mappings::MapStaging(const Descriptor& file) {
  const size_t size = lseek(file.get(), 0, SEEK_END);
  if (size == staging_.size()) return absl::OkStatus();
  void* const start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return CouldNot("map its arguments");
  if (!staging_.empty()) munmap(staging_.data(), staging_.size());
  staging_ = {static_cast<std::byte*>(start), size};
  return absl::OkStatus();
}

absl::Status Mappings::Open(std::span<const wire::Region> regions,
                            const std::vector<Descriptor>& files) {
  return Map(regions, files, MAP_SHARED);
}

absl::Status Mappings::OpenToTrace(std::span<const wire::Region> regions,
                                   const std::vector<Descriptor>& files,
                                   size_t traced) {
  mappings_.clear();
  RETURN_IF_ERROR(Map(regions, files, MAP_PRIVATE));
  // The copy ends at the end of a page. The next can be read, as the rest of
  // the buffer's last page could.
  Mapping& mapping = mappings_[traced];
  const uint64_t size = mapping.region.size;
  const uint64_t pages = RoundUp(size, kPageSize);
  ASSIGN_OR_RETURN(std::byte* const room,
                   ReserveBetweenGuards(pages + kPageSize));
  if (mprotect(room, pages, PROT_READ | PROT_WRITE) != 0 ||
      mprotect(room + pages, kPageSize, PROT_READ) != 0) {
    return CouldNot("copy a buffer");
  }
  std::copy_n(mapping.start, size, room + pages - size);
  mapping.start = room + pages - size;
  return absl::OkStatus();
}

absl::Status Mappings::Map(std::span<const wire::Region> regions,
                           const std::vector<Descriptor>& files, int sharing) {
  std::vector<Mapping> old = std::exchange(mappings_, {});
  for (const wire::Region& region : regions) {
    Mapping& mapping =
        mappings_.emplace_back(Mapping{region, nullptr, staging_.size()});
    const auto same = std::ranges::find_if(old, [&](const Mapping& each) {
      return each.region.file == region.file &&
             each.region.file_offset == region.file_offset &&
             each.region.size == region.size;
    });
    const bool staged_as_before =
        same != old.end() && same->staging_size == staging_.size() &&
        same->region.staging_offset == region.staging_offset;
    if (same != old.end()) {
      mapping.start = same->start;
      old.erase(same);
      if (mprotect(mapping.start,
                   staged_as_before ? mapping.size() : region.direct_size,
                   PROT_READ | PROT_WRITE) != 0) {
        return CouldNot("open a buffer");
      }
    } else {
      ASSIGN_OR_RETURN(mapping.start, ReserveBetweenGuards(mapping.size()));
      RETURN_IF_ERROR(MapPart(mapping.start, region.direct_size,
                              files[region.descriptor], region.file_offset,
                              sharing));
    }
    if (!staged_as_before) {
      RETURN_IF_ERROR(MapPart(mapping.start + region.direct_size,
                              region.staged_size, files[0],
                              region.staging_offset, sharing));
    }
    ForbidPadding(mapping.start, region.size, mapping.size());
  }
  for (const Mapping& mapping : old) {
    munmap(mapping.start - kGuardSize, mapping.size() + 2 * kGuardSize);
  }
  return absl::OkStatus();
}

void Mappings::Close() {
  for (const Mapping& mapping : mappings_) {
    mprotect(mapping.start, mapping.size(), PROT_NONE);
    AllowPadding(mapping.start, mapping.region.size, mapping.size());
  }
}

bool Mappings::Locate(uintptr_t address, wire::Reply& reply) const {
  for (size_t i = 0; i < mappings_.size(); ++i) {
    const uint64_t place =
        address - reinterpret_cast<uintptr_t>(mappings_[i].start);
    const uint64_t size = mappings_[i].region.size;
    if (place >= size && place + kGuardSize < size + 2 * kGuardSize) {
      reply.kind = wire::Reply::Kind::kOutside;
      reply.region = i;
      reply.place = static_cast<int64_t>(place);
      return true;
    }
  }
  return false;
}

}  // namespace polaris::server::emulated
