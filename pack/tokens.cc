#include "pack/tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace polaris::pack {
namespace {

bool IsWordLetter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || (c & 0x80) != 0;
}

// The length of the token at the start of `rest`, which is not empty.
size_t LengthOfToken(absl::string_view rest) {
  const char first = rest[0];
  size_t end = 1;
  if (first == '"' || first == '\'') {
    for (; end < rest.size() && rest[end] != first && rest[end] != '\n';
         ++end) {
      end += rest[end] == '\\';
    }
    return std::min(end + 1, rest.size());
  }
  if (!IsWordLetter(first)) {
    for (const char* pair : {"::", "<<", "->"}) {
      if (absl::StartsWith(rest, pair)) return 2;
    }
    return 1;
  }
  // A number, such as 1'000, may have apostrophes.
  while (end < rest.size() &&
         (IsWordLetter(rest[end]) ||
          (rest[end] == '\'' && absl::ascii_isdigit(first)))) {
    ++end;
  }
  if (rest[end - 1] != 'R' || rest.substr(end, 1) != "\"") return end;
  const absl::string_view delimiter =
      rest.substr(end + 1, rest.find('(', end) - end - 1);
  const size_t close = rest.find(absl::StrCat(")", delimiter, "\""), end);
  return close == absl::string_view::npos ? end : close + delimiter.size() + 2;
}

}  // namespace

Tokens::Tokens(absl::string_view text) {
  size_t parent = kNowhere;
  while (!(text = absl::StripLeadingAsciiWhitespace(text)).empty()) {
    const absl::string_view next =
        text.substr(0, text[0] == '#' ? text.find('\n') : LengthOfToken(text));
    text.remove_prefix(next.size());
    if (next[0] == '#') {
      AddDirective(next);
      continue;
    }
    Token& token = tokens_.emplace_back(Token{next, kNowhere, parent});
    if (absl::StrContains("([{", next)) {
      parent = size() - 1;
    } else if (absl::StrContains(")]}", next) && parent != kNowhere) {
      token.partner = parent;
      tokens_[parent].partner = size() - 1;
      parent = tokens_[parent].parent;
    }
  }
}

void Tokens::AddDirective(absl::string_view line) {
  if (!absl::StartsWith(line, "#pragma")) return;
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(line), absl::ByAnyChar(" \t\r;="),
                     absl::SkipEmpty());
  if (words.size() < 3 || words[1] != "hls") return;
  pragmas_.push_back({size(), {words.begin() + 2, words.end()}});
}

bool Tokens::IsWord(size_t i) const {
  const absl::string_view token = (*this)[i];
  return !token.empty() && IsWordLetter(token[0]) &&
         !absl::ascii_isdigit(token[0]);
}

size_t Tokens::After(size_t i) const {
  if (i >= size()) return size();
  const size_t partner = Partner(i);
  return (partner != kNowhere && partner > i ? partner : i) + 1;
}

size_t Tokens::AfterName(size_t i) const {
  const Tokens& tokens = *this;
  size_t end = i;
  for (size_t at = i + (tokens[i] == "::"); IsWord(at); at = end + 1) {
    end = at + 1;
    if (tokens[at] == "decltype") end = After(end);
    int depth = 0;
    for (size_t next = end; tokens[end] == "<" && next < size();
         next = After(next)) {
      if (tokens[next] == ";" || Parent(next) != Parent(i)) return end;
      depth += (tokens[next] == "<") - (tokens[next] == ">");
      if (depth > 0) continue;
      end = next + 1;
      break;
    }
    if (tokens[end] != "::") break;
  }
  return end;
}

}  // namespace polaris::pack
