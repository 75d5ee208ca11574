#include "server/catalogue/signature.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace polaris::server {
namespace {

// Vitis is known to write `unsigned int` for an `int`. Its spelling of other
// widths is not known, so all of C's unsigned types are doubted, and so is a
// value with the `void*` that Vitis gives to every pointer.
bool HasAmbiguousSpelling(const xclbin::Parameter& parameter) {
  if (parameter.kind == xclbin::Parameter::Kind::kUint) {
    return absl::StrContains(parameter.type, "unsigned");
  }
  return parameter.kind == xclbin::Parameter::Kind::kRaw && !parameter.local &&
         parameter.size == sizeof(uint64_t) && parameter.type == "void*";
}

}  // namespace

Signature SignatureInXclbin(const xclbin::Metadata& xclbin,
                            const xclbin::Kernel& kernel) {
  Signature signature;
  signature.reserve(kernel.parameters.size());
  for (const xclbin::Parameter& parameter : kernel.parameters) {
    ArgumentType& type = signature.emplace_back(
        ArgumentType{parameter.type, parameter.kind, parameter.size});
    // A packed file has its types from the compiler.
    if (xclbin.packed_version == 0 && HasAmbiguousSpelling(parameter)) {
      type.kind = xclbin::Parameter::Kind::kUint;
      type.source = ArgumentType::Source::kAmbiguous;
    }
  }
  return signature;
}

size_t FindParameter(const xclbin::Kernel& kernel, absl::string_view name) {
  constexpr absl::string_view kSuffix = "_r";
  const std::string renamed = absl::StrCat(name, kSuffix);
  for (const absl::string_view wanted :
       {name, absl::string_view(renamed), absl::StripSuffix(name, kSuffix)}) {
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      if (kernel.parameters[i].name == wanted) return i;
    }
  }
  return kernel.parameters.size();
}

}  // namespace polaris::server
