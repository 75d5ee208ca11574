#ifndef SERVER_RPC_GRPC_CALL_H_
#define SERVER_RPC_GRPC_CALL_H_

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "server/rpc/call.h"

namespace polaris::server {

// What the completion queue gives back. It is called once and deleted.
using Tag = absl::AnyInvocable<void(bool ok)>;

// The routes of one service. On the wire every kind of RPC is a stream each
// way, so all are declared as that.
class RawService final : public grpc::Service {
 public:
  // Returns the method's index.
  int Add(const std::string& path) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
    MarkMethodRaw(methods_);
    return methods_++;
  }

  using grpc::Service::RequestAsyncBidiStreaming;

 private:
  int methods_ = 0;
};

class GrpcCall final : public Call,
                       public std::enable_shared_from_this<GrpcCall> {
 public:
  // What the server hears of its calls.
  struct Hooks {
    // See Transport::Options.
    std::function<void(const absl::Status&)> on_exhausted;
    // See NetworkThreads::NoteBulk().
    std::function<void(const void* connection, Instant now)> on_bulk;
  };

  // Waits for a call of the method. `then` learns whether one came. `in_use` is
  // held for as long as the call may use the queue.
  static void Accept(RawService& service, int method,
                     grpc::ServerCompletionQueue& queue,
                     std::shared_ptr<void> in_use, const Hooks& hooks,
                     absl::AnyInvocable<void(std::shared_ptr<GrpcCall>)> then);

  absl::string_view Metadata(absl::string_view key) const override;
  Peer peer() const override { return Peer::FromUri(rpc_->context.peer()); }
  bool Certificate(std::vector<std::string>& names) const override;
  void OnEnd(absl::AnyInvocable<void()> ended) override {
    on_end_.push_back(std::move(ended));
  }
  void Read(absl::AnyInvocable<void(grpc::ByteBuffer*)> then) override;
  void Write(const grpc::ByteBuffer& message,
             absl::AnyInvocable<void()> then) override;
  void Reply(const grpc::ByteBuffer& message) override;
  void Finish(const absl::Status& status) override;

 private:
  struct Rpc {
    std::shared_ptr<void> in_use;
    grpc::ServerContext context;
    grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{
        &context};
  };

  template <typename Then>
  Tag* Track(Then then) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For the return of the handler, and for gRPC's word that the call has ended.
  // With several threads, they can come in either order.
  void EndAfterBoth() ABSL_EXCLUSIVE_LOCKS_REQUIRED(callback_mutex_);
  void OnOperationComplete();
  // Only callbacks call this.
  void CountTraffic(uint64_t bytes);

  Hooks hooks_;

  // Held while the handler or a callback runs. It also guards the next five.
  Mutex callback_mutex_;
  int steps_to_end_ = 2;
  grpc::ByteBuffer received_;
  std::vector<absl::AnyInvocable<void()>> on_end_;
  uint64_t traffic_ = 0;
  Instant traffic_since_;

  Mutex mutex_;
  // Released under the lock when the last operation completes, so the handler
  // can read it without the lock when the call arrives.
  std::unique_ptr<Rpc> rpc_ = std::make_unique<Rpc>();
  // Tags that gRPC holds, beginning with the one for the call's end.
  int in_flight_ ABSL_GUARDED_BY(mutex_) = 1;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_GRPC_CALL_H_
