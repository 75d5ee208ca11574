// The one place where commands are checked. What comes out is safe to run.
#ifndef SERVER_COMMAND_VALIDATOR_H_
#define SERVER_COMMAND_VALIDATOR_H_

#include <cstdint>
#include <memory>
#include <variant>

#include "polaris/v1/accelerator.pb.h"
#include "server/command/command.h"
#include "server/command/scope.h"
#include "server/memory/region.h"

namespace polaris::server {

namespace checked {

struct Malloc {
  Card* card;
  uint64_t size;
  BankPreference preference;
};
// Removing the handle is its check, so that of two racing frees one fails.
struct Free {
  uint64_t handle;
};
struct Fill {
  Region to;
  uint8_t value;
};
struct Copy {
  Region to;
  Region from;
};
struct Upload {
  Region to;
  // Points into the command. Empty when the data is streamed.
  ByteSpan data;
};
struct Download {
  Region from;
};
struct SharedUpload {
  Region to;
  SharedRows from;
};
struct SharedDownload {
  SharedRows to;
  Region from;
  // All of its buffer.
  Region whole;
};
struct Run {
  Card* card;
  CheckedLaunch launch;
};

using Operation = std::variant<Malloc, Free, Fill, Copy, Upload, Download,
                               SharedUpload, SharedDownload, Run>;

}  // namespace checked

// Changes no buffer. The result may point into `command`.
absl::StatusOr<checked::Operation> Validate(const Command& command,
                                            const Scope& scope);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_VALIDATOR_H_
