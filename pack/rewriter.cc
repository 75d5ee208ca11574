#include "pack/rewriter.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "pack/tokens.h"

namespace polaris::pack {
namespace {

// All that the new code uses is declared before this, in hls_stream.h.
constexpr char kStartMark[] = "struct StreamsAreDeclared";
// Statements that are nested deeper are taken as one.
constexpr int kDeepestStatement = 200;

bool IsAmong(absl::string_view word,
             std::initializer_list<absl::string_view> words) {
  return absl::c_linear_search(words, word);
}

class Rewriter {
 public:
  explicit Rewriter(absl::string_view text) : text_(text), tokens_(text) {}

  std::string Rewrite() {
    std::set<size_t> regions;
    for (const Tokens::Pragma& pragma : tokens_.pragmas()) {
      const size_t block = tokens_.Parent(pragma.next);
      if (pragma.words[0] == "dataflow" && IsCodeBlock(block)) {
        regions.insert(block);
      }
      if (pragma.words[0] == "unroll" &&
          !absl::c_linear_search(pragma.words, "factor") &&
          !absl::c_linear_search(pragma.words, "off")) {
        unrolled_.insert(block);
      }
    }
    for (size_t i = 0; i < tokens_.size(); ++i) {
      if (i == 0 || IsAmong(tokens_[i - 1], {";", "{", "}", ":"})) {
        RewriteHlsDeclaration(i);
      }
    }
    for (const size_t block : regions) RewriteRegion(block);

    std::string result;
    const char* done = text_.data();
    for (const auto& [i, edit] : edits_) {
      const absl::string_view token = tokens_[i];
      if (token.empty()) continue;
      result.append(done, token.data());
      absl::StrAppend(&result, edit.before,
                      edit.instead.empty() ? token : edit.instead, edit.after);
      done = token.data() + token.size();
    }
    return result.append(done, text_.data() + text_.size());
  }

 private:
  struct Edit {
    std::string before;
    std::string instead;
    std::string after;
  };

  // Whether this is the brace of a function's body, or of a block in one.
  bool IsCodeBlock(size_t brace) const {
    return tokens_[brace] == "{" &&
           tokens_.Partner(brace) != Tokens::kNowhere &&
           (IsFunctionBody(brace) ||
            (IsAmong(tokens_[brace - 1],
                     {")", "else", "do", "{", "}", ";", ":"}) &&
             tokens_[tokens_.Partner(brace - 1) - 1] != "switch"));
  }

  bool IsFunctionBody(size_t brace) const {
    size_t last = brace - 1;
    while (IsAmong(tokens_[last], {"const", "noexcept"})) --last;
    return tokens_[last] == ")" &&
           !IsAmong(tokens_[tokens_.Partner(last) - 1],
                    {"for", "if", "while", "switch", "catch", "constexpr"});
  }

  size_t AfterLabels(size_t i) const {
    while (tokens_.IsWord(i) && tokens_[i + 1] == ":") i += 2;
    return i;
  }

  // The token after the statement that starts at `i`.
  size_t AfterStatement(size_t i, int depth = 0) const {
    i = AfterLabels(i);
    const absl::string_view first = tokens_[i];
    if (first == "{") return tokens_.After(i);
    if (depth < kDeepestStatement) {
      if (IsAmong(first, {"if", "for", "while", "switch", "catch"})) {
        const size_t end = AfterStatement(BodyOf(i), depth + 1);
        if (first == "if" && tokens_[end] == "else") {
          return AfterStatement(end + 1, depth + 1);
        }
        const bool more = first == "catch" && tokens_[end] == "catch";
        return more ? AfterStatement(end, depth + 1) : end;
      }
      if (first == "try")
        return AfterStatement(tokens_.After(i + 1), depth + 1);
      if (first == "do") i = AfterStatement(i + 1, depth + 1);
    }
    while (i < tokens_.size() && tokens_[i] != ";" && tokens_[i] != "}") {
      i = tokens_.After(i);
    }
    return i + (tokens_[i] == ";");
  }

