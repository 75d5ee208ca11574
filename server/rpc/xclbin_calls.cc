// FindXclbin and UploadXclbin.
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "server/rpc/routes.h"
#include "server/rpc/session_call.h"
#include "server/session/xclbin_intake.h"

namespace polaris::server {
namespace {

template <typename Derived, typename Response>
class XclbinCall : public SessionCall<Derived> {
 public:
  // It carries no command.
  void Post(std::shared_ptr<const Outcome> /*outcome*/) override {}
  void Flush() override {}

 protected:
  XclbinDone Responder() {
    return [self = this->shared_from_this()](
               absl::StatusOr<std::optional<v1::Xclbin>> xclbin) {
      const absl::Status status =
          xclbin.ok() ? self->Respond(*std::move(xclbin)) : xclbin.status();
      if (!status.ok()) self->Abort(status);
    };
  }

 private:
  absl::Status Respond(std::optional<v1::Xclbin> xclbin) {
    Response response;
    if (xclbin) *response.mutable_xclbin() = *std::move(xclbin);
    ASSIGN_OR_RETURN(response_charge_,
                     this->session_->Charge(response.ByteSizeLong()));
    this->call_->Reply(Encode(response));
    return absl::OkStatus();
  }

  // An upload decides how long its list of kernels is, and the client may never
  // read it.
  Budget::Charge response_charge_;
};

class FindCall final : public XclbinCall<FindCall, v1::FindXclbinResponse> {
 public:
  void Begin() {
    ReadRequest<v1::FindXclbinRequest>(
        call_, [self = shared_from_this()](const auto& request) {
          FindXclbin(self->session_, request, self->Responder());
        });
  }
};

// It reads a message only when a worker has stored the one before.
class UploadCall final
    : public XclbinCall<UploadCall, v1::UploadXclbinResponse> {
 public:
  ~UploadCall() override {
    if (intake_) session_->workers().Post([intake = std::move(intake_)] {});
  }

  void Begin() { ReadNext(); }

 private:
  void ReadNext() {
    call_->Read([self = shared_from_this()](grpc::ByteBuffer* wire) {
      self->session_->Renew();
      std::optional<grpc::ByteBuffer> message;
      if (wire != nullptr) message.emplace().Swap(wire);
      self->TakeOnWorker(std::move(message));
    });
  }

  // With no message, the stream has ended.
  void TakeOnWorker(std::optional<grpc::ByteBuffer> message) {
    session_->workers().Post(
        [self = shared_from_this(), message = std::move(message)] {
          const absl::Status status =
              message ? self->Store(*message) : self->Complete();
          if (status.ok()) return;
          if (std::exchange(self->intake_, nullptr)) return self->Abort(status);
          // Nothing was stored yet, so the same message can begin it again.
          self->session_->environment().evictor.MakeRoom(
              status, [self, message, status](bool made) {
                made ? self->TakeOnWorker(message) : self->Abort(status);
              });
        });
  }

  absl::Status Store(const grpc::ByteBuffer& wire) {
    ASSIGN_OR_RETURN(Chunk chunk, Chunk::Decode(wire));
    if (!intake_) {
      RETURN_IF_ERROR(Open(chunk.header()));
    } else if (!chunk.header().empty()) {
      return Invalid(
          "after the first message of an xclbin, only `data` may be set");
    }
    RETURN_IF_ERROR(intake_->Append(chunk.data()));
    ReadNext();
    return absl::OkStatus();
  }

  absl::Status Open(const std::string& header) {
    v1::UploadXclbinRequest request;
    if (!request.ParseFromString(header)) {
      return Invalid("the first message is not a valid ",
                     request.GetTypeName());
    }
    ASSIGN_OR_RETURN(
        intake_, XclbinIntake::Begin(
                     session_, request.device(), request.size(),
                     [call = std::weak_ptr(call_)](const absl::Status& why) {
                       if (const auto open = call.lock()) open->Finish(why);
                     }));
    return absl::OkStatus();
  }

  absl::Status Complete() {
    if (!intake_) {
      return Invalid("the stream ended before a request described the xclbin");
    }
    std::exchange(intake_, nullptr)->Finish(Responder());
    return absl::OkStatus();
  }

  std::unique_ptr<XclbinIntake> intake_;
};

}  // namespace

void ServeFindXclbin(SessionTable& sessions,
                     const std::shared_ptr<Call>& call) {
  FindCall::Serve(sessions, call);
}

void ServeUploadXclbin(SessionTable& sessions,
                       const std::shared_ptr<Call>& call) {
  UploadCall::Serve(sessions, call);
}

}  // namespace polaris::server
