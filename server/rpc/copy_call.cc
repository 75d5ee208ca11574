// The Memcpy and Memcpy2D streams.
#include <atomic>
#include <deque>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "server/command/transfer.h"
#include "server/rpc/routes.h"
#include "server/rpc/session_call.h"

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
      if (!status.ok()) return self->Abort(WithCommandsTaken(status, 0));
      self->SubmitOnly(std::move(command));
    });
  }

  bool streams_data() const override { return true; }

  bool brought_data() const override { return brought_data_; }

  void BeginTransfer(const std::shared_ptr<Transfer>& transfer) override {
    MutexLock lock(mutex_);
    transfer_ = transfer;
    const bool aborted = aborted_;
    lock.Unlock();
    if (aborted) {
      transfer->Abandon();
    } else if (transfer->direction() == Transfer::Direction::kUpload) {
      Store();
    } else {
      if (transfer->may_block())
        further_chunk_charge_ = this->session_->Charge(kChunkBytes);
      ContinueDownload();
    }
  }

  void Post(std::shared_ptr<const Outcome> outcome) override {
    status_ = StatusOf(outcome->result);
    if (outcome->result.has_timing())
      *last_.mutable_timing() = outcome->result.timing();
  }

  void Flush() override {
    if (status_.ok() && last_.has_timing()) return call().Reply(Encode(last_));
    call().Finish(status_);
  }

  void Abort(const absl::Status& why) override {
    call().Finish(why);
    MutexLock lock(mutex_);
    aborted_ = true;
    const std::shared_ptr<Transfer> transfer = transfer_;
    lock.Unlock();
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
    if (request.chunk_bytes() != 0) {
      chunk_bytes_ =
          std::clamp<uint64_t>(request.chunk_bytes(), kPageSize, kChunkBytes);
    }
    brought_data_ = chunk_.data().remaining() > 0;
    ASSIGN_OR_RETURN(first_chunk_charge_,
                     this->session_->Charge(wire->Length()));
    return absl::OkStatus();
  }

  // An upload goes in rounds of two halves: the device stores one chunk while
  // the network brings the next.
  void Store() {
    const auto self = this->shared_from_this();
    halves_ = 2;
    const bool answer = window_ != 0 && chunk_.data().remaining() > 0;
    transfer_->Write(chunk_.data(), [self, answer] {
      self->chunk_ = {};
      self->first_chunk_charge_ = {};
      if (!answer) return self->StoreNext();
      self->call().Write(Encode(v1::MemcpyResponse()),
                         [self] { self->StoreNext(); });
    });
    call().Read([self](grpc::ByteBuffer* wire) {
      self->session_->Renew();
      if (wire != nullptr) self->received_.emplace().Swap(wire);
      self->StoreNext();
    });
  }

  void StoreNext() {
    if (--halves_ > 0) return;
    if (!received_) {
      const absl::Status status = transfer_->CloseUpload();
      if (!status.ok()) Abort(status);
    } else if (const absl::Status status = TakeReceived(); status.ok()) {
      Store();
    } else {
      transfer_->End(status);
    }
  }

  absl::Status TakeReceived() {
    ASSIGN_OR_RETURN(chunk_,
                     Chunk::Decode(*std::exchange(received_, std::nullopt)));
    if (chunk_.header().empty()) return absl::OkStatus();
    return Invalid("after the first message of a copy, only `data` may be set");
  }

  // A download fetches ahead of the chunk that it sends. A card gets further
  // ahead, so that the network need not wait whenever one of its threads is
  // late.
  void ContinueDownload() {
    const auto self = this->shared_from_this();
    MutexLock lock(mutex_);
    std::optional<absl::StatusOr<SharedBytes>> next;
    if (!sending_ && !fetched_.empty()) {
      sending_ = true;
      next = std::move(fetched_.front());
      fetched_.pop_front();
    }
    const size_t ahead = further_chunk_charge_.ok() ? 2 : 1;
    const bool fetch = !fetching_ && fetched_.size() < ahead;
    fetching_ |= fetch;
    lock.Unlock();
    // This comes first, since gRPC encrypts and sends inside Write().
    if (fetch) {
      transfer_->Read(chunk_bytes_, [self](absl::StatusOr<SharedBytes> read) {
        self->OnFetched(std::move(read));
      });
    }
    if (!next) return;
    if (!next->ok()) return transfer_->End(next->status());
    if ((*next)->bytes.empty()) return transfer_->CloseDownload();
    call().Write(EncodeChunk(**std::move(next)), [self] { self->Pace(); });
  }

  void OnFetched(absl::StatusOr<SharedBytes> read) {
    {
      MutexLock lock(mutex_);
      // After the end or a failure, nothing more is fetched.
      fetching_ = !read.ok() || read->bytes.empty();
      fetched_.push_back(std::move(read));
    }
    ContinueDownload();
  }

  void Pace() {
    this->session_->Renew();
    if (window_ == 0 || ++sent_ < window_) return OnSent();
    // Once the client has closed its side, this no longer waits.
    call().Read([self = this->shared_from_this()](
                    grpc::ByteBuffer* /*answer*/) { self->OnSent(); });
  }

  void OnSent() {
    {
      MutexLock lock(mutex_);
      sending_ = false;
    }
    ContinueDownload();
  }

  uint32_t window_ = 0;
  uint64_t chunk_bytes_ = kChunkBytes;
  uint64_t sent_ = 0;
  bool brought_data_ = false;
  std::atomic<int> halves_ = 0;
  Chunk chunk_;
  std::optional<grpc::ByteBuffer> received_;
  // The first is kept for as long as the copy waits for its turn.
  Budget::Charge first_chunk_charge_;
  // A download from a card gets further ahead only if its session has room.
  absl::StatusOr<Budget::Charge> further_chunk_charge_;
  absl::Status status_;
  // Memcpy2DResponse is the same on the wire.
  v1::MemcpyResponse last_;

  Mutex mutex_;
  bool aborted_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<absl::StatusOr<SharedBytes>> fetched_ ABSL_GUARDED_BY(mutex_);
  bool fetching_ ABSL_GUARDED_BY(mutex_) = false;
  bool sending_ ABSL_GUARDED_BY(mutex_) = false;
  // Set once, under the lock, before the first chunk moves. Only Abort() can
  // run before that, so the other functions read it without the lock.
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
