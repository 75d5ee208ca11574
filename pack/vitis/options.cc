#include "pack/vitis/options.h"

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::pack::vitis {
namespace {

struct GivenOption {
  const ToolOption* option = nullptr;
  std::string name;
  // The value that is in the same word.
  std::optional<std::string> joined;
};

GivenOption Identify(absl::string_view word,
                     std::span<const ToolOption> known) {
  GivenOption given;
  const bool is_long = absl::ConsumePrefix(&word, "--");
  if (!is_long) word.remove_prefix(1);
  const size_t equals = word.find('=');
  given.name = Normalized(word.substr(0, equals));
  if (equals != absl::string_view::npos)
    given.joined = std::string(word.substr(equals + 1));
  // The tools also take a long name after one dash.
  given.option = FindOption(known, given.name);
  if (given.option != nullptr || is_long) return given;
  for (const ToolOption& option : known) {
    const bool is_alone = word.size() == 1;
    if (option.letter != word[0] || (!is_alone && option.takes == kNothing)) {
      continue;
    }
    given = {&option, std::string(option.name), std::nullopt};
    if (!is_alone)
      given.joined = std::string(absl::StripPrefix(word.substr(1), "="));
  }
  return given;
}

}  // namespace

const ToolOption* FindOption(std::span<const ToolOption> known,
                             absl::string_view name) {
  for (const ToolOption& option : known) {
    if (absl::EndsWith(option.name, ".") ? absl::StartsWith(name, option.name)
                                         : name == option.name) {
      return &option;
    }
  }
  return nullptr;
}

absl::StatusOr<std::vector<Setting>> ParseOptions(
    std::span<const std::string> words, std::span<const ToolOption> known) {
  std::vector<Setting> settings;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    // An empty variable in quotes.
    if (word.empty()) continue;
    if (word.size() < 2 || word[0] != '-') {
      settings.push_back({kOperand, word, Quoted(word)});
      continue;
    }
    const GivenOption given = Identify(word, known);
    if (given.option == nullptr) {
      settings.push_back({word, "", Quoted(word)});
    } else if (given.joined) {
      settings.push_back({given.name, *given.joined, Quoted(word)});
    } else if (given.option->takes == kNothing) {
      settings.push_back({given.name, "1", Quoted(word)});
    } else if (given.option->takes == kValueIfJoined) {
      settings.push_back({given.name, "", Quoted(word)});
    } else if (++i < words.size()) {
      settings.push_back({given.name, words[i], Quoted(word + " " + words[i])});
    } else {
      return Invalid(Quoted(word), " needs a value");
    }
  }
  return settings;
}

absl::Status CheckAllKnown(const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    if (setting.key.starts_with('-')) {
      return Invalid("unknown option: ", setting.place);
    }
  }
  return absl::OkStatus();
}

const std::string* LastValue(const std::vector<Setting>& settings,
                             absl::string_view name) {
  const std::string* last = nullptr;
  for (const Setting& setting : settings) {
    if (setting.key == name) last = &setting.value;
  }
  return last;
}

}  // namespace polaris::pack::vitis
