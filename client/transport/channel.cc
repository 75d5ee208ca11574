#include "client/transport/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "client/boundary/process.h"
#include "client/transport/diagnosis.h"
#include "client/transport/library_setup.h"
#include "client/transport/socket_hook.h"
#include "proto/await.h"
#include "proto/errors.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// A time-out of silence is cut into this many looks at the socket. Counting
// looks, not time, leaves out the time for which this process is stopped.
constexpr int kLooks = 4;

// The codes with which gRPC ends a call when its connection fails.
bool MayComeFromGrpc(absl::StatusCode code) {
  using enum absl::StatusCode;
  return code == kUnavailable || code == kCancelled || code == kUnknown ||
         code == kInternal || code == kDeadlineExceeded;
}

// The one socket that a channel may have. We hold our own descriptor of gRPC's
// socket, to watch it and to cut it. Thread-safe.
class ChannelSocket {
 public:
  bool Adopt(int descriptor) {
    MutexLock lock(mutex_);
    // gRPC wants a second one when it has given up the first.
    if (cut_ || socket_) return false;
    absl::StatusOr<Socket> socket = Socket::Share(descriptor);
    if (!socket.ok()) return false;
    socket_.emplace(*std::move(socket));
    return true;
  }

  void Cut() {
    MutexLock lock(mutex_);
    cut_ = true;
    if (socket_) socket_->Cut();
    // Idle streams can keep the channel for long.
    socket_.reset();
  }

  bool IsBroken() {
    MutexLock lock(mutex_);
    return cut_ || (socket_ && socket_->PeerHasClosed());
  }

  Socket::Traffic traffic() {
    MutexLock lock(mutex_);
    return socket_ ? socket_->traffic() : Socket::Traffic();
  }

  bool cut() const { return cut_; }

 private:
  Mutex mutex_;
  std::optional<Socket> socket_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> cut_ = false;
};

class GrpcChannel final : public Channel,
                          public std::enable_shared_from_this<GrpcChannel> {
 public:
  GrpcChannel(Endpoint endpoint, std::shared_ptr<ChannelSocket> socket,
              std::shared_ptr<grpc::Channel> channel, std::string token)
      : endpoint_(std::move(endpoint)),
        socket_(std::move(socket)),
        channel_(std::move(channel)),
        stub_(channel_),
        token_(std::move(token)) {}
  ~GrpcChannel() override {
    socket_->Cut();
    // gRPC 1.51 leaks a connection whose handshake succeeds after its channel
    // has gone. Once it is cut, the handshake ends at once, one way or the
    // other.
    if (!Unusable() && channel_->GetState(/*try_to_connect=*/false) ==
                           GRPC_CHANNEL_CONNECTING) {
      channel_->WaitForStateChange(
          GRPC_CHANNEL_CONNECTING,
          std::chrono::system_clock::now() + std::chrono::seconds(1));
    }
  }

  void Cut() override { socket_->Cut(); }
  bool IsBroken() override { return socket_->IsBroken(); }
  bool timed_out() const override { return timed_out_; }

  void SetSession(const std::string& session) override {
    MutexLock lock(mutex_);
    session_ = session;
  }
  void SetToken(const std::string& token) override {
    MutexLock lock(mutex_);
    token_ = token;
  }
  std::string token() override {
    MutexLock lock(mutex_);
    return token_;
  }

  absl::Status Renew(const Timeouts& timeouts,
                     const std::string& token = "") override;
  std::unique_ptr<Stream> Open(absl::string_view method,
                               const Timeouts& timeouts) override;

  absl::Status ExplainFirstFailure(const absl::Status& failure,
                                   const Settings& settings,
                                   absl::Time deadline) override {
    const bool was_cut = socket_->cut();
    const bool broke = IsBroken();
    Cut();
    if (absl::IsUnauthenticated(failure)) {
      return absl::PermissionDeniedError(failure.message());
    }
    if (!IsConnectionFailure(failure)) return failure;
    if (was_cut) return timed_out_ ? NoAnswer() : HungUp();
    RETURN_IF_ERROR(DiagnoseConnection(endpoint_, settings, deadline));
    return broke ? HungUp() : absl::AbortedError(failure.message());
  }

  void Await(const Timeouts& timeouts,
             absl::FunctionRef<bool(absl::Duration)> wait) override {
    const absl::Duration look = timeouts.silence / kLooks;
    const auto until_next_look = [&] {
      return socket_->cut() ? std::min(look, absl::Milliseconds(10))
                            : std::min(look, timeouts.deadline - absl::Now());
    };
    // The first look is the baseline, so that a short wait makes no system
    // call.
    std::optional<Socket::Traffic> before;
    uint64_t messages = messages_;
    for (int quiet = 0; !wait(until_next_look());) {
      const Socket::Traffic now = socket_->traffic();
      // Any small write is acknowledged, even by a proxy that passes nothing
      // on. Only a backlog that shrinks shows a slow link.
      const bool moved =
          before &&
          (now.received != before->received ||
           (before->backlog && now.acknowledged != before->acknowledged));
      before = now;
      const bool heard = std::exchange(messages, messages_) != messages_;
      quiet = moved || heard ? 0 : quiet + 1;
      if (timeouts.ask_first && quiet == kLooks / 2) {
        Renew({timeouts.silence}).IgnoreError();
        quiet = 0;
      } else if (quiet == kLooks || absl::Now() >= timeouts.deadline) {
        if (!socket_->cut()) timed_out_ = true;
        Cut();
      }
    }
  }

 private:
  friend class GrpcStream;

  const Endpoint endpoint_;
  const std::shared_ptr<ChannelSocket> socket_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  Mutex mutex_;
  std::string session_ ABSL_GUARDED_BY(mutex_);
  std::string token_ ABSL_GUARDED_BY(mutex_);
  // Received so far. It is all that a Unix socket shows of its traffic.
  std::atomic<uint64_t> messages_ = 0;
  std::atomic<bool> timed_out_ = false;
};

