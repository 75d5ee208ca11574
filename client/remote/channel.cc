#include "client/remote/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/remote/process.h"
#include "client/remote/socket_hook.h"
#include "proto/await.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// Silence is counted in looks, not by the clock, so that the time for which
// this process is stopped does not count.
constexpr int kLooks = 4;

// The one socket that a channel may have. Thread-safe.
class Wire {
 public:
  bool Adopt(int descriptor) {
    std::lock_guard lock(mutex_);
    // gRPC wants a second one when it has given up the first.
    if (cut_ || socket_) return false;
    absl::StatusOr<Socket> socket = Socket::Share(descriptor);
    if (!socket.ok()) return false;
    socket_.emplace(*std::move(socket));
    return true;
  }

  void Cut() {
    std::lock_guard lock(mutex_);
    cut_ = true;
    if (socket_) socket_->Cut();
    // Idle streams can keep the channel for long.
    socket_.reset();
  }

  bool IsBroken() {
    std::lock_guard lock(mutex_);
    return cut_ || (socket_ && socket_->PeerHasClosed());
  }

  Socket::Traffic traffic() {
    std::lock_guard lock(mutex_);
    return socket_ ? socket_->traffic() : Socket::Traffic();
  }

  bool cut() const { return cut_; }

 private:
  std::mutex mutex_;
  std::optional<Socket> socket_;
  std::atomic<bool> cut_ = false;
};

