#include "client/remote/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include <mutex>
#include <utility>

#include "base/status.h"
#include "client/remote/process.h"
#include "proto/await.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

class GrpcStream final : public Stream {
 public:
  GrpcStream(grpc::GenericStub& stub, absl::string_view method,
             const std::string& session, absl::Time deadline)
      : path_(absl::StrCat("/", kServiceName, "/", method)) {
    if (!session.empty()) context_.AddMetadata(kSessionKey, session);
    if (deadline != absl::InfiniteFuture()) {
      context_.set_deadline(absl::ToChronoTime(deadline));
    }
    // The headers leave with the first message.
    context_.set_initial_metadata_corked(true);
    call_ = stub.PrepareCall(&context_, path_, &queue_);
    call_->StartCall(nullptr);
  }

  ~GrpcStream() override {
    if (!finished_) context_.TryCancel();
    queue_.Shutdown();
    Await(1);
  }

  bool Write(const grpc::ByteBuffer& message, bool last) override {
    if (last) {
      call_->WriteLast(message, {}, this);
    } else {
      call_->Write(message, this);
    }
    return Await(1);
  }

  bool Read(grpc::ByteBuffer& message) override {
    call_->Read(&message, this);
    return Await(1);
  }

  bool Exchange(const grpc::ByteBuffer& out, grpc::ByteBuffer& in,
                bool spin) override {
    call_->Write(out, this);
    call_->Read(&in, this);
    return Await(2, spin);
  }

  absl::Status Finish() override {
    // The status comes only after all messages have been read.
    for (grpc::ByteBuffer unread; Read(unread);) {
    }
    grpc::Status status;
    call_->Finish(&status, this);
    Await(1);
    finished_ = true;
    return {static_cast<absl::StatusCode>(status.error_code()),
            status.error_message()};
  }

 private:
  bool Await(int operations, bool spin = false) {
    bool all_ok = true;
    void* tag = nullptr;
    for (bool ok = false; operations > 0; --operations) {
      if (!(spin ? NextSoon(queue_, &tag, &ok) : queue_.Next(&tag, &ok))) break;
      all_ok &= ok;
    }
    return all_ok;
  }

  const std::string path_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  bool finished_ = false;
};

class GrpcChannel final : public Channel {
 public:
  GrpcChannel(Socket socket, std::shared_ptr<grpc::Channel> channel)
      : socket_(std::move(socket)), stub_(std::move(channel)) {}

  const Socket& socket() const override { return socket_; }

  std::unique_ptr<Stream> Open(absl::string_view method,
                               const std::string& session,
                               absl::Time deadline) override {
    return std::make_unique<GrpcStream>(stub_, method, session, deadline);
  }

 private:
  const Socket socket_;
  grpc::GenericStub stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Channel>> Channel::Create(
    Socket socket, const std::string& authority) {
  // Never shut down, so that static destructors can still use it.
  static std::once_flag once;
  std::call_once(once, [] {
    WatchForFork();
    WithSignalsBlocked(grpc_init);
  });
  ASSIGN_OR_RETURN(const int descriptor, socket.Duplicate());
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority);
  std::shared_ptr<grpc::Channel> channel;
  WithSignalsBlocked([&] {
    channel = grpc::CreateCustomInsecureChannelFromFd(authority, descriptor,
                                                      arguments);
  });
  return std::make_unique<GrpcChannel>(std::move(socket), std::move(channel));
}

absl::Status Channel::Call(absl::string_view method, const std::string& session,
                           absl::Time deadline,
                           const google::protobuf::MessageLite& request,
                           google::protobuf::MessageLite& response) {
  const std::unique_ptr<Stream> stream = Open(method, session, deadline);
  grpc::ByteBuffer wire;
  if (stream->Write(Encode(request), /*last=*/true)) stream->Read(wire);
  RETURN_IF_ERROR(stream->Finish());
  return Decode(wire, response);
}

}  // namespace polaris::internal