  // The statement that an `if` or a loop at `i` controls.
  size_t BodyOf(size_t i) const {
    return tokens_.After(i + 1 + (tokens_[i + 1] == "constexpr"));
  }

  std::vector<size_t> StatementsOf(size_t brace) const {
    std::vector<size_t> starts;
    for (size_t i = brace + 1; i < tokens_.Partner(brace);
         i = std::max(AfterStatement(i), i + 1)) {
      starts.push_back(i);
    }
    return starts;
  }

  // The names of the variables that the statement at `i` declares, if any.
  std::vector<size_t> VariablesOf(size_t i) const {
    if (IsAmong(tokens_[i], {"return", "goto", "delete", "throw", "typedef",
                             "using", "do", "else", "case", "new"})) {
      return {};
    }
    std::vector<size_t> names;
    size_t at = tokens_.AfterName(i);
    // The body of a struct may come between its name and the variables.
    if (IsAmong(tokens_[i], {"struct", "class", "union", "enum"})) {
      while (tokens_.IsWord(at)) ++at;
      if (tokens_[at] == ";") return {};
      at = tokens_[at] == "{" ? tokens_.After(at) : i + 2;
    }
    if (at == i ||
        !(tokens_.IsWord(at) || IsAmong(tokens_[at], {"*", "&", "::"}))) {
      return {};
    }
    for (bool named = false; at < tokens_.size() && tokens_[at] != ";";) {
      const size_t next = std::max(tokens_.AfterName(at), tokens_.After(at));
      if (!named && next == at + 1 && tokens_.IsWord(at) &&
          tokens_[at] != "__attribute__" &&
          IsAmong(tokens_[next],
                  {"[", "(", "{", "=", ",", ";", "__attribute__"})) {
        names.push_back(at);
        named = true;
      }
      named &= tokens_[at] != ",";
      at = next;
    }
    return names;
  }

  bool IsCall(size_t i) const {
    const size_t open = tokens_.AfterName(i);
    return open != i && tokens_[open] == "(" &&
           tokens_[tokens_.After(open)] == ";" &&
           !IsAmong(tokens_[i], {"for", "while", "if", "switch", "return",
                                 "static_assert", "asm", "__asm__"});
  }

  void RewriteHlsDeclaration(size_t start) {
    size_t type = start;
    while (IsAmong(tokens_[type], {"static", "thread_local"})) ++type;
    const bool is_static = type != start;
    type += tokens_[type] == "::";
    const bool qualified = tokens_[type] == "hls" && tokens_[type + 1] == "::";
    const absl::string_view name = tokens_[qualified ? type + 2 : type];
    const bool in_code = IsCodeBlock(tokens_.Parent(start));
    if (name == "task" && is_static && in_code) {
      RenewTasks(start);
    } else if (name == "stream" && qualified) {
      NameStreams(start, is_static, in_code);
    }
  }

  // `thread_local hls::task a(f, x);` becomes `thread_local hls::task a; a(f,
  // x);`
  void RenewTasks(size_t start) {
    for (const size_t name : VariablesOf(start)) {
      if (tokens_[name - 1] == ",") {
        edits_[name - 1].instead = "; thread_local ::hls::task ";
      }
      const size_t open = name + 1;
      const size_t close = tokens_.Partner(open);
      if (!IsAmong(tokens_[open], {"(", "{"}) || close == open + 1) continue;
      edits_[open].instead = absl::StrCat("; ", tokens_[name], "(");
      edits_[close].instead = ")";
    }
  }

