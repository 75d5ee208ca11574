#ifndef SERVER_CATALOGUE_SIZE_RULE_H_
#define SERVER_CATALOGUE_SIZE_RULE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/catalogue/expression.h"
#include "server/catalogue/signature.h"
#include "xclbin/metadata.h"

namespace polaris::server {

// Such as "argument 2 (c)", for messages.
std::string NameArgument(const xclbin::Kernel& kernel, size_t index);

// Bounds the bytes that a kernel touches in each buffer, by its integer
// arguments. The kernel's metadata must outlive it. Immutable.
class SizeRule {
 public:
  // What a rule needs to know about a buffer argument.
  struct Pointer {
    bool null = true;
    uint64_t offset = 0;
    // From the offset to the end of the buffer.
    uint64_t available = 0;
  };

  // Reads a SizeRules message in text format. The result is keyed by kernel
  // name. A rule must name a kernel of `xclbin`, and either cover all its
  // buffers or only state types. `stateful`, if given, gets the field of that
  // name.
  static absl::StatusOr<std::map<std::string, SizeRule>> ParseAll(
      absl::string_view text, const xclbin::Metadata& xclbin,
      bool* stateful = nullptr);

  // Both spans have an entry for each parameter; only those of integers and of
  // buffers are read. Returns the bytes that the launch may touch.
  absl::StatusOr<uint64_t> Check(std::span<const Integer> integers,
                                 std::span<const Pointer> pointers) const;

  // Whether the rule allows the launch to touch memory through a null pointer,
  // which Check() cannot hold to any buffer.
  bool MayTouchNull(std::span<const Integer> integers,
                    std::span<const Pointer> pointers) const;

  bool IsReadOnly(size_t parameter) const;

  // The types that the rule states, and the xclbin's for the other arguments.
  const Signature& signature() const { return signature_; }
  // If so, the rule bounds no buffer, and only signature() is of use.
  bool only_states_types() const { return only_states_types_; }

 private:
  class Builder;
  struct BufferRule {
    Expression bytes;
    std::optional<Expression> may_be_null;
    uint32_t alignment = 1;
    bool read_only = false;
  };

  absl::Status CheckSignsAreKnown(std::span<const Integer> integers) const;
  absl::StatusOr<uint64_t> CheckBuffer(const BufferRule& rule,
                                       std::span<const Integer> integers,
                                       const Pointer& pointer) const;
  absl::StatusOr<Integer> Evaluate(const Expression& expression,
                                   std::span<const Integer> integers) const;
  // Such as " for m=3, n=4".
  std::string ForValues(const Expression& expression,
                        std::span<const Integer> integers) const;

  const xclbin::Kernel* kernel_ = nullptr;
  Signature signature_;
  bool only_states_types_ = false;
  // The parameters of ambiguous type that an expression mentions.
  std::set<size_t> ambiguous_;
  std::vector<Expression> preconditions_;
  // By parameter index.
  std::map<size_t, BufferRule> buffers_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_SIZE_RULE_H_
