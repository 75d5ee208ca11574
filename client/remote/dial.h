#ifndef CLIENT_REMOTE_DIAL_H_
#define CLIENT_REMOTE_DIAL_H_

#include <memory>

#include "client/remote/connection.h"

namespace polaris::internal {

// Opens a session with the first daemon that answers, of those that the options
// or the environment name.
absl::StatusOr<std::shared_ptr<Connection>> Dial(const ClientOptions& options);

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_DIAL_H_
