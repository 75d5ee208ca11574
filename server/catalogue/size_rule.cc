#include "server/catalogue/size_rule.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "polaris/v1/size_rules.pb.h"
#include "proto/text_format.h"

namespace polaris::server {
namespace {

using Kind = xclbin::Parameter::Kind;

constexpr uint32_t kFormatVersion = 1;
// Buffers begin at multiples of this, so no more can be promised.
constexpr uint32_t kMaxAlignment = 64;

absl::StatusOr<ArgumentType> StatedType(v1::ScalarRule::Type type) {
  constexpr struct {
    const char* name;
    v1::ScalarRule::Type type;
    Kind kind;
    uint32_t size;
  } kTypes[] = {
      {"int8_t", v1::ScalarRule::INT8, Kind::kInt, 1},
      {"int16_t", v1::ScalarRule::INT16, Kind::kInt, 2},
      {"int", v1::ScalarRule::INT32, Kind::kInt, 4},
      {"int64_t", v1::ScalarRule::INT64, Kind::kInt, 8},
      {"uint8_t", v1::ScalarRule::UINT8, Kind::kUint, 1},
      {"uint16_t", v1::ScalarRule::UINT16, Kind::kUint, 2},
      {"uint32_t", v1::ScalarRule::UINT32, Kind::kUint, 4},
      {"uint64_t", v1::ScalarRule::UINT64, Kind::kUint, 8},
      {"float", v1::ScalarRule::FLOAT, Kind::kFloat, 4},
      {"double", v1::ScalarRule::DOUBLE, Kind::kFloat, 8},
  };
  for (const auto& each : kTypes) {
    if (each.type != type) continue;
    return ArgumentType{each.name, each.kind, each.size,
                        ArgumentType::Source::kRule};
  }
  return Invalid("it needs a `type`, such as INT32, UINT64 or FLOAT");
}

}  // namespace

std::string NameArgument(const xclbin::Kernel& kernel, size_t index) {
  return absl::StrCat("argument ", index, " (", kernel.parameters[index].name,
                      ")");
}

class SizeRule::Builder {
 public:
  Builder(const xclbin::Metadata& xclbin, const xclbin::Kernel& kernel)
      : kernel_(kernel), packed_(xclbin.packed_version > 0) {
    rule_.kernel_ = &kernel;
    rule_.signature_ = SignatureInXclbin(xclbin, kernel);
  }

  absl::StatusOr<SizeRule> Build(const v1::KernelRule& source) && {
    // These come first, since they decide which arguments are integers.
    for (const v1::ScalarRule& scalar : source.scalar()) {
      if (const absl::Status status = AddScalar(scalar); !status.ok()) {
        return Prefixed(status, "scalar ", Quoted(scalar.name()), ": ");
      }
    }
    for (const std::string& text : source.require()) {
      ASSIGN_OR_RETURN(Expression condition, Parse(text));
      rule_.preconditions_.push_back(std::move(condition));
    }
    for (const v1::BufferRule& buffer : source.buffer()) {
      if (const absl::Status status = AddBuffer(buffer); !status.ok()) {
        return Prefixed(status, "buffer ", Quoted(buffer.name()), ": ");
      }
    }
    const bool only_scalars = !source.scalar().empty() &&
                              source.require().empty() &&
                              source.buffer().empty();
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      if (!IsBuffer(i) || rule_.buffers_.contains(i)) continue;
      if (!only_scalars) {
        return Invalid(NameArgument(kernel_, i), " has no `buffer` entry");
      }
      rule_.only_states_types_ = true;
    }
    return std::move(rule_);
  }

 private:
  bool IsBuffer(size_t index) const {
    return index < kernel_.parameters.size() &&
           kernel_.parameters[index].kind == Kind::kBuffer;
  }

