#ifndef CLIENT_REMOTE_SETTINGS_H_
#define CLIENT_REMOTE_SETTINGS_H_

#include <string>

#include "absl/time/time.h"

namespace polaris::internal {

// What the options and the environment ask of a session.
struct Settings {
  // 0 asks for the daemon's default.
  absl::Duration lease;
  // For launches that name none.
  std::string xclbin;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_SETTINGS_H_
