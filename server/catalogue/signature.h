// The types that apply to a kernel's arguments. An xclbin alone does not settle
// them, since Vitis writes `unsigned int` for an `int`.
#ifndef SERVER_CATALOGUE_SIGNATURE_H_
#define SERVER_CATALOGUE_SIGNATURE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "xclbin/metadata.h"

namespace polaris::server {

struct ArgumentType {
  enum class Source {
    // The xclbin, with no reason for doubt.
    kXclbin,
    // The xclbin, in a spelling that Vitis also gives to other types. The kind
    // is kUint, but the kernel may read the bytes as any number of their size.
    kAmbiguous,
    // The kernel's size rule.
    kRule,
  };

  bool is_integer() const {
    return kind == xclbin::Parameter::Kind::kInt ||
           kind == xclbin::Parameter::Kind::kUint;
  }
  bool is_ambiguous() const { return source == Source::kAmbiguous; }

  // Such as "int32_t", for people.
  std::string name;
  xclbin::Parameter::Kind kind = xclbin::Parameter::Kind::kRaw;
  // The bytes that the kernel reads. For an integer, the parameter may be
  // wider.
  uint32_t size = 0;
  Source source = Source::kXclbin;
};

// A type for each parameter of a kernel.
using Signature = std::vector<ArgumentType>;

// The types of one of the xclbin's kernels, if no rule states any.
Signature SignatureInXclbin(const xclbin::Metadata& xclbin,
                            const xclbin::Kernel& kernel);

// The index of the parameter that a rule means by `name`, or the number of
// parameters. Some versions of Vitis add "_r" to a reserved word, so if no
// parameter has the name, it means one that differs only by that suffix.
size_t FindParameter(const xclbin::Kernel& kernel, absl::string_view name);

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_SIGNATURE_H_
