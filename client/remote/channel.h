// All that the library uses of gRPC. The thread that makes a call also drives
// it, so no call waits for a hand-over between threads.
#ifndef CLIENT_REMOTE_CHANNEL_H_
#define CLIENT_REMOTE_CHANNEL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/remote/socket.h"
#include "proto/chunk_codec.h"

namespace polaris::internal {

// One call, for one thread at a time. It begins with a write. Once a function
// has returned false, only Finish() is of use. The destructor cancels the call.
class Stream {
 public:
  virtual ~Stream() = default;

  // With `last`, this also closes the client's side.
  virtual bool Write(const grpc::ByteBuffer& message, bool last) = 0;
  virtual bool Read(grpc::ByteBuffer& message) = 0;
  // A write and a read, with no wait between them. For `spin`, see NextSoon().
  virtual bool Exchange(const grpc::ByteBuffer& out, grpc::ByteBuffer& in,
                        bool spin) = 0;
  // Waits for the call's status.
  virtual absl::Status Finish() = 0;
};

// A connection to a daemon. It never reconnects. Thread-safe.
class Channel {
 public:
  // `authority` is the name under which the daemon was asked for.
  static absl::StatusOr<std::unique_ptr<Channel>> Create(
      Socket socket, const std::string& authority);

  virtual ~Channel() = default;

  virtual const Socket& socket() const = 0;

  // `method` is one of polaris.v1.Accelerator. `session` may be empty.
  virtual std::unique_ptr<Stream> Open(
      absl::string_view method, const std::string& session,
      absl::Time deadline = absl::InfiniteFuture()) = 0;

  // A unary call.
  absl::Status Call(absl::string_view method, const std::string& session,
                    absl::Time deadline,
                    const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response);
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_CHANNEL_H_
