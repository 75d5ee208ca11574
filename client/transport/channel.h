// All that the library uses of gRPC. The thread that makes a call also drives
// it, so no call waits for a hand-over between threads.
#ifndef CLIENT_TRANSPORT_CHANNEL_H_
#define CLIENT_TRANSPORT_CHANNEL_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/transport/credentials.h"
#include "client/transport/socket.h"
#include "proto/chunk_codec.h"

namespace polaris::internal {

// Whether a call failed because of its connection, so that it may succeed on a
// new one. A refused token counts, since reconnecting rereads the token's file.
bool IsConnectionFailure(const absl::Status& status);

// When a call that waits takes its connection for dead, and cuts it.
struct Timeouts {
  // For how long no byte may cross the connection.
  absl::Duration silence = absl::InfiniteDuration();
  absl::Time deadline = absl::InfiniteFuture();
  // For a call that the daemon may take long over: before cutting, send a
  // heartbeat, and cut only if that goes unanswered too.
  bool ask_first = false;
};

enum class WaitMode {
  kNoWait,
  // Polls for a moment before it sleeps. See NextSoon().
  kPollFirst,
  // As kPollFirst, but gives up after kBriefWait. It notices no timeout.
  kBriefly,
  kSleep,
};
inline constexpr std::chrono::milliseconds kBriefWait{10};

// One call, for one thread at a time. It begins with a write. Once a function
// has returned false, only finishing is of use. The destructor cancels the
// call.
class Stream {
 public:
  virtual ~Stream() = default;

  // With `last`, this also closes the client's side.
  virtual bool Write(const grpc::ByteBuffer& message, bool last) = 0;
  virtual bool Read(grpc::ByteBuffer& message) = 0;
  // For a write and a read that go on side by side, at most one of each. Next()
  // gives the end of either, or kNothing.
  enum class Event { kNothing, kWritten, kWriteFailed, kRead, kReadFailed };
  virtual void BeginWrite(const grpc::ByteBuffer& message) = 0;
  virtual void BeginRead(grpc::ByteBuffer& message) = 0;
  virtual Event Next(WaitMode mode) = 0;
  // Makes this or the next call of Next() return. Any thread may call it.
  virtual void Interrupt() = 0;

  // Waits for the call's status, which has the daemon's ErrorDetail if one
  // came. Any failure of the connection is UNAVAILABLE with no detail. OK does
  // not mean that every reply was read: gRPC drops those that wait when a
  // connection breaks.
  virtual absl::Status Finish() = 0;
  // Finish(), with a missing reply reported as the break that it is.
  absl::Status FinishExpecting(bool all_replies_read);
  // Finish(), for a call that has a single reply.
  absl::Status FinishWith(google::protobuf::MessageLite& response);

  virtual void SetTimeouts(const Timeouts& timeouts) = 0;
};

// One connection to a daemon. It never reconnects. Thread-safe. Its streams
// keep it alive.
class Channel {
 public:
  // Begins to connect; calls wait for that, and fail if it does. Refuses to
  // send a token off the machine in plaintext.
  static absl::StatusOr<std::shared_ptr<Channel>> Create(
      const Endpoint& endpoint, const Credentials& credentials);

  virtual ~Channel() = default;

  // Makes all calls fail, now and later. Nothing else makes gRPC let go of an
  // unfinished write to a silent peer, and of the caller's memory with it.
  virtual void Cut() = 0;
  // Whether it was cut, or the peer has hung up.
  virtual bool IsBroken() = 0;
  // Whether it was cut because a call's time ran out.
  virtual bool timed_out() const = 0;

  // Later calls carry the session's token, or this bearer token.
  virtual void SetSession(const std::string& session) = 0;
  virtual void SetToken(const std::string& token) = 0;
  virtual std::string token() = 0;

  // Renews the session's lease. With `token`, the call shows that bearer token
  // in place of the channel's own.
  virtual absl::Status Renew(const Timeouts& timeouts,
                             const std::string& token = "") = 0;

  // `method` is one of polaris.v1.Accelerator.
  virtual std::unique_ptr<Stream> Open(absl::string_view method,
                                       const Timeouts& timeouts) = 0;

  // Waits for something that only the connection's progress or its end brings
  // about. `wait` returns whether that happened within the given time.
  virtual void Await(const Timeouts& timeouts,
                     absl::FunctionRef<bool(absl::Duration)> wait) = 0;

  // Takes the failure of the channel's first call, and cuts the channel.
  // Returns the daemon's refusal, or else fails as DiagnoseConnection() does.
  virtual absl::Status ExplainFirstFailure(const absl::Status& failure,
                                           const Settings& settings,
                                           absl::Time deadline) = 0;

  // A unary call.
  absl::Status Call(absl::string_view method, const Timeouts& timeouts,
                    const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response);
};

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_CHANNEL_H_
