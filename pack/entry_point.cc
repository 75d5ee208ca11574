#include "pack/entry_point.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "xclbin/packed.h"

namespace polaris::pack {
namespace {

// Every name has a prefix, to keep it apart from the user's.
constexpr char kAdapters[] = R"(
template <class polaris_T> struct polaris_buffer {
  static polaris_T polaris_get(void* polaris_p) { return (polaris_T)polaris_p; }
};
template <class polaris_T> struct polaris_buffer<polaris_T&> {
  static polaris_T& polaris_get(void* polaris_p) { return *(polaris_T*)polaris_p; }
};
// hls::burst_maxi
template <template <class> class polaris_Port, class polaris_T>
struct polaris_buffer<polaris_Port<polaris_T>> {
  static polaris_Port<polaris_T> polaris_get(void* polaris_p) {
    return polaris_Port<polaris_T>((polaris_T*)polaris_p);
  }
};

// Hardware ignores the bits above a value's width; its C++ model does not.
template <class polaris_T>
static void polaris_trim(polaris_T*, long) {}
template <class polaris_T>
static auto polaris_trim(polaris_T* polaris_p, int) -> decltype(polaris_p->V.clearUnusedBits()) {
  polaris_p->V.clearUnusedBits();
}
static void polaris_trim(bool* polaris_p, int) { *(unsigned char*)polaris_p &= 1; }

template <class polaris_T> struct polaris_value {
  static polaris_T& polaris_get(void* polaris_p) {
    polaris_trim((polaris_T*)polaris_p, 0);
    return *(polaris_T*)polaris_p;
  }
};
template <class polaris_T> struct polaris_value<const polaris_T> : polaris_value<polaris_T> {};
template <class polaris_T> struct polaris_value<polaris_T&> : polaris_value<polaris_T> {};
template <class polaris_T> struct polaris_value<polaris_T&&> {
  static polaris_T&& polaris_get(void* polaris_p) {
    return (polaris_T&&)polaris_value<polaris_T>::polaris_get(polaris_p);
  }
};
)";

constexpr char kEntryHead[] =
    "__attribute__((__visibility__(\"default\"))) void $0$1(void* const* "
    "polaris_a)";

// Whether the entry point is given the argument's pointer, and not a value.
bool IsPointedTo(const xclbin::Kernel& kernel, uint32_t id) {
  for (const xclbin::Parameter& parameter : kernel.parameters) {
    if (parameter.id == id)
      return parameter.kind == xclbin::Parameter::Kind::kBuffer;
  }
  return true;
}

}  // namespace

std::string EntryInC(const Function& function, const xclbin::Kernel& kernel) {
  std::vector<std::string> arguments(kernel.parameters.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!IsPointedTo(kernel, i)) {
      arguments[i] = absl::StrCat("*(", function.parameters[i].c_type, "*)");
    }
    absl::StrAppend(&arguments[i], "polaris_a[", i, "]");
  }
  return absl::StrCat(
      absl::Substitute(kEntryHead, xclbin::kEntryPrefix, kernel.name), " { ",
      kernel.name, "(", absl::StrJoin(arguments, ", "), "); }\n");
}

std::string ProbeOfTypes(const Function& function) {
  return absl::Substitute(
      R"(
template <class polaris_T> struct polaris_probe_$0 { polaris_T* polaris_p; };
template <class polaris_T> struct polaris_probe_$0<polaris_T&> { polaris_T polaris_t; };
template <class... polaris_T> struct polaris_probes_$0 {};
template <class polaris_T, class... polaris_Rest>
struct polaris_probes_$0<polaris_T, polaris_Rest...> {
  polaris_probe_$0<polaris_T> polaris_first;
  polaris_probes_$0<polaris_Rest...> polaris_rest;
};
template <class... polaris_T>
polaris_probes_$0<polaris_T...> polaris_types_$0(void (*)(polaris_T...));
int polaris_size_$0(decltype(polaris_types_$0($1))* polaris_p) { return sizeof *polaris_p; }
)",
      function.name, function.full_name);
}

std::string CppAdapters() { return kAdapters; }

// The compiler deduces the types, which also tells the kernel from a library's
// function of the same name. A template of that name would stop it, so then
// they are spelled out, which the debug information does not allow for every
// type.
std::string EntryInCpp(const Function& function, const xclbin::Kernel& kernel,
                       bool overloaded) {
  const std::string cast = absl::StrCat(
      "(void (*)(",
      absl::StrJoin(function.parameters, ", ",
                    [](std::string* out, const Function::Parameter& each) {
                      out->append(each.cpp_type);
                    }),
      "))");
  std::string declared;
  std::vector<std::string> types(function.parameters.size());
  std::vector<std::string> arguments(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    types[i] = absl::StrCat("polaris_", i);
    absl::StrAppend(&declared, ", class ", types[i]);
    arguments[i] = absl::Substitute(
        "polaris_$0<$1>::polaris_get(polaris_a[$2])",
        IsPointedTo(kernel, i) ? "buffer" : "value", types[i], i);
  }
  return absl::Substitute(
      R"(
template <class = void$0>
static void polaris_call_$1(void (*polaris_f)($2), void* const* polaris_a) { polaris_f($3); }
extern "C" $4 { polaris_call_$1($5, polaris_a); }
)",
      declared, kernel.name, absl::StrJoin(types, ", "),
      absl::StrJoin(arguments, ", "),
      absl::Substitute(kEntryHead, xclbin::kEntryPrefix, kernel.name),
      (overloaded ? cast : "") + function.full_name);
}

}  // namespace polaris::pack
