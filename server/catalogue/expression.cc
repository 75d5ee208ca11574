#include "server/catalogue/expression.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::server {
namespace {

// These limits bound the recursion of parsing and of evaluation.
constexpr size_t kMaxLength = 2048;
constexpr int kMaxNesting = 64;

}  // namespace

enum class Expression::Operator : uint8_t {
  kConstant,
  kVariable,
  kChoose,
  kOr,
  kAnd,
  kEqual,
  kNotEqual,
  kLessOrEqual,
  kGreaterOrEqual,
  kLess,
  kGreater,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kMin,
  kMax,
};

std::string IntegerToString(Integer value) {
  return absl::StrFormat("%d", absl::int128{value});
}

// Each function parses one construct and returns the index of its node.
class Expression::Parser {
 public:
  Parser(Expression& result, FindVariable find)
      : result_(result), find_(find), rest_(result.text_) {}

  absl::Status ParseAll() {
    RETURN_IF_ERROR(Conditional(0).status());
    return absl::StripAsciiWhitespace(rest_).empty() ? absl::OkStatus()
                                                     : Expected("an operator");
  }

 private:
  using enum Operator;
  struct Infix {
    absl::string_view token;
    Operator op;
    int precedence;
  };
  static constexpr Infix kInfixes[] = {
      {"||", kOr, 1},       {"&&", kAnd, 2},         {"==", kEqual, 3},
      {"!=", kNotEqual, 3}, {"<=", kLessOrEqual, 4}, {">=", kGreaterOrEqual, 4},
      {"<", kLess, 4},      {">", kGreater, 4},      {"+", kAdd, 5},
      {"-", kSubtract, 5},  {"*", kMultiply, 6},     {"/", kDivide, 6},
      {"%", kRemainder, 6}};

  absl::StatusOr<int> Conditional(int depth) {
    ASSIGN_OR_RETURN(const int condition, Binary(depth, 1));
    if (!Take("?")) return condition;
    ASSIGN_OR_RETURN(const int yes, Conditional(depth + 1));
    if (!Take(":")) return Expected("\":\"");
    ASSIGN_OR_RETURN(const int no, Conditional(depth + 1));
    return Add({kChoose, 0, condition, yes, no});
  }

  absl::StatusOr<int> Binary(int depth, int lowest) {
    ASSIGN_OR_RETURN(int left, Operand(depth));
    while (const Infix* infix = TakeInfix(lowest)) {
      ASSIGN_OR_RETURN(const int right, Binary(depth, infix->precedence + 1));
      left = Add({infix->op, 0, left, right});
    }
    return left;
  }

  absl::StatusOr<int> Operand(int depth) {
    if (depth > kMaxNesting) {
      return Invalid("it nests deeper than ", kMaxNesting, " levels");
    }
    if (const bool negate = Take("-"); negate || Take("!")) {
      ASSIGN_OR_RETURN(const int operand, Operand(depth + 1));
      return Add({negate ? kSubtract : kEqual, 0, Add({kConstant}), operand});
    }
    if (Take("(")) return Until(")", depth);

    const auto* end = std::find_if(rest_.begin(), rest_.end(), [](char c) {
      return !absl::ascii_isalnum(c) && c != '_';
    });
    const absl::string_view word = rest_.substr(0, end - rest_.begin());
    if (word.empty()) return Expected("a number or a name");
    rest_.remove_prefix(word.size());
    if ((word == "min" || word == "max") && Take("(")) {
      ASSIGN_OR_RETURN(const int first, Until(",", depth));
      ASSIGN_OR_RETURN(const int second, Until(")", depth));
      return Add({word == "min" ? kMin : kMax, 0, first, second});
    }
    return absl::ascii_isdigit(word.front()) ? Constant(word) : Variable(word);
  }

  absl::StatusOr<int> Until(absl::string_view closer, int depth) {
    ASSIGN_OR_RETURN(const int inner, Conditional(depth + 1));
    if (!Take(closer)) return Expected(Quoted(closer));
    return inner;
  }

