// How the C API checks what it is given, and how failures leave it. Inside,
// they are polaris::Error.
#ifndef CLIENT_BOUNDARY_ERRORS_H_
#define CLIENT_BOUNDARY_ERRORS_H_

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "polaris/c_api.h"
#include "polaris/types.h"

namespace polaris::c_api {

// Runs `work`, and returns what it throws.
polaris_error_t* Catch(absl::FunctionRef<void()> work);

// Throws a failure as a polaris::Error.
void ThrowIfFailed(const absl::Status& status);

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfFailed(result.status());
  return *std::move(result);
}

// Throws kInvalidArgument.
[[noreturn]] void RefuseNull(const char* what);

template <typename T>
T& NotNull(T* pointer, const char* what) {
  if (pointer == nullptr) RefuseNull(what);
  return *pointer;
}

// As Catch(), and sets `*out` to what `make` returns, or else to zero.
template <typename T, typename Make>
polaris_error_t* Create(T* out, Make make) {
  return Catch([&] {
    NotNull(out, "the place for the result") = T();
    *out = make();
  });
}

template <typename T>
std::span<T> Items(T* items, size_t count, const char* what) {
  if (count > 0 && items == nullptr) RefuseNull(what);
  return {items, count};
}

std::vector<std::string> Texts(const char* const* texts, size_t count,
                               const char* what);

// Refuses a `struct_size` that was not set.
void CheckStructSize(size_t size, const char* what);
// Refuses fields that a later release has added, unless they are zero.
void CheckUnknownFields(std::span<const char> bytes, const char* what);

// A struct that can grow, from a caller that may know more or fewer of its
// fields. Those that it lacks are zero, as are all for null.
template <typename Struct>
Struct ReadStruct(const Struct* given, const char* what) {
  Struct known{};
  if (given == nullptr) return known;
  CheckStructSize(given->struct_size, what);
  const std::span bytes(reinterpret_cast<const char*>(given),
                        given->struct_size);
  const size_t common = std::min(bytes.size(), sizeof known);
  CheckUnknownFields(bytes.subspan(common), what);
  std::memcpy(&known, bytes.data(), common);
  return known;
}

}  // namespace polaris::c_api

#endif  // CLIENT_BOUNDARY_ERRORS_H_