  absl::StatusOr<Expression> Parse(const std::string& text) {
    const Signature& types = rule_.signature_;
    return Expression::Parse(
        text, [&](absl::string_view name) -> std::optional<size_t> {
          const size_t index = FindParameter(kernel_, name);
          if (index == types.size() || !types[index].is_integer()) {
            return std::nullopt;
          }
          if (types[index].is_ambiguous()) rule_.ambiguous_.insert(index);
          return index;
        });
  }

  absl::Status AddScalar(const v1::ScalarRule& source) {
    const size_t index = FindParameter(kernel_, source.name());
    if (index == kernel_.parameters.size() || IsBuffer(index)) {
      return Invalid("the kernel has no such scalar");
    }
    ArgumentType& type = rule_.signature_[index];
    if (type.source == ArgumentType::Source::kRule) {
      return Invalid("it is listed twice");
    }
    ASSIGN_OR_RETURN(ArgumentType stated, StatedType(source.type()));
    // A char or a short has a register of 4 bytes, like an `unsigned int`.
    const bool widened = type.is_ambiguous() && type.size == sizeof(uint32_t) &&
                         stated.size < type.size;
    if (stated.size != type.size && !widened) {
      return Invalid(stated.name, " has ", stated.size,
                     " bytes, but the xclbin gives the argument ", type.size);
    }
    if (packed_ && type.kind != Kind::kRaw && type.kind != stated.kind) {
      return Invalid("the kernel's source declares it as ", type.name, ", not ",
                     stated.name);
    }
    type = std::move(stated);
    return absl::OkStatus();
  }

  absl::Status AddBuffer(const v1::BufferRule& source) {
    const size_t index = FindParameter(kernel_, source.name());
    if (!IsBuffer(index)) return Invalid("the kernel has no such buffer");
    BufferRule buffer;
    ASSIGN_OR_RETURN(buffer.bytes, Parse(source.bytes()));
    if (!source.may_be_null().empty()) {
      ASSIGN_OR_RETURN(buffer.may_be_null, Parse(source.may_be_null()));
    }
    buffer.alignment = std::max(source.alignment(), 1U);
    if (!std::has_single_bit(buffer.alignment) ||
        buffer.alignment > kMaxAlignment) {
      return Invalid("alignment ", buffer.alignment,
                     " is not a power of two up to ", kMaxAlignment);
    }
    buffer.read_only = source.direction() == v1::BufferRule::IN;
    if (!rule_.buffers_.emplace(index, std::move(buffer)).second) {
      return Invalid("it is listed twice");
    }
    return absl::OkStatus();
  }

  const xclbin::Kernel& kernel_;
  const bool packed_;
  SizeRule rule_;
};

absl::StatusOr<std::map<std::string, SizeRule>> SizeRule::ParseAll(
    absl::string_view text, const xclbin::Metadata& xclbin, bool* stateful) {
  v1::SizeRules source;
  RETURN_IF_ERROR(ParseTextFormat(text, source));
  if (source.version() != kFormatVersion) {
    return Invalid("it must say `version: ", kFormatVersion, "`, not ",
                   source.version());
  }
  if (stateful != nullptr) *stateful = source.stateful();
  std::map<std::string, SizeRule> rules;
  for (const v1::KernelRule& entry : source.kernel()) {
    const std::string where = absl::StrCat("kernel ", Quoted(entry.name()));
    const auto kernel =
        std::ranges::find(xclbin.kernels, entry.name(), &xclbin::Kernel::name);
    if (kernel == xclbin.kernels.end()) {
      return Invalid(where, " is not in the xclbin");
    }
    absl::StatusOr<SizeRule> rule = Builder(xclbin, *kernel).Build(entry);
    if (!rule.ok()) return Prefixed(rule.status(), where, ": ");
    if (!rules.emplace(entry.name(), *std::move(rule)).second) {
      return Invalid(where, " is listed twice");
    }
  }
  return rules;
}