  absl::StatusOr<int> Constant(absl::string_view word) {
    uint64_t value = 0;
    if (!absl::SimpleAtoi(word, &value)) {
      return Invalid(Quoted(word), " is not a decimal number below 2^64");
    }
    return Add({kConstant, value});
  }

  absl::StatusOr<int> Variable(absl::string_view word) {
    const std::optional<size_t> found = find_(word);
    if (!found) {
      return Invalid(Quoted(word), " is not an integer argument of the kernel");
    }
    const size_t index = *found;
    std::vector<size_t>& seen = result_.variables_;
    const auto place = std::lower_bound(seen.begin(), seen.end(), index);
    if (place == seen.end() || *place != index) seen.insert(place, index);
    return Add({kVariable, index});
  }

  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  const Infix* TakeInfix(int lowest) {
    for (const Infix& infix : kInfixes) {
      if (infix.precedence >= lowest && Take(infix.token)) return &infix;
    }
    return nullptr;
  }

  absl::Status Expected(absl::string_view what) const {
    return Invalid("expected ", what, " at ",
                   rest_.empty() ? "the end" : Quoted(rest_));
  }

  int Add(Node node) {
    result_.nodes_.push_back(node);
    return static_cast<int>(result_.nodes_.size()) - 1;
  }

  Expression& result_;
  const FindVariable find_;
  absl::string_view rest_;
};

absl::StatusOr<Expression> Expression::Parse(absl::string_view text,
                                             FindVariable find) {
  Expression result;
  result.text_ = std::string(text);
  const absl::Status status =
      text.size() > kMaxLength
          ? Invalid("it is longer than ", kMaxLength, " characters")
          : Parser(result, find).ParseAll();
  if (!status.ok()) return Prefixed(status, "in ", Quoted(text), ": ");
  return result;
}

absl::StatusOr<Expression> Expression::Parse(
    absl::string_view text, std::span<const std::string> names) {
  return Parse(text, [&](absl::string_view name) -> std::optional<size_t> {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) return std::nullopt;
    return found - names.begin();
  });
}

absl::StatusOr<Integer> Expression::Evaluate(
    std::span<const Integer> variables) const {
  const char* fault = nullptr;
  const Integer value =
      Evaluate(static_cast<int>(nodes_.size()) - 1, variables, fault);
  if (fault != nullptr) return Invalid(Quoted(text_), " ", fault);
  return value;
}

Integer Expression::Evaluate(int index, std::span<const Integer> variables,
                             const char*& fault) const {
  using enum Operator;
  const Node& node = nodes_[index];
  const auto operand = [&](int i) { return Evaluate(i, variables, fault); };
  if (node.op == kConstant) return node.value;
  if (node.op == kVariable) return variables[node.value];
  const Integer a = operand(node.a);
  if (node.op == kChoose) return operand(a != 0 ? node.b : node.c);
  if (node.op == kOr) return a != 0 || operand(node.b) != 0;
  if (node.op == kAnd) return a != 0 && operand(node.b) != 0;
  const Integer b = operand(node.b);
  Integer result = 0;
  bool overflow = false;
  switch (node.op) {
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLessOrEqual:
      return a <= b;
    case kGreaterOrEqual:
      return a >= b;
    case kLess:
      return a < b;
    case kGreater:
      return a > b;
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    case kAdd:
      overflow = __builtin_add_overflow(a, b, &result);
      break;
    case kSubtract:
      overflow = __builtin_sub_overflow(a, b, &result);
      break;
    case kMultiply:
      overflow = __builtin_mul_overflow(a, b, &result);
      break;
    default:
      if (b == 0) {
        fault = "divides by zero";
      } else if (b != -1) {
        result = node.op == kDivide ? a / b : a % b;
      } else if (node.op == kDivide) {  // The lowest value over -1 would trap.
        overflow = __builtin_mul_overflow(a, b, &result);
      }
  }
  if (overflow) fault = "overflows";
  return result;
}

}  // namespace polaris::server
