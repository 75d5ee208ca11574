#include "server/device/xrt/host_sides.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>

#include "base/range_allocator.h"
#include "base/status.h"
#include "server/device/xrt/shared_pages.h"

namespace polaris::server::xrt_backend {
namespace {

// A larger host side has a file to itself.
constexpr uint64_t kLargestToShare = 16 * kMiB;
// Only the pages in use take memory.
constexpr uint64_t kSharedFileSize = kGiB;
// The start of a shared file keeps its pages, since new ones are slow to get.
constexpr uint64_t kBytesKept = 16 * kMiB;

}  // namespace

absl::StatusOr<Descriptor> NewMemoryFile(uint64_t size) {
  Descriptor file(memfd_create("polaris-card", MFD_CLOEXEC));
  if (file && ftruncate(file.get(), static_cast<off_t>(size)) == 0) return file;
  return Exhausted("the host cannot share ", size,
                   " bytes with the card's process: ", std::strerror(errno));
}

// Its host sides keep it alive.
class HostSides::File : public std::enable_shared_from_this<File> {
 public:
  static absl::StatusOr<std::shared_ptr<File>> Create(CardProcess& process,
                                                      uint64_t size) {
    ASSIGN_OR_RETURN(const Descriptor descriptor, NewMemoryFile(size));
    std::shared_ptr<std::byte> pages = MapSharedPages(descriptor.get(), size);
    if (!pages) return Exhausted("the host cannot map ", size, " bytes");
    auto file = std::make_shared<File>(process, std::move(pages), size);
    const wire::Request share{wire::Request::Kind::kShare, file->number_,
                              Rect::Flat(0, size)};
    RETURN_IF_ERROR(process.Call(share, descriptor.get()).status());
    return file;
  }

  File(CardProcess& process, std::shared_ptr<std::byte> pages, uint64_t size)
      : process_(process), pages_(std::move(pages)) {
    free_.Give(0, size);
  }
  ~File() {
    process_.Call({wire::Request::Kind::kFree, number_}).IgnoreError();
  }

  std::optional<HostSide> Take(uint64_t size) {
    MutexLock lock(mutex_);
    const std::optional<uint64_t> offset = free_.Take(size);
    if (!offset) return std::nullopt;
    const auto give_back = [self = shared_from_this(), offset = *offset,
                            size](std::byte* bytes) {
      if (offset + size <= kBytesKept) {
        std::memset(bytes, 0, size);
      } else {
        madvise(bytes, size, MADV_REMOVE);
      }
      MutexLock lock(self->mutex_);
      self->free_.Give(offset, size);
    };
    return HostSide{
        number_, *offset, size, {pages_.get() + *offset, give_back}};
  }

 private:
  CardProcess& process_;
  const uint64_t number_ = process_.NewBufferNumber();
  const std::shared_ptr<std::byte> pages_;
  Mutex mutex_;
  RangeAllocator free_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<HostSide> HostSides::Take(uint64_t size) {
  if (size > kLargestToShare) {
    ASSIGN_OR_RETURN(const auto own, File::Create(process_, size));
    return *own->Take(size);
  }
  MutexLock lock(mutex_);
  std::erase_if(shared_files_, [](const auto& each) { return each.expired(); });
  for (const std::weak_ptr<File>& each : shared_files_) {
    const std::shared_ptr<File> file = each.lock();
    std::optional<HostSide> taken = file ? file->Take(size) : std::nullopt;
    if (taken) return *std::move(taken);
  }
  ASSIGN_OR_RETURN(const auto file, File::Create(process_, kSharedFileSize));
  shared_files_.push_back(file);
  if (first_file_ == nullptr) first_file_ = file;
  return *file->Take(size);
}

}  // namespace polaris::server::xrt_backend
