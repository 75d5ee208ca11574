#include "server/rpc/transport.h"

#include <grpc/grpc.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/server_posix.h>
#include <grpcpp/support/async_stream.h>

#include <chrono>
#include <future>
#include <map>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "proto/await.h"
#include "proto/errors.h"
#include "server/rpc/admission.h"
#include "server/rpc/library_logs.h"
#include "server/rpc/tls_credentials.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// What gRPC may buffer for all clients together before it pushes back.
constexpr size_t kNetworkMemory = 2 * kGiB;
constexpr int kStreamsPerConnection = 4096;
constexpr auto kShutdownGrace = std::chrono::milliseconds(200);

// What the completion queue gives back. It is called once and deleted.
using Tag = absl::AnyInvocable<void(bool ok)>;
using StatusHook = std::function<void(const absl::Status&)>;
using Stream =
    grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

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
  // Waits for a call of the method. `then` learns whether one came. `in_use` is
  // held for as long as the call may use the queue.
  static void Accept(RawService& service, int method,
                     grpc::ServerCompletionQueue& queue,
                     std::shared_ptr<void> in_use,
                     const StatusHook& on_exhausted,
                     absl::AnyInvocable<void(std::shared_ptr<GrpcCall>)> then) {
    auto call = std::make_shared<GrpcCall>();
    call->rpc_->in_use = std::move(in_use);
    call->on_exhausted_ = on_exhausted;
    Tag* ended = new Tag([call](bool) { call->Ended(); });
    call->rpc_->context.AsyncNotifyWhenDone(ended);
    service.RequestAsyncBidiStreaming(
        method, &call->rpc_->context, &call->rpc_->stream, &queue, &queue,
        new Tag([call, ended, then = std::move(then)](bool ok) mutable {
          if (!ok) delete ended;  // gRPC returns it only for a real call.
          then(ok ? call : nullptr);
        }));
  }

  absl::string_view Metadata(absl::string_view key) const override {
    const auto& entries = rpc_->context.client_metadata();
    const auto found = entries.find({key.data(), key.size()});
    if (found == entries.end()) return {};
    return {found->second.data(), found->second.size()};
  }

  Peer peer() const override { return Peer::FromUri(rpc_->context.peer()); }

  bool Certificate(std::vector<std::string>& names) const override {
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

  void OnEnd(absl::AnyInvocable<void()> ended) override {
    on_end_.push_back(std::move(ended));
  }

  void Read(absl::AnyInvocable<void(grpc::ByteBuffer*)> then) override {
    MutexLock lock(mutex_);
    if (closed_) return;
    rpc_->stream.Read(&received_,
                      Track([this, then = std::move(then)](bool ok) mutable {
                        grpc::ByteBuffer message;
                        message.Swap(&received_);
                        then(ok ? &message : nullptr);
                      }));
  }

  void Write(const grpc::ByteBuffer& message,
             absl::AnyInvocable<void()> then) override {
    MutexLock lock(mutex_);
    if (closed_) return;
    writing_ = true;
    rpc_->stream.Write(message,
                       Track([this, then = std::move(then)](bool ok) mutable {
                         {
                           MutexLock lock(mutex_);
                           writing_ = false;
                         }
                         if (ok) then();
                       }));
  }

  void Reply(const grpc::ByteBuffer& message) override {
    MutexLock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    rpc_->stream.WriteAndFinish(message, {}, grpc::Status::OK,
                                Track([](bool) {}));
  }

  void Finish(const absl::Status& status) override {
    const std::string message(status.message());
    if (on_exhausted_ && absl::IsResourceExhausted(status))
      on_exhausted_(status);
    MutexLock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    if (writing_) {
      grpc_call_cancel_with_status(
          rpc_->context.c_call(),
          static_cast<grpc_status_code>(status.raw_code()), message.c_str(),
          nullptr);
    } else {
      if (!status.ok()) {
        rpc_->context.AddTrailingMetadata(
            kErrorDetailKey,
            DetailOf(status).value_or(v1::ErrorDetail()).SerializeAsString());
      }
      rpc_->stream.Finish(
          {static_cast<grpc::StatusCode>(status.raw_code()), message},
          Track([](bool) {}));
    }
  }

 private:
  struct Rpc {
    std::shared_ptr<void> in_use;
    grpc::ServerContext context;
    Stream stream{&context};
  };

  template <typename Then>
  Tag* Track(Then then) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ++in_flight_;
    return new Tag(
        [self = shared_from_this(), then = std::move(then)](bool ok) mutable {
          then(ok);
          self->OnOperationComplete();
        });
  }

  void Ended() {
    {
      MutexLock lock(mutex_);
      closed_ = true;
    }
    for (auto& ended : std::exchange(on_end_, {})) ended();
    OnOperationComplete();
  }

  // gRPC's part goes as soon as it can: a running kernel may hold this object
  // for long, and the server cannot stop while a ServerContext lives.
  void OnOperationComplete() {
    MutexLock lock(mutex_);
    if (--in_flight_ == 0) rpc_.reset();
  }

  StatusHook on_exhausted_;
  Mutex mutex_;
  // Released under the lock when the last operation completes, so the handler
  // can read it without the lock when the call arrives.
  std::unique_ptr<Rpc> rpc_ = std::make_unique<Rpc>();
  // Tags that gRPC holds, beginning with the one for the call's end.
  int in_flight_ ABSL_GUARDED_BY(mutex_) = 1;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  grpc::ByteBuffer received_;
  std::vector<absl::AnyInvocable<void()>> on_end_;
};

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(std::vector<Route> routes, Admission& admission,
                Options options)
      : routes_(std::move(routes)),
        admission_(admission),
        options_(std::move(options)) {}

  ~GrpcTransport() override {
    if (server_) {
      {
        MutexLock lock(mutex_);
        in_use_.reset();
      }
      server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
      // Handlers may still run, and gRPC aborts if they find the queue shut.
      unused_.get_future().wait();
    }
    queue_->Shutdown();
    thread_.join();
  }

  absl::Status Start() {
    // Never balanced: shutting gRPC down can wait 10 s for one of its pollers.
    grpc_init();
    CaptureLibraryLogs();
    credentials_ =
        options_.tls
            ? std::make_shared<TlsCredentials>(*std::move(options_.tls))
            : grpc::InsecureServerCredentials();
    grpc::ServerBuilder builder;
    Configure(builder);
    builder.AddChannelArgument(
        GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
        static_cast<int>(options_.handshake_timeout.count()));
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        credentials_);
    std::vector<std::pair<RawService*, int>> methods;
    for (const Route& route : routes_) {
      RawService& service =
          services_[route.path.substr(0, route.path.rfind('/'))];
      methods.emplace_back(&service, service.Add(route.path));
    }
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    thread_ = std::thread([this] { Poll(); });
    if (!server_) return absl::InternalError("gRPC did not start");
    for (size_t i = 0; i < routes_.size(); ++i) {
      Accept(*methods[i].first, methods[i].second, routes_[i]);
    }
    return absl::OkStatus();
  }

  void Adopt(int listening, int connection) override {
    // The acceptor would give all peers of a Unix socket one name. This way
    // each is named by its descriptor; see tests/access/peer_names_test.cc. But
    // this way knows no TLS.
    if (options_.on_unix_socket && !options_.tls) {
      return grpc::AddInsecureChannelFromFd(server_.get(), connection);
    }
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters
        parameters{listening, connection, {}};
    acceptor_->HandleNewConnection(&parameters);
  }

 private:
  static void Configure(grpc::ServerBuilder& builder) {
    builder.SetMaxReceiveMessageSize(limits::kMessageBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kNetworkMemory));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                               kStreamsPerConnection);
    // Its statistics cost time for each message, and nothing serves them.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    // By default a client that sends keepalive pings is thrown out.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(
        GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    // The size limit would apply only before a message is inflated.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  }

  void Accept(RawService& service, int method, const Route& route) {
    MutexLock lock(mutex_);
    if (!in_use_) return;
    GrpcCall::Accept(service, method, *queue_, in_use_, options_.on_exhausted,
                     [this, &service, method,
                      &route](const std::shared_ptr<GrpcCall>& call) {
                       if (call == nullptr) return;
                       Accept(service, method, route);
                       if (admission_.Admit(route.path, call))
                         route.handler(call);
                     });
  }

  // One thread: gRPC lets only one poll at a time, and with two, most messages
  // would pay for a hand-over between them.
  void Poll() {
    constexpr auto kBackgroundRest = std::chrono::milliseconds(50);
    const gpr_timespec beat = gpr_time_from_seconds(1, GPR_TIMESPAN);
    for (;;) {
      if (options_.heartbeat != nullptr) {
        options_.heartbeat->store(SteadyNow(), std::memory_order_relaxed);
      }
      void* tag = nullptr;
      bool ok = false;
      const auto found =
          options_.in_background
              ? queue_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC))
              : NextSoon(*queue_, &tag, &ok, beat);
      if (found == grpc::CompletionQueue::SHUTDOWN) return;
      if (found == grpc::CompletionQueue::GOT_EVENT) {
        (*std::unique_ptr<Tag>(static_cast<Tag*>(tag)))(ok);
      } else if (options_.in_background) {
        std::this_thread::sleep_for(kBackgroundRest);
      }
    }
  }

  const std::vector<Route> routes_;
  Admission& admission_;
  // Start() moves the files out of `tls`, which stays set.
  Options options_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::map<std::string, RawService> services_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::thread thread_;
  Mutex mutex_;
  std::promise<void> unused_;
  // Null once no more calls are accepted.
  std::shared_ptr<void> in_use_ ABSL_GUARDED_BY(mutex_){
      this, [this](void*) { unused_.set_value(); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Start(
    std::vector<Route> routes, Admission& admission, Options options) {
  auto transport = std::make_unique<GrpcTransport>(std::move(routes), admission,
                                                   std::move(options));
  RETURN_IF_ERROR(transport->Start());
  return transport;
}

}  // namespace polaris::server
