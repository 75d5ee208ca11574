#include "server/device/emulated/worker/mappings.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace polaris::server::emulated {
namespace {

absl::Status MapPart(std::byte* at, uint64_t size, const Descriptor& file,
                     uint64_t offset) {
  if (size == 0) return absl::OkStatus();
  if (mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
           static_cast<off_t>(offset)) == MAP_FAILED ||
      madvise(at, size, MADV_DONTFORK) != 0) {
    return CouldNot("map a buffer");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Mappings::Open(std::span<const wire::Region> regions,
                            const std::vector<Descriptor>& files) {
  std::vector<Mapping> old = std::exchange(mappings_, {});
  for (const wire::Region& region : regions) {
    Mapping& mapping = mappings_.emplace_back(Mapping{region, nullptr});
    const auto same = std::ranges::find_if(old, [&](const Mapping& each) {
      return each.region.file == region.file &&
             each.region.file_offset == region.file_offset &&
             each.region.size == region.size;
    });
    if (same != old.end()) {
      mapping.start = same->start;
      old.erase(same);
      if (mprotect(mapping.start, region.direct_size, PROT_READ | PROT_WRITE) !=
          0) {
        return CouldNot("open a buffer");
      }
    } else {
      void* const room =
          mmap(nullptr, mapping.size() + 2 * kGuardSize, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (room == MAP_FAILED) return CouldNot("find addresses for a buffer");
      mapping.start = static_cast<std::byte*>(room) + kGuardSize;
      RETURN_IF_ERROR(MapPart(mapping.start, region.direct_size,
                              files[region.descriptor], region.file_offset));
    }
    RETURN_IF_ERROR(MapPart(mapping.start + region.direct_size,
                            region.staged_size, files[0],
                            region.staging_offset));
  }
  for (const Mapping& mapping : old) {
    munmap(mapping.start - kGuardSize, mapping.size() + 2 * kGuardSize);
  }
  return absl::OkStatus();
}

void Mappings::Close() {
  for (const Mapping& mapping : mappings_) {
    mprotect(mapping.start, mapping.size(), PROT_NONE);
  }
}

bool Mappings::Locate(uintptr_t address, wire::Reply& reply) const {
  for (size_t i = 0; i < mappings_.size(); ++i) {
    const uint64_t place =
        address - reinterpret_cast<uintptr_t>(mappings_[i].start);
    const uint64_t size = mappings_[i].size();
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
