#include "server/command/scalar.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace polaris::server {
namespace {

using Kind = xclbin::Parameter::Kind;

static_assert(std::endian::native == std::endian::little);

template <typename T>
std::string BytesOf(T value, size_t size = sizeof(T)) {
  return {reinterpret_cast<const char*>(&value), size};
}

absl::Status Misfit(const xclbin::Parameter& parameter,
                    absl::string_view value) {
  return Invalid("has type ", parameter.type, ", which cannot hold ", value);
}

// How many values an integer parameter has.
Integer RangeOf(const xclbin::Parameter& parameter) {
  return Integer{1} << (8 * parameter.size);
}

absl::StatusOr<std::string> FromInteger(Integer value,
                                        const xclbin::Parameter& parameter) {
  if (parameter.kind != Kind::kFloat) {
    const Integer lowest =
        parameter.kind == Kind::kInt ? -RangeOf(parameter) / 2 : 0;
    if (value >= lowest && value < lowest + RangeOf(parameter)) {
      return BytesOf(value, parameter.size);
    }
  } else if (parameter.size == sizeof(float)) {
    const auto converted = static_cast<float>(value);
    if (static_cast<Integer>(converted) == value) return BytesOf(converted);
  } else {
    const auto converted = static_cast<double>(value);
    if (static_cast<Integer>(converted) == value) return BytesOf(converted);
  }
  return Misfit(parameter, IntegerToString(value));
}

absl::StatusOr<std::string> FromFloat(double value,
                                      const xclbin::Parameter& parameter) {
  if (parameter.kind != Kind::kFloat) {
    if (std::abs(value) <= 0x1p64 && std::trunc(value) == value) {
      return FromInteger(static_cast<Integer>(value), parameter);
    }
  } else if (parameter.size == sizeof(double)) {
    return BytesOf(value);
  } else if (const auto rounded = static_cast<float>(value);
             std::isinf(rounded) == std::isinf(value)) {
    return BytesOf(rounded);
  }
  return Misfit(parameter, absl::StrFormat("%.15g", value));
}

}  // namespace

absl::StatusOr<std::string> EncodeScalar(const v1::Argument& argument,
                                         const xclbin::Parameter& parameter) {
  if (argument.has_raw()) {
    if (argument.raw().size() == parameter.size) return argument.raw();
    return Invalid("has type ", parameter.type, " of ", parameter.size,
                   " bytes, but ", argument.raw().size(), " were given");
  }
  if (argument.has_buffer() || argument.has_null()) {
    return Misfit(parameter, argument.has_null() ? "null" : "a buffer");
  }
  if (parameter.kind == Kind::kRaw) {
    return Invalid("has type ", parameter.type, ", so it takes ",
                   parameter.size, " raw bytes, not a number");
  }
  if (argument.has_float_value()) {
    return FromFloat(argument.float_value(), parameter);
  }
  return FromInteger(argument.has_int_value() ? Integer{argument.int_value()}
                                              : Integer{argument.uint_value()},
                     parameter);
}

Integer DecodeInteger(const std::string& bytes,
                      const xclbin::Parameter& parameter) {
  if (parameter.kind != Kind::kInt && parameter.kind != Kind::kUint) return 0;
  Integer value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  const bool negative =
      parameter.kind == Kind::kInt && value >= RangeOf(parameter) / 2;
  return negative ? value - RangeOf(parameter) : value;
}

}  // namespace polaris::server
