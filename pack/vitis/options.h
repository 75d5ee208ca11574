// The command lines of Vitis's tools.
#ifndef PACK_VITIS_OPTIONS_H_
#define PACK_VITIS_OPTIONS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pack/config_file.h"

namespace polaris::pack::vitis {

// What follows an option.
enum Takes { kNothing, kValue, kValueIfJoined };

struct ToolOption {
  // Without the dashes. One that ends in a dot stands for all that start so.
  absl::string_view name;
  Takes takes = kValue;
  char letter = '\0';
};

// The key of a Setting that is an operand.
inline constexpr const char* kOperand = "input_files";

// Returns the option of that name, or null.
const ToolOption* FindOption(std::span<const ToolOption> known,
                             absl::string_view name);

// Returns the options and operands in their order, each under its long name. An
// option that takes nothing has the value "1". An unknown option is kept, with
// its dashes, since Vitis's own tool may know it.
absl::StatusOr<std::vector<Setting>> ParseOptions(
    std::span<const std::string> words, std::span<const ToolOption> known);

// Fails if ParseOptions() kept an unknown option.
absl::Status CheckAllKnown(const std::vector<Setting>& settings);

// The last value of the option, or null.
const std::string* LastValue(const std::vector<Setting>& settings,
                             absl::string_view name);

}  // namespace polaris::pack::vitis

#endif  // PACK_VITIS_OPTIONS_H_
