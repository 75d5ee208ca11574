#include "server/memory/host_allocation.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/host_rows.h"
#include "base/status.h"

namespace polaris::server {
namespace {

class HostAllocation final : public Allocation {
 public:
  explicit HostAllocation(std::shared_ptr<std::byte> pages)
      : pages_(std::move(pages)) {}

  absl::Status Write(const Rect& to, ByteReader& bytes) override {
    WriteRows(pages_.get(), to, bytes);
    return absl::OkStatus();
  }
  absl::StatusOr<SharedBytes> Read(const Rect& from) override {
    return ViewRows(pages_.get(), from, pages_);
  }
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) override {
    std::memset(pages_.get() + offset, value, size);
    return absl::OkStatus();
  }
  absl::Status Copy(const Rect& to, Allocation& source,
                    const Rect& from) override {
    return CopyThroughHost(*this, to, source, from);
  }
  // Linux clears pages before it hands them on.
  absl::Status Wipe() override { return absl::OkStatus(); }

 private:
  const std::shared_ptr<std::byte> pages_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Allocation>> NewHostAllocation(uint64_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    return Exhausted("the host cannot map ", size,
                     " bytes: ", std::strerror(errno));
  }
  // A core dump would hold users' data.
  madvise(pages, size, MADV_DONTDUMP);
  return std::make_shared<HostAllocation>(std::shared_ptr<std::byte>(
      static_cast<std::byte*>(pages),
      [size](std::byte* first) { munmap(first, size); }));
}

absl::Status CopyThroughHost(Allocation& target, const Rect& to,
                             Allocation& source, const Rect& from) {
  ASSIGN_OR_RETURN(const SharedBytes read, source.Read(from));
  ByteReader reader(read.bytes);
  return target.Write(to, reader);
}

}  // namespace polaris::server
