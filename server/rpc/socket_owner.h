#ifndef SERVER_RPC_SOCKET_OWNER_H_
#define SERVER_RPC_SOCKET_OWNER_H_

#include <sys/types.h>

#include <optional>

namespace polaris::server {

// The Unix user who made the far end of a connection, as Linux tells it. None
// if that end is on another machine or in another network namespace, or if it
// is TCP and its program has closed it.
std::optional<uid_t> UserAtFarEnd(int connection);

}  // namespace polaris::server

#endif  // SERVER_RPC_SOCKET_OWNER_H_
