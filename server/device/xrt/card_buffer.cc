#include "server/device/xrt/card_buffer.h"

#include "base/status.h"

namespace polaris::server::xrt_backend {

absl::StatusOr<std::unique_ptr<CardBuffer>> CardBuffer::Create(
    CardProcess& process, uint32_t bank, HostSide host_side) {
  const uint64_t number = process.NewBufferNumber();
  ASSIGN_OR_RETURN(
      const wire::Reply reply,
      process.Call({.kind = wire::Request::Kind::kAllocate,
                    .buffer = number,
                    .rows = Rect::Flat(host_side.offset, host_side.size),
                    .bank = bank,
                    .source = host_side.file}));
  return std::unique_ptr<CardBuffer>(
      new CardBuffer(process, number, std::move(host_side), reply.number));
}

CardBuffer::~CardBuffer() {
  const Rect all = Rect::Flat(0, host_side_.size);
  process_.Call({wire::Request::Kind::kFree, number_, all}).IgnoreError();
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
