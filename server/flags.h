#ifndef SERVER_FLAGS_H_
#define SERVER_FLAGS_H_

#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "base/status.h"

namespace polaris::server {

// A flag's value as `parse` reads it. A failure names the flag.
template <typename Parse>
auto ParseFlag(const absl::Flag<std::string>& flag, Parse parse) {
  auto value = parse(absl::GetFlag(flag));
  if (value.ok()) return value;
  return decltype(value)(Prefixed(
      value.status(), "--", absl::GetFlagReflectionHandle(flag).Name(), ": "));
}

}  // namespace polaris::server

#endif  // SERVER_FLAGS_H_