absl::StatusOr<uint64_t> SizeRule::Check(
    std::span<const Integer> integers,
    std::span<const Pointer> pointers) const {
  RETURN_IF_ERROR(CheckSignsAreKnown(integers));
  for (const Expression& condition : preconditions_) {
    const absl::StatusOr<Integer> holds = Evaluate(condition, integers);
    if (!holds.ok()) return Prefixed(holds.status(), "its precondition ");
    if (*holds == 0) {
      return Invalid("needs ", condition.text(), ", which is false",
                     ForValues(condition, integers));
    }
  }
  uint64_t total = 0;
  for (const auto& [index, rule] : buffers_) {
    const absl::StatusOr<uint64_t> bytes =
        CheckBuffer(rule, integers, pointers[index]);
    if (!bytes.ok()) {
      return Prefixed(bytes.status(), NameArgument(*kernel_, index), " ");
    }
    total += *bytes;
  }
  return total;
}

// With its top bit set, an `int` and an `unsigned int` are different numbers,
// so the rule could approve one while the kernel used the other.
absl::Status SizeRule::CheckSignsAreKnown(
    std::span<const Integer> integers) const {
  for (const size_t index : ambiguous_) {
    const ArgumentType& type = signature_[index];
    const Integer range = Integer{1} << (8 * type.size);
    if (integers[index] < range / 2) continue;
    return Invalid(NameArgument(*kernel_, index), " is ",
                   IntegerToString(integers[index] - range), " if signed and ",
                   IntegerToString(integers[index]),
                   " if not, and Vitis writes ", type.name,
                   " for both; state its type in the kernel's size rule");
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> SizeRule::CheckBuffer(
    const BufferRule& rule, std::span<const Integer> integers,
    const Pointer& pointer) const {
  if (pointer.null) {
    if (!rule.may_be_null) return Invalid("must be a buffer, not null");
    ASSIGN_OR_RETURN(const Integer allowed,
                     Evaluate(*rule.may_be_null, integers));
    if (allowed != 0) return 0;
    return Invalid("must be a buffer, not null,",
                   ForValues(*rule.may_be_null, integers));
  }
  if (pointer.offset % rule.alignment != 0) {
    return Invalid("must be aligned to ", rule.alignment,
                   " bytes, but is at offset ", pointer.offset);
  }
  const absl::StatusOr<Integer> bytes = Evaluate(rule.bytes, integers);
  if (!bytes.ok()) return Prefixed(bytes.status(), "has no size: ");
  if (*bytes < 0) {
    return Invalid("has a negative size", ForValues(rule.bytes, integers));
  }
  if (*bytes > pointer.available) {
    return Invalid("needs ", IntegerToString(*bytes), " bytes",
                   ForValues(rule.bytes, integers), ", but only ",
                   pointer.available, " remain in its buffer");
  }
  return static_cast<uint64_t>(*bytes);
}

absl::StatusOr<Integer> SizeRule::Evaluate(
    const Expression& expression, std::span<const Integer> integers) const {
  absl::StatusOr<Integer> value = expression.Evaluate(integers);
  if (value.ok()) return value;
  return Invalid(value.status().message(), ForValues(expression, integers));
}

std::string SizeRule::ForValues(const Expression& expression,
                                std::span<const Integer> integers) const {
  std::string text;
  for (const size_t index : expression.variables()) {
    absl::StrAppend(&text, text.empty() ? " for " : ", ",
                    kernel_->parameters[index].name, "=",
                    IntegerToString(integers[index]));
  }
  return text;
}

bool SizeRule::MayTouchNull(std::span<const Integer> integers,
                            std::span<const Pointer> pointers) const {
  return std::ranges::any_of(buffers_, [&](const auto& each) {
    const auto& [index, rule] = each;
    return pointers[index].null &&
           rule.bytes.Evaluate(integers).value_or(1) != 0;
  });
}

bool SizeRule::IsReadOnly(size_t parameter) const {
  const auto found = buffers_.find(parameter);
  return found != buffers_.end() && found->second.read_only;
}

}  // namespace polaris::server
