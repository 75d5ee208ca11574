#include "server/rpc/grpc_call.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security_constants.h>

#include <utility>

#include "proto/errors.h"
#include "server/rpc/network_threads.h"

namespace polaris::server {

void GrpcCall::Accept(
    RawService& service, int method, grpc::ServerCompletionQueue& queue,
    std::shared_ptr<void> in_use, const Hooks& hooks,
    absl::AnyInvocable<void(std::shared_ptr<GrpcCall>)> then) {
  auto call = std::make_shared<GrpcCall>();
  call->rpc_->in_use = std::move(in_use);
  call->hooks_ = hooks;
  Tag* ended = new Tag([call](bool) {
    MutexLock lock(call->callback_mutex_);
    call->EndAfterBoth();
  });
  call->rpc_->context.AsyncNotifyWhenDone(ended);
  service.RequestAsyncBidiStreaming(
      method, &call->rpc_->context, &call->rpc_->stream, &queue, &queue,
      new Tag([call, ended, then = std::move(then)](bool ok) mutable {
        if (!ok) {
          delete ended;  // gRPC returns it only for a real call.
          return then(nullptr);
        }
        MutexLock lock(call->callback_mutex_);
        then(call);
        call->EndAfterBoth();
      }));
}

template <typename Then>
Tag* GrpcCall::Track(Then then) {
  ++in_flight_;
  return new Tag(
      [self = shared_from_this(), then = std::move(then)](bool ok) mutable {
        {
          MutexLock lock(self->callback_mutex_);
          then(ok);
        }
        self->OnOperationComplete();
      });
}

absl::string_view GrpcCall::Metadata(absl::string_view key) const {
  const auto& entries = rpc_->context.client_metadata();
  const auto found = entries.find({key.data(), key.size()});
  if (found == entries.end()) return {};
  return {found->second.data(), found->second.size()};
}

bool GrpcCall::Certificate(std::vector<std::string>& names) const {
  const auto facts = rpc_->context.auth_context();
  if (facts == nullptr ||
      facts->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty()) {
    return false;
  }
  for (const char* kind :
       {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    for (const grpc::string_ref& name : facts->FindPropertyValues(kind)) {
      names.emplace_back(name.data(), name.size());
    }
  }
  return true;
}

void GrpcCall::Read(absl::AnyInvocable<void(grpc::ByteBuffer*)> then) {
  MutexLock lock(mutex_);
  if (closed_) return;
  rpc_->stream.Read(&received_,
                    Track([this, then = std::move(then)](bool ok) mutable {
                      grpc::ByteBuffer message;
                      message.Swap(&received_);
                      if (ok) CountTraffic(message.Length());
                      then(ok ? &message : nullptr);
                    }));
}

void GrpcCall::Write(const grpc::ByteBuffer& message,
                     absl::AnyInvocable<void()> then) {
  MutexLock lock(mutex_);
  if (closed_) return;
  writing_ = true;
  rpc_->stream.Write(message, Track([this, bytes = message.Length(),
                                     then = std::move(then)](bool ok) mutable {
                       {
                         MutexLock lock(mutex_);
                         writing_ = false;
                       }
                       CountTraffic(bytes);
                       if (ok) then();
                     }));
}

void GrpcCall::Reply(const grpc::ByteBuffer& message) {
  MutexLock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  rpc_->stream.WriteAndFinish(message, {}, grpc::Status::OK,
                              Track([](bool) {}));
}

void GrpcCall::Finish(const absl::Status& status) {
  const std::string message(status.message());
  if (hooks_.on_exhausted && absl::IsResourceExhausted(status))
    hooks_.on_exhausted(status);
  MutexLock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  if (writing_) {
    grpc_call_cancel_with_status(
        rpc_->context.c_call(),
        static_cast<grpc_status_code>(status.raw_code()), message.c_str(),
        nullptr);
  } else {
    if (!status.ok()) {
      v1::ErrorDetail detail = DetailOf(status).value_or(v1::ErrorDetail());
      detail.set_code(status.raw_code());
      rpc_->context.AddTrailingMetadata(kErrorDetailKey,
                                        detail.SerializeAsString());
    }
    rpc_->stream.Finish(
        {static_cast<grpc::StatusCode>(status.raw_code()), message},
        Track([](bool) {}));
  }
}

void GrpcCall::EndAfterBoth() {
  if (--steps_to_end_ > 0) return;
  {
    MutexLock lock(mutex_);
    closed_ = true;
  }
  for (auto& ended : std::exchange(on_end_, {})) ended();
  OnOperationComplete();
}

// gRPC's part goes as soon as it can: a running kernel may hold this object for
// long, and the server cannot stop while a ServerContext lives.
void GrpcCall::OnOperationComplete() {
  MutexLock lock(mutex_);
  if (--in_flight_ == 0) rpc_.reset();
}

void GrpcCall::CountTraffic(uint64_t bytes) {
  traffic_ += bytes;
  if (traffic_ < NetworkThreads::kBulkBytes) return;
  const Instant now = SteadyNow();
  if (bytes >= NetworkThreads::kBulkBytes ||
      now < traffic_since_ + NetworkThreads::kBusyTime) {
    hooks_.on_bulk(connection().get(), now);
  }
  traffic_ = 0;
  traffic_since_ = now;
}

}  // namespace polaris::server
