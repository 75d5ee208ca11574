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

absl::Status Misfit(const ArgumentType& type, absl::string_view value) {
  return Invalid("has type ", type.name, ", which cannot hold ", value);
}

// How many values an integer parameter has.
Integer RangeOf(const ArgumentType& type) {
  return Integer{1} << (8 * type.size);
}

absl::StatusOr<std::string> FromInteger(Integer value,
                                        const ArgumentType& type) {
  if (type.kind != Kind::kFloat) {
    // An ambiguous type takes the values of both the signed and unsigned types.
    const bool is_signed = type.kind == Kind::kInt;
    const Integer lowest =
        is_signed || type.is_ambiguous() ? -RangeOf(type) / 2 : 0;
    if (value >= lowest && value < RangeOf(type) / (is_signed ? 2 : 1)) {
      return BytesOf(value, type.size);
    }
  } else if (type.size == sizeof(float)) {
    const auto converted = static_cast<float>(value);
    if (static_cast<Integer>(converted) == value) return BytesOf(converted);
  } else {
    const auto converted = static_cast<double>(value);
    if (static_cast<Integer>(converted) == value) return BytesOf(converted);
  }
  return Misfit(type, IntegerToString(value));
}

absl::StatusOr<std::string> FromFloat(double value, const ArgumentType& type) {
  // Only 0 has the same bytes as an integer and as a float.
  if (type.is_ambiguous() && std::bit_cast<uint64_t>(value) != 0) {
    return Invalid("is given the floating-point number ",
                   absl::StrFormat("%.15g", value), ", but the xclbin's ",
                   type.name,
                   " does not show whether the kernel takes an integer or a "
                   "float; state its type in the kernel's size rule, or pass "
                   "an integer or raw bytes");
  }
  if (type.kind != Kind::kFloat) {
    if (std::abs(value) <= 0x1p64 && std::trunc(value) == value) {
      return FromInteger(static_cast<Integer>(value), type);
    }
  } else if (type.size == sizeof(double)) {
    return BytesOf(value);
  } else if (const auto rounded = static_cast<float>(value);
             std::isinf(rounded) == std::isinf(value)) {
    return BytesOf(rounded);
  }
  return Misfit(type, absl::StrFormat("%.15g", value));
}

absl::StatusOr<std::string> FromNumber(const v1::Argument& argument,
                                       const ArgumentType& type) {
  if (argument.has_float_value()) {
    return FromFloat(argument.float_value(), type);
  }
  return FromInteger(argument.has_int_value() ? Integer{argument.int_value()}
                                              : Integer{argument.uint_value()},
                     type);
}

}  // namespace

absl::StatusOr<std::string> EncodeScalar(const v1::Argument& argument,
                                         const ArgumentType& type,
                                         uint32_t size) {
  std::string bytes;
  if (argument.has_raw()) {
    if (argument.raw().size() != size) {
      return Invalid("has type ", type.name,
                     type.size == size ? " of " : " in a register of ", size,
                     " bytes, but ", argument.raw().size(), " were given");
    }
    bytes = argument.raw();
  } else if (argument.has_buffer() || argument.has_null()) {
    return Misfit(type, argument.has_null() ? "null" : "a buffer");
  } else if (type.kind == Kind::kRaw) {
    return Invalid("has type ", type.name, ", so it takes ", size,
                   " raw bytes, not a number");
  } else {
    ASSIGN_OR_RETURN(bytes, FromNumber(argument, type));
  }
  if (type.size == size) return bytes;
  // The whole register then holds the number that the size rule sees.
  return BytesOf(DecodeInteger(bytes, type), size);
}

Integer DecodeInteger(const std::string& bytes, const ArgumentType& type) {
  if (!type.is_integer()) return 0;
  Integer value = 0;
  std::memcpy(&value, bytes.data(), type.size);
  const bool negative = type.kind == Kind::kInt && value >= RangeOf(type) / 2;
  return negative ? value - RangeOf(type) : value;
}

}  // namespace polaris::server
