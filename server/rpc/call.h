#ifndef SERVER_RPC_CALL_H_
#define SERVER_RPC_CALL_H_

#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "server/rpc/peer.h"
#include "server/session/client_connection.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// One RPC in progress, as a stream of raw messages each way. Thread-safe.
// Callbacks run on network threads, one at a time, and never inside the
// function that took them.
// Once the call has ended, every function does nothing.
class Call {
 public:
  virtual ~Call() = default;

  // The caller's identity. Null only for a health call.
  const std::shared_ptr<const Identity>& identity() const { return identity_; }
  // The connection that it came on. Null if that is not known.
  std::shared_ptr<const ClientConnection> connection() const {
    return connection_.lock();
  }

  // These four may be called only before the handler first returns.
  virtual absl::string_view Metadata(absl::string_view key) const = 0;
  virtual Peer peer() const = 0;
  // Whether TLS has verified a client certificate. If so, adds its names.
  virtual bool Certificate(std::vector<std::string>& names) const = 0;
  // Each `ended` runs when the call is finished, cancelled or cut off.
  virtual void OnEnd(absl::AnyInvocable<void()> ended) = 0;

  // At most one read may be in flight. The message is null at the stream's end.
  virtual void Read(absl::AnyInvocable<void(grpc::ByteBuffer*)> then) = 0;
  // At most one write may be in flight. `then` runs only if it succeeds.
  virtual void Write(const grpc::ByteBuffer& message,
                     absl::AnyInvocable<void()> then) = 0;

  // Sends a last message and success, with no Write() in flight.
  virtual void Reply(const grpc::ByteBuffer& message) = 0;
  // Ends the call. A Write() in flight is cut short, so a client that does not
  // read cannot keep the call open.
  virtual void Finish(const absl::Status& status) = 0;

 private:
  friend class Admission;
  std::shared_ptr<const Identity> identity_;
  std::weak_ptr<const ClientConnection> connection_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_CALL_H_
