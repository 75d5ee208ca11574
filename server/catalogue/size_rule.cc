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

// The index of the item with this name, or the number of items.
template <typename Item>
size_t IndexOf(const std::vector<Item>& items, const std::string& name) {
  return std::find_if(items.begin(), items.end(),
                      [&](const Item& item) { return item.name == name; }) -
         items.begin();
}

}  // namespace

std::string NameArgument(const xclbin::Kernel& kernel, size_t index) {
  return absl::StrCat("argument ", index, " (", kernel.parameters[index].name,
                      ")");
}

class SizeRule::Builder {
 public:
  explicit Builder(const xclbin::Kernel& kernel) : kernel_(kernel) {
    rule_.kernel_ = &kernel;
    for (const xclbin::Parameter& parameter : kernel.parameters) {
      const bool integer =
          parameter.kind == Kind::kInt || parameter.kind == Kind::kUint;
      names_.push_back(integer ? parameter.name : "");
    }
  }

  absl::StatusOr<SizeRule> Build(const v1::KernelRule& source) && {
    for (const std::string& text : source.require()) {
      ASSIGN_OR_RETURN(Expression condition, Expression::Parse(text, names_));
      rule_.preconditions_.push_back(std::move(condition));
    }
    for (const v1::BufferRule& buffer : source.buffer()) {
      if (const absl::Status status = AddBuffer(buffer); !status.ok()) {
        return Prefixed(status, "buffer ", Quoted(buffer.name()), ": ");
      }
    }
    for (size_t i = 0; i < names_.size(); ++i) {
      if (IsBuffer(i) && !rule_.buffers_.contains(i)) {
        return Invalid(NameArgument(kernel_, i), " has no `buffer` entry");
      }
    }
    return std::move(rule_);
  }

 private:
  bool IsBuffer(size_t index) const {
    return index < names_.size() &&
           kernel_.parameters[index].kind == Kind::kBuffer;
  }

  absl::Status AddBuffer(const v1::BufferRule& source) {
    const size_t index = IndexOf(kernel_.parameters, source.name());
    if (!IsBuffer(index)) return Invalid("the kernel has no such buffer");
    BufferRule buffer;
    ASSIGN_OR_RETURN(buffer.bytes, Expression::Parse(source.bytes(), names_));
    if (!source.may_be_null().empty()) {
      ASSIGN_OR_RETURN(buffer.may_be_null,
                       Expression::Parse(source.may_be_null(), names_));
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
  // Blank for a parameter that an expression cannot use.
  std::vector<std::string> names_;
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
    const size_t index = IndexOf(xclbin.kernels, entry.name());
    if (index == xclbin.kernels.size()) {
      return Invalid(where, " is not in the xclbin");
    }
    absl::StatusOr<SizeRule> rule = Builder(xclbin.kernels[index]).Build(entry);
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
