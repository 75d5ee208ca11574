#include "client/cli/command_line.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::cli {

absl::StatusOr<CommandLine> CommandLine::Parse(
    std::span<const std::string> words, std::span<const Option> known,
    bool stop_at_operand) {
  CommandLine line;
  bool options_ended = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!options_ended && (word == "--help" || word == "-h")) {
      line.options["help"];
    } else if (options_ended || !absl::StartsWith(word, "--")) {
      line.operands.push_back(word);
      options_ended |= stop_at_operand;
    } else if (word == "--") {
      options_ended = true;
    } else {
      std::pair<std::string, std::string> given =
          absl::StrSplit(word.substr(2), absl::MaxSplits('=', 1));
      const auto option = std::find_if(
          known.begin(), known.end(),
          [&](const Option& each) { return each.name == given.first; });
      if (option == known.end())
        return Invalid("unknown option ", Quoted(word));
      const bool has_value = absl::StrContains(word, '=');
      if (option->value.empty() && has_value) {
        return Invalid("--", option->name, " takes no value");
      }
      if (!option->value.empty() && !has_value) {
        if (++i == words.size()) return Invalid(word, " needs a value");
        given.second = words[i];
      }
      line.options[given.first] = given.second;
    }
  }
  return line;
}

absl::StatusOr<int> CommandLine::GetNumber(const std::string& name) const {
  int number = 0;
  if (!Has(name) || absl::SimpleAtoi(Get(name), &number)) return number;
  return Invalid("--", name, ": ", Quoted(Get(name)), " is not a number");
}

}  // namespace polaris::cli
