#ifndef SERVER_RPC_SESSION_CALL_H_
#define SERVER_RPC_SESSION_CALL_H_

#include <memory>
#include <utility>

#include "base/status.h"
#include "proto/chunk_codec.h"
#include "proto/protocol.h"
#include "server/rpc/call.h"
#include "server/session/session_table.h"
#include "server/tenant/limits.h"

namespace polaris::server {

// As Decode(). Parsing costs time and memory out of proportion to a message's
// size, so a large one is refused first.
inline absl::Status DecodeAtMost(uint64_t limit, grpc::ByteBuffer& wire,
                                 google::protobuf::MessageLite& message) {
  if (wire.Length() <= limit) return Decode(wire, message);
  return Exhausted("a ", message.GetTypeName(), " of ", wire.Length(),
                   " bytes is past the limit of ", limit);
}

// Reads the one message of a unary call, and passes it to `then`. Ends the call
// if it is missing or malformed.
template <typename Request, typename Then>
void ReadRequest(const std::shared_ptr<Call>& call, Then then) {
  call->Read([call, then = std::move(then)](grpc::ByteBuffer* wire) mutable {
    Request request;
    const absl::Status status =
        wire == nullptr ? Invalid("the call has no request message")
                        : DecodeAtMost(limits::kRequestBytes, *wire, request);
    if (!status.ok()) return call->Finish(status);
    then(std::move(request));
  });
}

// What all calls that carry commands share. Serve() is the only way to start
// one, so none runs without a live session.
template <typename Derived>
class SessionCall : public Caller,
                    public std::enable_shared_from_this<Derived> {
 public:
  static void Serve(SessionTable& sessions, const std::shared_ptr<Call>& call) {
    auto session = sessions.Find(call->Metadata(kSessionKey), call->identity(),
                                 call->connection());
    if (!session.ok()) return call->Finish(session.status());
    const auto self = std::make_shared<Derived>();
    self->call_ = call;
    self->session_ = *std::move(session);
    if (const absl::Status status = self->session_->Attach(self);
        !status.ok()) {
      return call->Finish(WithCommandsTaken(status, 0));
    }
    call->OnEnd([self] {
      self->Abort(absl::CancelledError());
      self->session_->Detach(*self);
    });
    self->Begin();
  }

  void Abort(const absl::Status& why) override { call_->Finish(why); }

 protected:
  // For a call that carries one command.
  void SubmitOnly(v1::Command&& command) {
    session_->Renew();
    const absl::Status status =
        session_->Submit(std::move(command), this->shared_from_this()).status();
    // Even a refused command may have carried an acknowledgement.
    session_->Advance();
    if (!status.ok()) Abort(WithCommandsTaken(status, 0));
  }

  std::shared_ptr<Call> call_;
  std::shared_ptr<Session> session_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_SESSION_CALL_H_
