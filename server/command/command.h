#ifndef SERVER_COMMAND_COMMAND_H_
#define SERVER_COMMAND_COMMAND_H_

#include <cstdint>
#include <memory>
#include <variant>

#include "base/bytes.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/command/caller.h"
#include "server/tenant/meter.h"

namespace polaris::server {

// A Memcpy2D, or a Memcpy, which is a copy of one row.
struct CopyRequest {
  v1::CopyKind kind;
  // Each is null if the request leaves it out.
  const v1::Location* destination;
  const v1::Location* source;
  const v1::SharedLocation* shared;
  uint64_t width, height, destination_pitch, source_pitch;
  // The bytes inside the request.
  ByteSpan data;
  // Whether any bytes came with the request, inside it or beside it.
  bool has_data;
};

// A command, decoded but not yet validated. Only Decode() looks at which
// request a v1::Command holds. Copies are cheap, and share the message.
struct Command {
  static Command Decode(std::shared_ptr<const v1::Command> message,
                        const Caller& caller);

  template <typename Request>
  bool Is() const {
    return std::holds_alternative<const Request*>(request);
  }

  // Whether it is a copy in this direction whose bytes travel on its own call.
  bool Streams(v1::CopyKind direction) const;

  // Whether both are launches that name the same device, kernel and units.
  bool HasSamePlanAs(const Command& other) const;

  // About the most daemon memory that it, and later its result, holds.
  uint64_t QueuedBytes() const;

  // Owns all that the other members point to.
  std::shared_ptr<const v1::Command> message;
  std::variant<std::monostate, const v1::MallocRequest*, const v1::FreeRequest*,
               const v1::MemsetRequest*, CopyRequest,
               const v1::RunKernelRequest*, const v1::WaitRequest*,
               const v1::CancelRequest*, const v1::AccessRegisterRequest*,
               const v1::FixAddressRequest*>
      request = {};
  // Null if the command is in no queue, and so runs at once.
  const v1::Order* order = nullptr;
  // See Caller::streams_data().
  bool streams_data = false;
  MeteredCommand metered = {};
};

// About the daemon memory that a result holds.
uint64_t QueuedBytes(const v1::Result& result);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_COMMAND_H_
