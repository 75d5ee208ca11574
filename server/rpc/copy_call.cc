// The Memcpy and Memcpy2D streams.
#include <mutex>
#include <utility>

#include "server/rpc/handlers.h"
#include "server/rpc/session_call.h"
#include "server/session/transfer.h"

namespace polaris::server {
namespace {

// `kPlace` is where a Command holds the request.
template <typename Request, Request* (v1::Command::*kPlace)()>
class CopyCall final : public SessionCall<CopyCall<Request, kPlace>> {
 public:
  void Begin() {
    call().Read([self = this->shared_from_this()](grpc::ByteBuffer* wire) {
      v1::Command command;
      const absl::Status status = self->TakeFirst(wire, *(command.*kPlace)());
      if (!status.ok()) return self->Abort(status);
      self->SubmitOnly(std::move(command));
    });
  }

  bool streams_data() const override { return true; }

  void BeginTransfer(const std::shared_ptr<Transfer>& transfer) override {
    std::unique_lock lock(mutex_);
    transfer_ = transfer;
    const bool aborted = aborted_;
    lock.unlock();
    if (aborted) {
      transfer->Abandon();
    } else if (transfer->direction() == Transfer::Direction::kUpload) {
      Store();
    } else {
      Send();
    }
  }

  void Post(std::shared_ptr<const Outcome> outcome) override {
    status_ = StatusOf(outcome->result);
  }

  void Flush() override { call().Finish(status_); }

  void Abort(const absl::Status& why) override {
    call().Finish(why);
    std::unique_lock lock(mutex_);
    aborted_ = true;
    const std::shared_ptr<Transfer> transfer = transfer_;
    lock.unlock();
    if (transfer) transfer->Abandon();
  }

 private:
  Call& call() { return *this->call_; }

  absl::Status TakeFirst(const grpc::ByteBuffer* wire, Request& request) {
    if (wire == nullptr) {
      return Invalid("the stream ended before a request described the copy");
    }
    ASSIGN_OR_RETURN(chunk_, Chunk::Decode(*wire));
    if (!request.ParseFromString(chunk_.header())) {
      return Invalid("the first message is not a valid ",
                     request.GetTypeName());
    }
    window_ = request.window();
    // Only uploads read `chunk_`. This has the validator refuse the others.
    if (chunk_.data().remaining() > 0 &&
        request.kind() != v1::COPY_KIND_HOST_TO_DEVICE) {
      request.set_data("?");
    }
    ASSIGN_OR_RETURN(first_chunk_charge_,
                     this->session_->Charge(wire->Length()));
    return absl::OkStatus();
  }

  absl::Status TakeNext(const grpc::ByteBuffer& wire) {
    ASSIGN_OR_RETURN(chunk_, Chunk::Decode(wire));
    if (chunk_.header().empty()) return absl::OkStatus();
    return Invalid("after the first message of a copy, only `data` may be set");
  }

  // An upload goes round Store() and Receive().
  void Store() {
    const bool answer = window_ != 0 && chunk_.data().remaining() > 0;
    transfer_->Write(chunk_.data(), [self = this->shared_from_this(), answer] {
      self->chunk_ = {};
      self->first_chunk_charge_ = {};
      if (!answer) return self->Receive();
      self->call().Write(Encode(v1::MemcpyResponse()),
                         [self] { self->Receive(); });
    });
  }

  void Receive() {
    call().Read([self = this->shared_from_this()](grpc::ByteBuffer* wire) {
      self->session_->Renew();
      if (wire == nullptr) {
        const absl::Status status = self->transfer_->CloseUpload();
        if (!status.ok()) self->Abort(status);
      } else if (const absl::Status status = self->TakeNext(*wire);
                 status.ok()) {
        self->Store();
      } else {
        self->transfer_->End(status);
      }
    });
  }

  // A download goes round Send() and Pace().
  void Send() {
    transfer_->Read([self = this->shared_from_this()](SharedBytes bytes) {
      self->call().Write(EncodeChunk(std::move(bytes)),
                         [self] { self->Pace(); });
    });
  }

  void Pace() {
    this->session_->Renew();
    if (window_ == 0 || ++sent_ < window_) return Send();
    // Once the client has closed its side, this no longer waits.
    call().Read([self = this->shared_from_this()](
                    grpc::ByteBuffer* /*answer*/) { self->Send(); });
  }

  uint32_t window_ = 0;
  uint64_t sent_ = 0;
  Chunk chunk_;
  // The first is kept for as long as the copy waits for its turn.
  Budget::Charge first_chunk_charge_;
  absl::Status status_;

  std::mutex mutex_;
  bool aborted_ = false;
  // Set once, before the first chunk moves.
  std::shared_ptr<Transfer> transfer_;
};

}  // namespace

void ServeMemcpy(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CopyCall<v1::MemcpyRequest, &v1::Command::mutable_memcpy>::Serve(sessions,
                                                                   call);
}

void ServeMemcpy2D(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CopyCall<v1::Memcpy2DRequest, &v1::Command::mutable_memcpy_2d>::Serve(
      sessions, call);
}

}  // namespace polaris::server
