// The one place where commands are checked. What comes out is safe to run.
#ifndef SERVER_COMMAND_VALIDATOR_H_
#define SERVER_COMMAND_VALIDATOR_H_

#include <cstdint>
#include <memory>
#include <variant>

#include "polaris/v1/accelerator.pb.h"
#include "server/command/command.h"
#include "server/command/scope.h"
#include "server/command/transfer.h"
#include "server/memory/steps.h"

namespace polaris::server {

namespace checked {

struct Malloc {
  Card* card;
  uint64_t size;
  BankPreference preference;
  // Set for the second try after a shortage.
  bool spares_released = false;
};
// Removing the handle is its check, so that of two racing frees one fails.
struct Free {
  uint64_t handle;
};
// A fill, or a copy that needs nothing more from the network.
struct MemoryWork {
  // Whether it ends sooner than it could be handed to a worker thread.
  bool brief;
  // The session's heap on the device whose worker threads are to do it.
  Heap* heap;
  // They hold the buffers.
  Steps steps;
  // For an upload inside its command: owns the bytes that the steps read.
  std::shared_ptr<const v1::Command> message = nullptr;
  // For a download inside its result: owns the bytes that the steps write.
  std::unique_ptr<v1::Result> result = nullptr;
  // Whether it copies from one device to another, and either may block.
  bool between_cards = false;
};

// A copy to or from the host whose bytes travel on its own call.
struct StreamedCopy {
  Transfer::Direction direction;
  Region region;
};
struct Run {
  Card* card;
  CheckedLaunch launch;
  std::unique_ptr<Followers> followers = nullptr;
};

struct AccessRegister {
  Card* card;
  std::shared_ptr<const ApprovedXclbin> xclbin;
  RegisterAccess access;
  // What the request called the xclbin.
  std::string xclbin_name;
};

struct FixAddress {
  Card* card;
  uint64_t handle;
  std::shared_ptr<Buffer> buffer;
  // If the card has true addresses, the buffer goes into these banks of this
  // xclbin. Otherwise it is null, and `address` is the wanted one or 0.
  std::shared_ptr<const ApprovedXclbin> xclbin;
  BankSet banks;
  uint64_t address;
};

using Operation = std::variant<Malloc, Free, MemoryWork, StreamedCopy, Run,
                               AccessRegister, FixAddress>;

}  // namespace checked

// Changes no buffer.
absl::StatusOr<checked::Operation> Validate(const Command& command,
                                            const Scope& scope);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_VALIDATOR_H_
