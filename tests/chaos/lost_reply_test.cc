// When a connection breaks after a call's status has arrived, gRPC may drop the
// messages that were not read yet, and still report success. Or it may replace
// the status with its own, and keep the daemon's trailers. That moment cannot
// be hit on purpose, so a relay does those things here.
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <atomic>
#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "proto/errors.h"
#include "proto/protocol.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

// Starts an operation on a Relay's queue, and returns whether it succeeded.
template <typename Start>
bool Do(Start start) {
  auto* tag = new std::promise<bool>;
  std::future<bool> ok = tag->get_future();
  start(tag);
  return ok.get();
}

struct Loss {
  std::string method;
  // Which of its calls, from 0.
  int call;
  // How many replies get through.
  int kept;
  bool replaces_status = false;
};

// Passes calls on to a daemon, and their replies back, but for `loss`.
class Relay {
 public:
  Relay(const std::string& daemon, Loss loss)
      : stub_(grpc::CreateChannel(daemon, grpc::InsecureChannelCredentials())),
        loss_(std::move(loss)) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                             &port_);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    pump_ = std::jthread([this] { Pump(); });
    acceptor_ = std::jthread([this] { Accept(); });
  }

  ~Relay() {
    server_->Shutdown(std::chrono::system_clock::now());
    acceptor_.join();
    queue_->Shutdown();
  }

  std::string address() const { return absl::StrCat("127.0.0.1:", port_); }
  int dropped() const { return dropped_; }

 private:
  struct Call {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
  };

  void Pump() {
    bool ok = false;
    for (void* tag = nullptr; queue_->Next(&tag, &ok);) {
      const std::unique_ptr<std::promise<bool>> done(
          static_cast<std::promise<bool>*>(tag));
      done->set_value(ok);
    }
  }

  void Accept() {
    for (std::vector<std::jthread> threads;;) {
      auto call = std::make_shared<Call>();
      if (!Do([&](void* tag) {
            service_.RequestCall(&call->context, &call->stream, queue_.get(),
                                 queue_.get(), tag);
          })) {
        return;
      }
      threads.emplace_back([this, call] { PassOn(*call); });
    }
  }

  void PassOn(Call& front) {
    const bool victim = absl::EndsWith(front.context.method(), loss_.method) &&
                        calls_++ == loss_.call;
    const auto context = grpc::ClientContext::FromServerContext(front.context);
    for (const auto& [key, value] : front.context.client_metadata()) {
      if (key != kSessionKey) continue;
      context->AddMetadata(kSessionKey, {value.begin(), value.end()});
    }
    const auto back =
        stub_.PrepareCall(context.get(), front.context.method(), queue_.get());
    Do([&](void* tag) { back->StartCall(tag); });
    const std::jthread requests([&] {
      grpc::ByteBuffer request;
      while (Do([&](void* tag) { front.stream.Read(&request, tag); })) {
        if (!Do([&](void* tag) { back->Write(request, tag); })) return;
      }
      Do([&](void* tag) { back->WritesDone(tag); });
    });
    grpc::ByteBuffer reply;
    for (int i = 0; Do([&](void* tag) { back->Read(&reply, tag); }); ++i) {
      if (victim && i >= loss_.kept) {
        ++dropped_;
      } else {
        Do([&](void* tag) { front.stream.Write(reply, tag); });
      }
    }
    grpc::Status status;
    Do([&](void* tag) { back->Finish(&status, tag); });
    for (const auto& [key, value] : context->GetServerTrailingMetadata()) {
      if (key != kErrorDetailKey) continue;
      front.context.AddTrailingMetadata(kErrorDetailKey,
                                        {value.begin(), value.end()});
    }
    if (victim && loss_.replaces_status) {
      ++dropped_;
      status = {grpc::StatusCode::CANCELLED, "Stream removed"};
    }
    Do([&](void* tag) { front.stream.Finish(status, tag); });
  }

  grpc::GenericStub stub_;
  const Loss loss_;
  std::atomic<int> calls_ = 0;
  std::atomic<int> dropped_ = 0;
  int port_ = 0;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::jthread pump_;
  std::jthread acceptor_;
};

void ExpectUnnoticed(const Loss& loss) {
  const Daemon daemon({"--session_grace=1s", "--log_level=error"});
  const Relay relay(daemon.address(), loss);
  const Device device = Client({relay.address()}).OpenDevice();
  Queue queue = device.CreateQueue();
  // It fits the first window, so neither side waits for what is dropped.
  const std::string bytes = Random(1).Bytes(kChunkBytes * 3 / 2);
  const Buffer buffer = device.Malloc(bytes.size());
  queue.Write(buffer, bytes.data(), bytes.size());
  EXPECT_TRUE(ReadAll(queue, buffer) == bytes);
  EXPECT_GT(relay.dropped(), 0);
}

TEST(LostReplyTest, ToOpenSession) { ExpectUnnoticed({"OpenSession", 0, 0}); }
TEST(LostReplyTest, ToListDevices) { ExpectUnnoticed({"ListDevices", 0, 0}); }
TEST(LostReplyTest, ToAnUpload) { ExpectUnnoticed({"Memcpy2D", 0, 0}); }
TEST(LostReplyTest, AllOfADownload) { ExpectUnnoticed({"Memcpy2D", 1, 0}); }
TEST(LostReplyTest, TheEndOfADownload) { ExpectUnnoticed({"Memcpy2D", 1, 1}); }

TEST(LostReplyTest, TheStatusOfAFailedCopy) {
  const Daemon daemon({"--session_grace=1s", "--log_level=error"});
  const Relay relay(daemon.address(),
                    {"Memcpy2D", 0, 0, /*replaces_status=*/true});
  const Device device = Client({relay.address()}).OpenDevice();
  std::string host(kChunkBytes, '?');
  const Buffer buffer = device.Malloc(host.size());
  EXPECT_THAT(
      [&] {
        device.CreateQueue().Read(host.data(), buffer.At(1), host.size());
      },
      ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
  EXPECT_GT(relay.dropped(), 0);
}

}  // namespace
}  // namespace polaris