class GrpcChannel final : public Channel,
                          public std::enable_shared_from_this<GrpcChannel> {
 public:
  GrpcChannel(std::shared_ptr<Wire> wire,
              std::shared_ptr<grpc::Channel> channel, std::string token)
      : wire_(std::move(wire)),
        channel_(std::move(channel)),
        stub_(channel_),
        token_(std::move(token)) {}
  ~GrpcChannel() override {
    wire_->Cut();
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

  void Cut() override { wire_->Cut(); }
  bool IsBroken() override { return wire_->IsBroken(); }
  bool timed_out() const override { return timed_out_; }

  bool TryToken(const std::string& token, const std::string& session,
                const Patience& patience) override;
  void SetToken(const std::string& token) override {
    std::lock_guard lock(mutex_);
    token_ = token;
  }
  std::string token() override {
    std::lock_guard lock(mutex_);
    return token_;
  }

  std::unique_ptr<Stream> Open(absl::string_view method,
                               const std::string& session,
                               const Patience& patience) override;

  void Await(const std::string& session, const Patience& patience,
             absl::FunctionRef<bool(absl::Duration)> wait) override {
    const absl::Duration look = patience.silence / kLooks;
    const auto until_next_look = [&] {
      return wire_->cut() ? std::min(look, absl::Milliseconds(10))
                          : std::min(look, patience.deadline - absl::Now());
    };
    // The first look is the baseline, so that a short wait makes no system
    // call.
    std::optional<Socket::Traffic> before;
    uint64_t messages = messages_;
    for (int quiet = 0; !wait(until_next_look());) {
      const Socket::Traffic now = wire_->traffic();
      // Any small write is acknowledged, even by a proxy that passes nothing
      // on. Only a backlog that shrinks shows a slow link.
      const bool moved =
          before &&
          (now.received != before->received ||
           (before->backlog && now.acknowledged != before->acknowledged));
      before = now;
      const bool heard = std::exchange(messages, messages_) != messages_;
      quiet = moved || heard ? 0 : quiet + 1;
      if (patience.ask_first && quiet == kLooks / 2) {
        Renew(session, {patience.silence}).IgnoreError();
        quiet = 0;
      } else if (quiet == kLooks || absl::Now() >= patience.deadline) {
        if (!wire_->cut()) timed_out_ = true;
        Cut();
      }
    }
  }

 private:
  friend class GrpcStream;

  const std::shared_ptr<Wire> wire_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  std::mutex mutex_;
  std::string token_;
  // Received so far. It is all that a Unix socket shows of its traffic.
  std::atomic<uint64_t> messages_ = 0;
  std::atomic<bool> timed_out_ = false;
};

class GrpcStream final : public Stream {
 public:
  GrpcStream(std::shared_ptr<GrpcChannel> channel, absl::string_view method,
             const std::string& token, const std::string& session,
             const Patience& patience)
      : channel_(std::move(channel)),
        path_(absl::StrCat("/", kServiceName, "/", method)),
        session_(session),
        patience_(patience) {
    if (!session.empty()) context_.AddMetadata(kSessionKey, session);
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

  bool Exchange(const grpc::ByteBuffer& out, grpc::ByteBuffer& in,
                bool spin) override {
    call_->Write(out, this);
    call_->Read(&in, this);
    const bool first = Await(spin);
    return Await(spin) && first;
  }

  void BeginWrite(const grpc::ByteBuffer& message) override {
    writing_ = true;
    call_->Write(message, &writing_);
  }

  void BeginRead(grpc::ByteBuffer& message) override {
    call_->Read(&message, this);
  }

  Event Next(Pace pace) override {
    void* tag = nullptr;
    const bool ok = Take(pace, tag);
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
    while (writing_) Next(Pace::kSleep);
    // The status comes only after all messages have been read.
    for (grpc::ByteBuffer unread; Read(unread);) {
    }
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    finished_ = true;
    // Short of memory, gRPC resets a stream with this code. Unlike the daemon's
    // refusals, that says nothing of what became of its commands.
    if (status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED &&
        !absl::StrContains(status.error_message(), "past the limit of")) {
      return absl::UnavailableError(status.error_message());
    }
    return {static_cast<absl::StatusCode>(status.error_code()),
            status.error_message()};
  }

  void SetPatience(const Patience& patience) override { patience_ = patience; }

 private:
  // Waits for one operation, and returns whether it succeeded.
  bool Await(bool spin = false) {
    for (void* tag = nullptr;;) {
      const bool ok = Take(spin ? Pace::kSpin : Pace::kSleep, tag);
      if (tag != &interrupted_) return ok;
    }
  }

  // As Await(), but an interruption counts too. It sets `tag` if anything came.
  bool Take(Pace pace, void*& tag) {
    bool ok = false;
    if (pace == Pace::kNow) {
      queue_.AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    } else if (patience_.silence != absl::InfiniteDuration()) {
      TakeWithPatience(tag, ok);
    } else if (pace == Pace::kSpin) {
      NextSoon(queue_, &tag, &ok);
    } else {
      queue_.Next(&tag, &ok);
    }
    if (tag == &interrupted_) interrupted_ = false;
    return ok;
  }

  void TakeWithPatience(void*& tag, bool& ok) {
    channel_->Await(session_, patience_, [&](absl::Duration limit) {
      // A cut does not reach a call whose connection has yet to begin.
      if (channel_->wire_->cut()) context_.TryCancel();
      const gpr_timespec until = gpr_time_add(
          gpr_now(GPR_CLOCK_MONOTONIC),
          gpr_time_from_micros(absl::ToInt64Microseconds(limit), GPR_TIMESPAN));
      return queue_.AsyncNext(&tag, &ok, until) !=
             grpc::CompletionQueue::TIMEOUT;
    });
  }

  const std::shared_ptr<GrpcChannel> channel_;
  const std::string path_;
  const std::string session_;
  Patience patience_;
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
                                          const std::string& session,
                                          const Patience& patience) {
  return std::make_unique<GrpcStream>(shared_from_this(), method, token(),
                                      session, patience);
}

// The request has no fields, and the response has none that matter.
absl::Status RenewOn(Stream& stream) {
  const grpc::Slice nothing;
  stream.Write(grpc::ByteBuffer(&nothing, 1), /*last=*/true);
  return stream.Finish();
}

bool GrpcChannel::TryToken(const std::string& token, const std::string& session,
                           const Patience& patience) {
  GrpcStream stream(shared_from_this(), "RenewSession", token, session,
                    patience);
  return RenewOn(stream).ok();
}

grpc::ChannelArguments ArgumentsFor(const Peer& peer) {
  grpc::ChannelArguments arguments;
  // This is also the name that TLS checks the certificate against.
  arguments.SetString(
      GRPC_ARG_DEFAULT_AUTHORITY,
      peer.address.is_unix() ? peer.Host() : peer.address.ToString());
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

absl::StatusOr<std::shared_ptr<Channel>> Channel::Create(
    const Peer& peer, const Credentials& credentials) {
  if (!credentials.token.empty() && !credentials.tls() && !peer.IsLocal()) {
    return absl::PermissionDeniedError(
        "without TLS, a token is sent only to loopback or a Unix socket; set "
        "POLARIS_TLS_CA, or unset POLARIS_TOKEN_FILE");
  }
  RETURN_IF_ERROR(CheckSpareDescriptors());
  // Never shut down, so that static destructors can still use it.
  static std::once_flag once;
  std::call_once(once, [] {
    WatchForFork();
    WithSignalsBlocked(grpc_init);
  });
  auto wire = std::make_shared<Wire>();
  std::shared_ptr<grpc::Channel> channel;
  WithSignalsBlocked([&] {
    grpc::ChannelArguments arguments = ArgumentsFor(peer);
    arguments.SetSocketMutator(
        NewSocketHook(std::bind_front(&Wire::Adopt, wire)));
    channel = grpc::CreateCustomChannel(
        peer.Uri(),
        credentials.tls()
            ? grpc::SslCredentials(
                  {credentials.ca, credentials.key, credentials.cert})
            : grpc::InsecureChannelCredentials(),
        arguments);
    channel->GetState(/*try_to_connect=*/true);
  });
  return std::make_shared<GrpcChannel>(std::move(wire), std::move(channel),
                                       credentials.token);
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

absl::Status Channel::Call(absl::string_view method, const std::string& session,
                           const Patience& patience,
                           const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite& response) {
  const std::unique_ptr<Stream> stream = Open(method, session, patience);
  stream->Write(Encode(request), /*last=*/true);
  return stream->FinishWith(response);
}

absl::Status Channel::Renew(const std::string& session,
                            const Patience& patience) {
  return RenewOn(*Open("RenewSession", session, patience));
}

}  // namespace polaris::internal
