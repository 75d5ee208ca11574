// The commands of polarisctl.
#ifndef CLI_COMMANDS_H_
#define CLI_COMMANDS_H_

#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cli/command_line.h"

namespace polaris::cli {

// What may follow a command's name, beside options. With kProgram, options end
// at the first operand, since the rest belong to another program.
enum class Operands { kNone, kSome, kProgram };

struct Command {
  absl::string_view name;
  absl::string_view summary;
  absl::string_view help;
  std::span<const Option> options;
  Operands operands;
  // Returns the exit status. May also throw polaris::Error.
  absl::StatusOr<int> (*run)(const CommandLine&);
};

extern const Command kBench, kDevices, kDoctor, kEndSession, kFault,
    kHlsHeaders, kInspect, kLaunch, kPack, kRun, kTop;

}  // namespace polaris::cli

#endif  // CLI_COMMANDS_H_
