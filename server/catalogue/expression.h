#ifndef SERVER_CATALOGUE_EXPRESSION_H_
#define SERVER_CATALOGUE_EXPRESSION_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::server {

// Wide enough for any argument, signed or not, and for the product of two.
using Integer = __int128;

std::string IntegerToString(Integer value);

// An integer expression of a size rule; size_rules.proto gives the grammar.
// Immutable.
class Expression {
 public:
  // Returns the index of the variable with a name, if there is one.
  using FindVariable =
      absl::FunctionRef<std::optional<size_t>(absl::string_view)>;

  static absl::StatusOr<Expression> Parse(absl::string_view text,
                                          FindVariable find);
  // A variable is known by its index in `names`.
  static absl::StatusOr<Expression> Parse(absl::string_view text,
                                          std::span<const std::string> names);

  // Fails on overflow and on division by zero. As in C, the side of &&, || or
  // ?: that does not count is not evaluated.
  absl::StatusOr<Integer> Evaluate(std::span<const Integer> variables) const;

  const std::string& text() const { return text_; }
  // The variables that it mentions, each once, in order.
  const std::vector<size_t>& variables() const { return variables_; }

 private:
  class Parser;
  enum class Operator : uint8_t;
  struct Node {
    Operator op;
    // The constant, or the variable's index.
    uint64_t value = 0;
    // Indices of the operands in nodes_.
    int a = 0, b = 0, c = 0;
  };

  // Sets `fault` on failure.
  Integer Evaluate(int index, std::span<const Integer> variables,
                   const char*& fault) const;

  std::string text_;
  // The root is last.
  std::vector<Node> nodes_;
  std::vector<size_t> variables_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_EXPRESSION_H_
