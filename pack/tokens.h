// The tokens of C++ that has been preprocessed.
#ifndef PACK_TOKENS_H_
#define PACK_TOKENS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace polaris::pack {

// Any index is valid. Past either end there are empty tokens.
class Tokens {
 public:
  static constexpr size_t kNowhere = ~size_t{0};

  // A `#pragma HLS`, which is not a token.
  struct Pragma {
    // The index of the token that follows it.
    size_t next;
    // The words after "HLS", in lower case.
    std::vector<std::string> words;
  };

  // `text` must outlive this. Tokens are views of it.
  explicit Tokens(absl::string_view text);

  size_t size() const { return tokens_.size(); }
  absl::string_view operator[](size_t i) const {
    return i < size() ? tokens_[i].text : absl::string_view();
  }
  bool IsWord(size_t i) const;
  // For a round, square or curly bracket, the other of its pair, or kNowhere.
  size_t Partner(size_t i) const {
    return i < size() ? tokens_[i].partner : kNowhere;
  }
  // The opening bracket that the token is directly inside, or kNowhere.
  size_t Parent(size_t i) const {
    return i < size() ? tokens_[i].parent : kNowhere;
  }
  // The token after `i`, or after its partner if it opens a pair.
  size_t After(size_t i) const;
  // The token after a name such as ::a::b<c, d>, or `i` if none starts there.
  size_t AfterName(size_t i) const;

  const std::vector<Pragma>& pragmas() const { return pragmas_; }

 private:
  struct Token {
    absl::string_view text;
    size_t partner = kNowhere;
    size_t parent = kNowhere;
  };

  void AddDirective(absl::string_view line);

  std::vector<Token> tokens_;
  std::vector<Pragma> pragmas_;
};

}  // namespace polaris::pack

#endif  // PACK_TOKENS_H_
