#include "server/command/command.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/numeric/int128.h"
#include "base/rect.h"
#include "proto/protocol.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// Its place in a queue, and its result.
constexpr uint64_t kBytesPerCommand = 512;
// The link from each command that it waits for.
constexpr uint64_t kBytesPerWait = 96;

template <typename Request>
void DecodeAs(CommandKind kind, const Request& request, Command& out) {
  out.request = &request;
  out.order = request.has_order() ? &request.order() : nullptr;
  out.metered.kind = kind;
}

template <typename Request>
void DecodeCopy(CommandKind kind, const Request& request, const Rect& to,
                uint64_t source_pitch, const Caller& caller, Command& out) {
  out.request =
      CopyRequest{request.kind(),
                  request.has_destination() ? &request.destination() : nullptr,
                  request.has_source() ? &request.source() : nullptr,
                  request.has_shared() ? &request.shared() : nullptr,
                  to.width,
                  to.height,
                  to.pitch,
                  source_pitch,
                  AsBytes(request.data().data(), request.data().size()),
                  caller.brought_data() || !request.data().empty()};
  out.order = request.has_order() ? &request.order() : nullptr;
  out.metered = {kind, CopyDirection::kOnDevice, to.size()};
  if (request.kind() == v1::COPY_KIND_HOST_TO_DEVICE) {
    out.metered.direction = CopyDirection::kToDevice;
  } else if (request.kind() == v1::COPY_KIND_DEVICE_TO_HOST) {
    out.metered.direction = CopyDirection::kToHost;
  }
}

// The data that the result of a copy to the host will hold.
uint64_t InlineDownloadBytes(const Command& command) {
  const auto* copy = std::get_if<CopyRequest>(&command.request);
  if (!copy || copy->kind != v1::COPY_KIND_DEVICE_TO_HOST || copy->shared) {
    return 0;
  }
  return absl::Uint128Low64(std::min<absl::uint128>(
      absl::uint128{copy->width} * copy->height, limits::kInlineBytes));
}

// What a message holds, but for its fields of variable size.
template <typename Message>
uint64_t OwnBytes(const Message& message) {
  static const auto* const reflection = Message::GetReflection();
  const auto& unknown = reflection->GetUnknownFields(message);
  return sizeof message + (unknown.empty() ? 0 : unknown.SpaceUsedLong());
}

uint64_t HeldBytes(const std::string& text) {
  return sizeof(std::string) + text.capacity();
}

// At least SpaceUsedLong(). That uses reflection, and would take longer than a
// small launch does, so the usual launch is counted by hand.
uint64_t HeldBytes(const v1::Command& command) {
  const v1::RunKernelRequest& launch = command.run_kernel();
  if (!command.has_run_kernel() || launch.has_work_group() ||
      !launch.compute_units().empty() || !launch.order().wait_for().empty()) {
    return command.SpaceUsedLong();
  }
  uint64_t bytes = OwnBytes(command) + OwnBytes(launch) +
                   OwnBytes(launch.order()) + HeldBytes(launch.kernel()) +
                   HeldBytes(launch.xclbin()) +
                   (launch.arguments().Capacity() + 1) * sizeof(void*);
  for (const v1::Argument& each : launch.arguments()) {
    bytes += OwnBytes(each);
    if (each.has_buffer()) bytes += OwnBytes(each.buffer());
    if (each.has_null()) bytes += OwnBytes(each.null());
    if (each.has_raw()) bytes += HeldBytes(each.raw());
  }
  return bytes;
}

}  // namespace

Command Command::Decode(std::shared_ptr<const v1::Command> message,
                        const Caller& caller) {
  using enum CommandKind;
  const v1::Command& wire = *message;
  Command out{.message = std::move(message),
              .streams_data = caller.streams_data()};
  switch (wire.request_case()) {
    case v1::Command::kMalloc:
      DecodeAs(kMalloc, wire.malloc(), out);
      break;
    case v1::Command::kFree:
      DecodeAs(kFree, wire.free(), out);
      break;
    case v1::Command::kMemcpy: {
      const uint64_t size = wire.memcpy().size();
      DecodeCopy(kMemcpy, wire.memcpy(), Rect::Flat(0, size), size, caller,
                 out);
      break;
    }
    case v1::Command::kMemset:
      DecodeAs(kMemset, wire.memset(), out);
      break;
    case v1::Command::kMemcpy2D: {
      const v1::Memcpy2DRequest& copy = wire.memcpy_2d();
      DecodeCopy(kMemcpy2D, copy,
                 {0, copy.width(), copy.height(), copy.destination_pitch()},
                 copy.source_pitch(), caller, out);
      break;
    }
    case v1::Command::kRunKernel:
      DecodeAs(kRunKernel, wire.run_kernel(), out);
      break;
    case v1::Command::kAccessRegister:
      DecodeAs(kAccessRegister, wire.access_register(), out);
      break;
    case v1::Command::kFixAddress:
      DecodeAs(kFixAddress, wire.fix_address(), out);
      break;
    case v1::Command::kWait:
      DecodeAs(kUncounted, wire.wait(), out);
      break;
    case v1::Command::kCancel:
      DecodeAs(kUncounted, wire.cancel(), out);
      break;
    case v1::Command::REQUEST_NOT_SET:
      break;
  }
  return out;
}

bool Command::Streams(v1::CopyKind direction) const {
  const auto* copy = std::get_if<CopyRequest>(&request);
  return streams_data && copy && copy->kind == direction && !copy->shared;
}

bool Command::HasSamePlanAs(const Command& other) const {
  if (!Is<v1::RunKernelRequest>() || !other.Is<v1::RunKernelRequest>())
    return false;
  const v1::RunKernelRequest& a = message->run_kernel();
  const v1::RunKernelRequest& b = other.message->run_kernel();
  return a.device() == b.device() && a.kernel() == b.kernel() &&
         a.xclbin() == b.xclbin() &&
         absl::c_equal(a.compute_units(), b.compute_units());
}

uint64_t Command::QueuedBytes() const {
  // A parsed message can be many times its size on the wire.
  return kBytesPerCommand + HeldBytes(*message) +
         (order ? order->wait_for_size() : 0) * kBytesPerWait +
         (streams_data ? 2 * kChunkBytes : InlineDownloadBytes(*this));
}

uint64_t QueuedBytes(const v1::Result& result) {
  return kBytesPerCommand + result.ByteSizeLong();
}

}  // namespace polaris::server