  void NameStreams(size_t start, bool is_static, bool in_code) {
    for (const size_t name : VariablesOf(start)) {
      if (!IsAmong(tokens_[name - 1], {">", ","})) continue;
      const std::string quoted = absl::StrCat("\"", tokens_[name], "\"");
      size_t end = name + 1;
      while (tokens_[end] == "[") end = tokens_.After(end);
      if (!IsAmong(tokens_[end], {",", ";"})) continue;
      if (end == name + 1) {
        edits_[name].after = absl::StrCat("{", quoted, "}");
      } else if (in_code) {
        absl::StrAppend(&edits_[AfterStatement(start) - 1].after,
                        is_static ? " static" : "",
                        " const bool polaris_named_", name,
                        " = ::polaris_hls::NameStreams(", tokens_[name], ", ",
                        quoted, ");");
      }
    }
  }

  void RewriteRegion(size_t brace) {
    const std::string region = absl::StrCat("polaris_region_", brace);
    absl::StrAppend(&edits_[brace].after, " ::polaris_hls::Region ", region,
                    ";");
    const std::vector<size_t> statements = StatementsOf(brace);
    size_t end = tokens_.Partner(brace);
    if (tokens_[end - 2] == "return" && !statements.empty() &&
        statements.back() == end - 2) {
      end -= 2;
    }
    // Stages must all have ended before the function's variables do.
    bool may_overlap = IsFunctionBody(brace);
    for (size_t i = brace; i < end; ++i) {
      may_overlap &= !IsAmong(tokens_[i], {"return", "goto"});
    }
    for (const size_t start : statements) {
      const size_t first = AfterLabels(start);
      edits_[start].before.insert(0, region + ".Next(); ");
      for (const size_t name : VariablesOf(first)) {
        absl::StrAppend(&edits_[AfterStatement(start) - 1].after, " ", region,
                        ".Declare<decltype(", tokens_[name], ")>();");
      }
      if (may_overlap) MakeStages(first, region, "&", 0);
    }
    if (may_overlap) absl::StrAppend(&edits_[end].before, region, ".Join(); ");
  }

  // Gives the calls of the statement at `i` a stack each, if hardware makes a
  // process of each. `captures` is for their lambdas.
  void MakeStages(size_t i, const std::string& region, std::string captures,
                  int depth) {
    i = AfterLabels(i);
    if (depth == kDeepestStatement) return;
    if (IsCall(i)) {
      absl::StrAppend(&edits_[i].before, region, ".Run([", captures, "] { ");
      edits_[AfterStatement(i) - 1].after.insert(0, " });");
    } else if (tokens_[i] == "if") {
      MakeStages(BodyOf(i), region, captures, depth + 1);
      const size_t next = AfterStatement(BodyOf(i));
      if (tokens_[next] == "else")
        MakeStages(next + 1, region, captures, depth + 1);
    } else if (tokens_[i] == "for" && unrolled_.contains(BodyOf(i))) {
      // The loop goes on while a stage may still use its counter.
      for (const size_t name : VariablesOf(i + 2)) {
        absl::StrAppend(&captures, ", ", tokens_[name]);
      }
      MakeStages(BodyOf(i), region, captures, depth + 1);
    } else if (tokens_[i] == "{") {
      const std::vector<size_t> statements = StatementsOf(i);
      const auto declares = [&](size_t start) {
        return !VariablesOf(AfterLabels(start)).empty();
      };
      if (absl::c_any_of(statements, declares)) return;
      for (const size_t start : statements) {
        MakeStages(start, region, captures, depth + 1);
      }
    }
  }

  const absl::string_view text_;
  const Tokens tokens_;
  // The braces of the bodies of loops that are unrolled fully.
  std::set<size_t> unrolled_;
  // By token.
  std::map<size_t, Edit> edits_;
};

}  // namespace

std::string RewriteForEmulation(const std::string& preprocessed) {
  const size_t mark = preprocessed.find(kStartMark);
  if (mark == std::string::npos) return preprocessed;
  const absl::string_view text = preprocessed;
  return absl::StrCat(text.substr(0, mark),
                      Rewriter(text.substr(mark)).Rewrite());
}

}  // namespace polaris::pack
