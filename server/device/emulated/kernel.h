// A C++ function as a kernel of the emulated device.
#ifndef SERVER_DEVICE_EMULATED_KERNEL_H_
#define SERVER_DEVICE_EMULATED_KERNEL_H_

#include <array>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "xclbin/metadata.h"

namespace polaris::server::emulated {

struct Kernel {
  std::string name;
  std::vector<xclbin::Parameter> parameters;
  // Takes the address of each argument's value.
  std::function<void(std::span<const void* const>)> entry;
  // The kernel's time is bounded by the bytes that its size rule allows, so a
  // brief launch may run on the caller's thread.
  bool predictable = false;
  std::vector<xclbin::Stream> streams;
};

namespace internal {

template <typename T>
std::string TypeName() {
  if constexpr (std::is_pointer_v<T>) {
    return TypeName<std::remove_pointer_t<T>>() + "*";
  } else if constexpr (std::is_const_v<T>) {
    return "const " + TypeName<std::remove_const_t<T>>();
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == sizeof(float) ? "float" : "double";
  } else if constexpr (std::is_same_v<T, int>) {
    return "int";
  } else if constexpr (std::is_integral_v<T>) {
    return absl::StrCat(std::is_signed_v<T> ? "int" : "uint", 8 * sizeof(T),
                        "_t");
  } else {
    return "struct";
  }
}

template <typename T>
xclbin::Parameter Describe(const char* name) {
  using Kind = xclbin::Parameter::Kind;
  if constexpr (std::is_pointer_v<T>) {
    return {name, Kind::kBuffer, 0, TypeName<T>()};
  } else {
    const Kind kind = std::is_floating_point_v<T> ? Kind::kFloat
                      : std::is_signed_v<T>       ? Kind::kInt
                      : std::is_unsigned_v<T>     ? Kind::kUint
                                                  : Kind::kRaw;
    return {name, kind, sizeof(T), TypeName<T>()};
  }
}

template <typename T>
T Load(const void* address) {
  T value;
  std::memcpy(&value, address,
              sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

template <typename... Types, size_t... kIndex>
Kernel MakeKernel(std::string name, std::function<void(Types...)> function,
                  const std::array<const char*, sizeof...(Types)>& names,
                  std::index_sequence<kIndex...>) {
  Kernel kernel;
  kernel.name = std::move(name);
  kernel.parameters = {Describe<Types>(names[kIndex])...};
  kernel.entry =
      [function = std::move(function)](std::span<const void* const> values) {
        function(Load<Types>(values[kIndex])...);
      };
  return kernel;
}

}  // namespace internal

// Takes the kinds and sizes of the parameters from the function's type.
template <typename Function, typename... Names>
Kernel MakeKernel(std::string name, Function function,
                  Names... parameter_names) {
  return internal::MakeKernel(
      std::move(name), std::function(std::move(function)), {parameter_names...},
      std::index_sequence_for<Names...>());
}

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_KERNEL_H_
