#include "server/device/xrt/card/call_server.h"

#include "base/status.h"
#include "server/device/xrt/card/driver_errors.h"
#include "server/device/xrt/shared_pages.h"
#include "xclbin/reader.h"

namespace polaris::server::xrt_backend {

wire::Reply CallServer::Answer(const wire::Request& request, int file) {
  wire::Reply reply;
  absl::Status status = Perform(request, file, reply);
  if (status.ok()) return reply;
  if (card_.device != nullptr) status = health_.Diagnose(std::move(status));
  return {0, wire::Outcome::Of(status)};
}

absl::Status CallServer::Perform(const wire::Request& request, int file,
                                 wire::Reply& reply) {
  using enum wire::Request::Kind;
  switch (request.kind) {
    case kLoadXrt:
      return XrtLibrary::Get().status();
    case kOpen:
      return Open(reply);
    case kProgram:
      return Program(file);
    case kCheck:
      if (launches_) launches_->AwaitXrt();
      return health_.Check();
    case kShare:
      return Share(request, file);
    case kAllocate:
      return Allocate(request, reply);
    case kFree:
      Free(request.buffer);
      return absl::OkStatus();
    case kSyncToCard:
      return Sync(request, XrtLibrary::kToDevice);
    case kSyncFromCard:
      return Sync(request, XrtLibrary::kFromDevice);
    case kAccessRegister: {
      ASSIGN_OR_RETURN(reply.number, registers_->Access(request.access));
      return absl::OkStatus();
    }
    case kCopy:
      return CallXrt("copy within the card", [&] {
        Xrt().copy_buffer(Find(request.buffer).handle,
                          Find(request.source).handle, request.rows.width,
                          request.source_offset, request.rows.offset);
        ThrowIfDriverRefused();
      });
  }
  return absl::InternalError("polaris-card got a request of an unknown kind");
}

absl::Status CallServer::Open(wire::Reply& reply) {
  ASSIGN_OR_RETURN(card_, XrtCard::Open(bdf_));
  reply.number = card_.copy_engine;
  reply.outcome.SetText(card_.shell);
  return absl::OkStatus();
}

absl::Status CallServer::Program(int file) {
  ASSIGN_OR_RETURN(const xclbin::Image xclbin,
                   xclbin::ReadFile(absl::StrCat("/proc/self/fd/", file)));
  ASSIGN_OR_RETURN(design_, XrtDesign::Load(card_.device, xclbin));
  health_.ExpectXclbin(xclbin.metadata.uuid);
  launches_.emplace(*design_, health_);
  registers_.emplace(*design_, bdf_);
  return absl::OkStatus();
}

absl::Status CallServer::Share(const wire::Request& request, int file) {
  std::shared_ptr<std::byte> pages = MapSharedPages(file, request.rows.width);
  if (pages == nullptr) {
    return Exhausted("the card's process cannot map ", request.rows.width,
                     " bytes");
  }
  MutexLock lock(mutex_);
  buffers_[request.buffer].host_side = std::move(pages);
  return absl::OkStatus();
}

absl::Status CallServer::Allocate(const wire::Request& request,
                                  wire::Reply& reply) {
  const uint64_t size = request.rows.width;
  Buffer buffer = Find(request.source);
  absl::Status status = CallXrt("allocate", [&] {
    buffer.handle = design_->context().MakeBuffer(
        buffer.host_side.get() + request.rows.offset, size, request.bank);
    reply.number = Xrt().buffer_address(buffer.handle);
    ThrowIfDriverRefused();
  });
  if (absl::IsUnavailable(status)) return status;
  if (!status.ok()) {
    return Exhausted(design_->metadata().banks[request.bank].tag,
                     " has no room for ", size,
                     " bytes, or the host cannot pin as many");
  }
  MutexLock lock(mutex_);
  buffers_[request.buffer] = std::move(buffer);
  return absl::OkStatus();
}

void CallServer::Free(uint64_t number) {
  MutexLock lock(mutex_);
  const auto freed = buffers_.extract(number);
  lock.Unlock();
}

absl::Status CallServer::Sync(const wire::Request& request,
                              XrtLibrary::Direction direction) {
  const bool writes = direction == XrtLibrary::kToDevice;
  return CallXrt(writes ? "write to the card" : "read from the card", [&] {
    const XrtBufferHandle buffer = Find(request.buffer).handle;
    const Rect& rows = request.rows;
    for (uint64_t row = 0; row < rows.height; ++row) {
      Xrt().sync_buffer(buffer, direction, rows.width, rows.RowOffset(row));
      ThrowIfDriverRefused();
    }
  });
}

CallServer::Buffer CallServer::Find(uint64_t number) {
  MutexLock lock(mutex_);
  return buffers_.at(number);
}

}  // namespace polaris::server::xrt_backend