class GrpcStream final : public Stream {
 public:
  GrpcStream(std::shared_ptr<GrpcChannel> channel, absl::string_view method,
             const std::string& token, const Timeouts& timeouts)
      : channel_(std::move(channel)),
        path_(absl::StrCat("/", kServiceName, "/", method)),
        timeouts_(timeouts) {
    if (MutexLock lock(channel_->mutex_); !channel_->session_.empty()) {
      context_.AddMetadata(kSessionKey, channel_->session_);
    }
    if (!token.empty())
      context_.AddMetadata("authorization", "Bearer " + token);
    // The headers leave with the first message.
    context_.set_initial_metadata_corked(true);
    call_ = channel_->stub_.PrepareCall(&context_, path_, &queue_);
    call_->StartCall(nullptr);
  }

  ~GrpcStream() override {
    if (!finished_) context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  bool Write(const grpc::ByteBuffer& message, bool last) override {
    if (last) {
      call_->WriteLast(message, {}, this);
    } else {
      call_->Write(message, this);
    }
    return Await();
  }

  bool Read(grpc::ByteBuffer& message) override {
    call_->Read(&message, this);
    if (!Await()) return false;
    ++channel_->messages_;
    return true;
  }

  void BeginWrite(const grpc::ByteBuffer& message) override {
    writing_ = true;
    call_->Write(message, &writing_);
  }

  void BeginRead(grpc::ByteBuffer& message) override {
    call_->Read(&message, this);
  }

  Event Next(WaitMode mode) override {
    void* tag = nullptr;
    const bool ok = Take(mode, tag);
    if (tag == &writing_) {
      writing_ = false;
      return ok ? Event::kWritten : Event::kWriteFailed;
    }
    if (tag != this) return Event::kNothing;
    if (!ok) return Event::kReadFailed;
    ++channel_->messages_;
    return Event::kRead;
  }

  void Interrupt() override {
    if (interrupted_.exchange(true)) return;
    if (!alarm_) alarm_.emplace();
    alarm_->Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &interrupted_);
  }

  absl::Status Finish() override {
    while (writing_) Next(WaitMode::kSleep);
    // The status comes only after all messages have been read.
    for (grpc::ByteBuffer unread; Read(unread);) {
    }
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    finished_ = true;
    const absl::Status result(
        static_cast<absl::StatusCode>(status.error_code()),
        status.error_message());
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (const auto found = trailers.find(kErrorDetailKey);
        found != trailers.end()) {
      v1::ErrorDetail detail;
      std::ignore =
          detail.ParseFromArray(found->second.data(), found->second.size());
      // If not, a break has replaced the daemon's status with one of gRPC's.
      return detail.code() == result.raw_code()
                 ? WithDetail(result, detail)
                 : absl::UnavailableError(result.message());
    }
    return MayComeFromGrpc(result.code())
               ? absl::UnavailableError(result.message())
               : result;
  }

  void SetTimeouts(const Timeouts& timeouts) override { timeouts_ = timeouts; }

 private:
  // Waits for one operation, and returns whether it succeeded.
  bool Await() {
    for (void* tag = nullptr;;) {
      const bool ok = Take(WaitMode::kSleep, tag);
      if (tag != &interrupted_) return ok;
    }
  }

