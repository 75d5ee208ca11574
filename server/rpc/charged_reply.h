#ifndef SERVER_RPC_CHARGED_REPLY_H_
#define SERVER_RPC_CHARGED_REPLY_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "base/budget.h"
#include "base/bytes.h"
#include "proto/chunk_codec.h"
#include "server/rpc/call.h"

namespace polaris::server {

// The answer to a call with no session, which may be long and never be read. It
// counts among the tenant's queued bytes until the call ends.
class ChargedReply {
 public:
  // Shorter replies are not charged, since the limit on open calls bounds them.
  // So a tenant whose queues are full can still list a small daemon.
  static constexpr uint64_t kFreeBytes = 16 * kKiB;

  // Construct it before the call's handler first returns.
  explicit ChargedReply(std::shared_ptr<Call> call) : call_(std::move(call)) {
    call_->OnEnd([charge = charge_] {});
  }

  void Send(const google::protobuf::MessageLite& response) const {
    const grpc::ByteBuffer wire = Encode(response);
    if (wire.Length() > kFreeBytes) {
      absl::StatusOr<Budget::Charge> charge =
          call_->identity()->tenant()->budgets().queued_bytes->Take(
              wire.Length());
      if (!charge.ok()) return call_->Finish(charge.status());
      *charge_ = *std::move(charge);
    }
    call_->Reply(wire);
  }

 private:
  std::shared_ptr<Call> call_;
  std::shared_ptr<Budget::Charge> charge_ = std::make_shared<Budget::Charge>();
};

}  // namespace polaris::server

#endif  // SERVER_RPC_CHARGED_REPLY_H_
