// Gets hold of the socket that gRPC makes for a channel. gRPC takes a
// ready-made socket only for plaintext, but shows its own to a "socket
// mutator".
#ifndef CLIENT_REMOTE_SOCKET_HOOK_H_
#define CLIENT_REMOTE_SOCKET_HOOK_H_

#include <grpc/support/sync.h>

#include <functional>
#include <utility>

// ChannelArguments::SetSocketMutator() is public, but gRPC does not install the
// header with these two. They have the layout of its socket_mutator.h.
struct grpc_socket_mutator;
struct grpc_socket_mutator_vtable {
  bool (*mutate_fd)(int fd, grpc_socket_mutator* mutator);
  int (*compare)(grpc_socket_mutator* a, grpc_socket_mutator* b);
  void (*destroy)(grpc_socket_mutator* mutator);
  void (*mutate_fd_2)();
};
struct grpc_socket_mutator {
  const grpc_socket_mutator_vtable* vtable;
  gpr_refcount refcount;
};

namespace polaris::internal {

// For SetSocketMutator(), which takes it over. `hook` gets each new socket
// before it connects, on any thread, and returns whether it may.
inline grpc_socket_mutator* NewSocketHook(std::function<bool(int)> hook) {
  struct Hook : grpc_socket_mutator {
    std::function<bool(int)> run;
  };
  static constexpr grpc_socket_mutator_vtable kTable = {
      [](int descriptor, grpc_socket_mutator* self) {
        return static_cast<Hook*>(self)->run(descriptor);
      },
      [](grpc_socket_mutator* a, grpc_socket_mutator* b) {
        return std::less()(a, b) ? -1 : static_cast<int>(a != b);
      },
      [](grpc_socket_mutator* self) { delete static_cast<Hook*>(self); },
      nullptr};
  auto* made = new Hook{{&kTable, {}}, std::move(hook)};
  gpr_ref_init(&made->refcount, 1);
  return made;
}

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_SOCKET_HOOK_H_