  // As Await(), but an interruption counts too. It sets `tag` if anything came.
  bool Take(WaitMode mode, void*& tag) {
    bool ok = false;
    if (mode == WaitMode::kNoWait) {
      queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    } else if (mode == WaitMode::kBriefly) {
      NextSoon(queue_, &tag, &ok,
               gpr_time_from_millis(kBriefWait.count(), GPR_TIMESPAN));
    } else if (timeouts_.silence != absl::InfiniteDuration()) {
      TakeWithTimeouts(tag, ok);
    } else if (mode == WaitMode::kPollFirst) {
      NextSoon(queue_, &tag, &ok);
    } else {
      queue_.Next(&tag, &ok);
    }
    if (tag == &interrupted_) interrupted_ = false;
    return ok;
  }

  void TakeWithTimeouts(void*& tag, bool& ok) {
    channel_->Await(timeouts_, [&](absl::Duration limit) {
      // A cut does not reach a call whose connection has yet to begin.
      if (channel_->socket_->cut()) context_.TryCancel();
      const gpr_timespec until = gpr_time_add(
          gpr_now(GPR_CLOCK_MONOTONIC),
          gpr_time_from_micros(absl::ToInt64Microseconds(limit), GPR_TIMESPAN));
      return queue_.AsyncNext(&tag, &ok, until) !=
             grpc::CompletionQueue::TIMEOUT;
    });
  }

  const std::shared_ptr<GrpcChannel> channel_;
  const std::string path_;
  Timeouts timeouts_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  bool finished_ = false;
  // Their addresses are tags too.
  bool writing_ = false;
  std::atomic<bool> interrupted_ = false;
  std::optional<grpc::Alarm> alarm_;
};

std::unique_ptr<Stream> GrpcChannel::Open(absl::string_view method,
                                          const Timeouts& timeouts) {
  return std::make_unique<GrpcStream>(shared_from_this(), method, token(),
                                      timeouts);
}

absl::Status GrpcChannel::Renew(const Timeouts& timeouts,
                                const std::string& token) {
  GrpcStream stream(shared_from_this(), "RenewSession",
                    token.empty() ? this->token() : token, timeouts);
  stream.Write(Encode(v1::RenewSessionRequest()), /*last=*/true);
  return stream.Finish();
}

grpc::ChannelArguments ArgumentsFor(const Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  // This is also the name that TLS checks the certificate against.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                      endpoint.address.is_unix() ? endpoint.Host()
                                                 : endpoint.address.ToString());
  // One connection of its own, to this very peer, and nothing sent twice.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A long catalogue makes a list of devices larger than the default.
  arguments.SetMaxReceiveMessageSize(64 * kMiB);
  return arguments;
}

}  // namespace

bool IsConnectionFailure(const absl::Status& status) {
  return absl::IsUnauthenticated(status) ||
         (absl::IsUnavailable(status) && !DetailOf(status));
}

absl::StatusOr<std::shared_ptr<Channel>> Channel::Create(
    const Endpoint& endpoint, const Credentials& credentials) {
  if (!credentials.token.empty() && !credentials.tls() && !endpoint.IsLocal()) {
    return absl::PermissionDeniedError(
        "without TLS, a token is sent only to loopback or a Unix socket; set "
        "POLARIS_TLS_CA, or unset POLARIS_TOKEN_FILE");
  }
  RETURN_IF_ERROR(CheckSpareDescriptors());
  SetUpLibraries(credentials.tls());
  auto socket = std::make_shared<ChannelSocket>();
  std::shared_ptr<grpc::Channel> channel;
  WithSignalsBlocked([&] {
    grpc::ChannelArguments arguments = ArgumentsFor(endpoint);
    arguments.SetSocketMutator(
        NewSocketHook(std::bind_front(&ChannelSocket::Adopt, socket)));
    channel = grpc::CreateCustomChannel(
        endpoint.Uri(),
        credentials.tls()
            ? grpc::SslCredentials(
                  {credentials.ca, credentials.key, credentials.cert})
            : grpc::InsecureChannelCredentials(),
        arguments);
    channel->GetState(/*try_to_connect=*/true);
  });
  return std::make_shared<GrpcChannel>(endpoint, std::move(socket),
                                       std::move(channel), credentials.token);
}

absl::Status Stream::FinishExpecting(bool all_replies_read) {
  RETURN_IF_ERROR(Finish());
  if (all_replies_read) return absl::OkStatus();
  return absl::UnavailableError("the daemon's answer did not arrive whole");
}

absl::Status Stream::FinishWith(google::protobuf::MessageLite& response) {
  grpc::ByteBuffer wire;
  RETURN_IF_ERROR(FinishExpecting(Read(wire)));
  return Decode(wire, response);
}

absl::Status Channel::Call(absl::string_view method, const Timeouts& timeouts,
                           const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite& response) {
  const std::unique_ptr<Stream> stream = Open(method, timeouts);
  stream->Write(Encode(request), /*last=*/true);
  return stream->FinishWith(response);
}

}  // namespace polaris::internal
