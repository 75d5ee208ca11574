#include "cli/command_line.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::cli {
namespace {

// Turns `-Ix` into `--include=x`, and `-I` into `--include`.
std::string SpelledOut(const std::string& word, std::span<const Option> known) {
  for (const Option& option : known) {
    if (word.size() >= 2 && word[0] == '-' && word[1] == option.letter) {
      return absl::StrCat("--", option.name, word.size() > 2 ? "=" : "",
                          word.substr(2));
    }
  }
  return word;
}

}  // namespace

absl::StatusOr<CommandLine> CommandLine::Parse(
    std::span<const std::string> words, std::span<const Option> known,
    bool stop_at_operand) {
  CommandLine line;
  bool options_ended = false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word =
        options_ended ? words[i] : SpelledOut(words[i], known);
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
        if (++i == words.size()) return Invalid(words[i - 1], " needs a value");
        given.second = words[i];
      }
      line.options[given.first] = given.second;
      line.all.push_back(std::move(given));
    }
  }
  return line;
}

std::vector<std::string> CommandLine::GetAll(const std::string& name) const {
  std::vector<std::string> values;
  for (const auto& [given, value] : all) {
    if (given == name) values.push_back(value);
  }
  return values;
}

absl::StatusOr<int> CommandLine::GetNumber(const std::string& name) const {
  int number = 0;
  if (!Has(name) || absl::SimpleAtoi(Get(name), &number)) return number;
  return Invalid("--", name, ": ", Quoted(Get(name)), " is not a number");
}

}  // namespace polaris::cli
