#include "server/device/xrt/card_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/status.h"

namespace polaris::server::xrt_backend {

absl::StatusOr<Descriptor> NewMemoryFile(uint64_t size) {
  Descriptor file(memfd_create("polaris-card", MFD_CLOEXEC));
  if (file && ftruncate(file.get(), static_cast<off_t>(size)) == 0) return file;
  return Exhausted("the host cannot share ", size,
                   " bytes with the card's process: ", std::strerror(errno));
}

absl::StatusOr<std::unique_ptr<CardBuffer>> CardBuffer::Create(
    CardProcess& process, uint32_t bank, uint64_t size, int host_side) {
  const uint64_t number = process.NewBufferNumber();
  ASSIGN_OR_RETURN(const wire::Reply reply,
                   process.Call({wire::Request::Kind::kAllocate, number,
                                 Rect::Flat(0, size), bank},
                                host_side));
  return std::unique_ptr<CardBuffer>(
      new CardBuffer(process, number, size, reply.number));
}

CardBuffer::~CardBuffer() {
  process_.Call({wire::Request::Kind::kFree, number_, Rect::Flat(0, size_)})
      .IgnoreError();
}

absl::Status CardBuffer::SyncToCard(const Rect& rows) const {
  return process_.Call({wire::Request::Kind::kSyncToCard, number_, rows})
      .status();
}

absl::Status CardBuffer::SyncFromCard(const Rect& rows) const {
  return process_.Call({wire::Request::Kind::kSyncFromCard, number_, rows})
      .status();
}

absl::Status CardBuffer::CopyByEngine(const Rect& to, const CardBuffer& source,
                                      uint64_t from) const {
  return process_
      .Call({.kind = wire::Request::Kind::kCopy,
             .buffer = number_,
             .rows = to,
             .source = source.number_,
             .source_offset = from})
      .status();
}

}  // namespace polaris::server::xrt_backend
