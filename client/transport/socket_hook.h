// Gets hold of the socket that gRPC makes for a channel. gRPC takes a
// ready-made socket only for plaintext, but shows its own to a "socket
// mutator".
#ifndef CLIENT_TRANSPORT_SOCKET_HOOK_H_
#define CLIENT_TRANSPORT_SOCKET_HOOK_H_

#include <grpc/support/sync.h>

#include <functional>
#include <utility>

#include "proto/grpc_version.h"

// ChannelArguments::SetSocketMutator() is public, but gRPC installs no
// definition of what it takes. This has the layout that gRPC expects.
struct grpc_socket_mutator {
  using Self = grpc_socket_mutator*;
  struct Functions {
    bool (*on_socket)(int, Self);
    int (*order)(Self, Self);
    void (*release)(Self);
    // If null, gRPC calls the first.
    void (*on_socket_with_purpose)();
  };

  const Functions* functions;
  gpr_refcount references;
};

namespace polaris::internal {

// For SetSocketMutator(), which takes it over. `hook` gets each new socket
// before it connects, on any thread, and returns whether it may.
inline grpc_socket_mutator* NewSocketHook(std::function<bool(int)> hook) {
  struct Hook : grpc_socket_mutator {
    std::function<bool(int)> run;
  };
  static constexpr grpc_socket_mutator::Functions kTable = {
      [](int descriptor, grpc_socket_mutator* self) {
        return static_cast<Hook*>(self)->run(descriptor);
      },
      [](grpc_socket_mutator* a, grpc_socket_mutator* b) {
        return std::less()(a, b) ? -1 : static_cast<int>(a != b);
      },
      [](grpc_socket_mutator* self) { delete static_cast<Hook*>(self); },
      nullptr};
  auto* made = new Hook{{&kTable, {}}, std::move(hook)};
  gpr_ref_init(&made->references, 1);
  return made;
}

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_SOCKET_HOOK_H_
