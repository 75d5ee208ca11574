#ifndef CLI_COMMAND_LINE_H_
#define CLI_COMMAND_LINE_H_

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::cli {

struct Option {
  // Without the dashes.
  absl::string_view name;
  // What its value is called in the help; empty if it takes none.
  absl::string_view value;
  absl::string_view help;
  // If it takes a value, it may also have a form such as `-I x` or `-Ix`.
  char letter = '\0';
};

// What follows a command's name. Only a word that begins with two dashes, or
// with one and an option's letter, is an option; negative numbers are operands.
struct CommandLine {
  // Takes `--name=value` and `--name value`, and always `--help`.
  static absl::StatusOr<CommandLine> Parse(std::span<const std::string> words,
                                           std::span<const Option> known,
                                           bool stop_at_operand);

  bool Has(const std::string& name) const { return options.contains(name); }
  // Empty if it was not given.
  std::string Get(const std::string& name) const {
    return Has(name) ? options.at(name) : "";
  }

  // Every value that it was given, in order.
  std::vector<std::string> GetAll(const std::string& name) const;

  // 0 if it was not given.
  absl::StatusOr<int> GetNumber(const std::string& name) const;

  // The last value of each option, and all of them in order.
  std::map<std::string, std::string> options;
  std::vector<std::pair<std::string, std::string>> all;
  std::vector<std::string> operands;
};

}  // namespace polaris::cli

#endif  // CLI_COMMAND_LINE_H_
