#include "server/rpc/transport.h"

#include <grpc/grpc.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "proto/await.h"
#include "server/rpc/admission.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/library_logs.h"
#include "server/rpc/network_threads.h"
#include "server/rpc/tls_credentials.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

// What gRPC may buffer for all clients together before it pushes back.
constexpr size_t kNetworkMemory = 2 * kGiB;
constexpr int kStreamsPerConnection = 4096;
constexpr unsigned kMostNetworkThreads = 32;
constexpr auto kShutdownGrace = std::chrono::milliseconds(200);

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
    threads_.reset();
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
    const unsigned cores = std::clamp(std::thread::hardware_concurrency(), 1U,
                                      kMostNetworkThreads);
    threads_ = std::make_unique<NetworkThreads>(
        options_.in_background ? 1 : cores,
        std::bind_front(&GrpcTransport::Poll, this));
    hooks_ = {options_.on_exhausted,
              std::bind_front(&NetworkThreads::NoteBulk, threads_.get())};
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
    GrpcCall::Accept(service, method, *queue_, in_use_, hooks_,
                     [this, &service, method,
                      &route](const std::shared_ptr<GrpcCall>& call) {
                       if (call == nullptr) return;
                       Accept(service, method, route);
                       if (admission_.Admit(route.path, call))
                         route.handler(call);
                     });
  }

  bool Poll(NetworkThreads::Role role) {
    using enum NetworkThreads::Role;
    constexpr auto kBackgroundRest = std::chrono::milliseconds(50);
    if (options_.heartbeat != nullptr && role != kExtra) {
      options_.heartbeat->store(SteadyNow(), std::memory_order_relaxed);
    }
    void* tag = nullptr;
    bool ok = false;
    grpc::CompletionQueue::NextStatus found{};
    if (options_.in_background) {
      found = queue_->AsyncNext(&tag, &ok, gpr_inf_past(GPR_CLOCK_MONOTONIC));
    } else if (role == kAlone) {
      found =
          NextSoon(*queue_, &tag, &ok, gpr_time_from_seconds(1, GPR_TIMESPAN));
    } else {
      const gpr_timespec limit =
          gpr_time_from_nanos(NetworkThreads::kBusyTime.count(), GPR_TIMESPAN);
      found = queue_->AsyncNext(
          &tag, &ok, gpr_convert_clock_type(limit, GPR_CLOCK_MONOTONIC));
    }
    if (found == grpc::CompletionQueue::SHUTDOWN) return false;
    if (found == grpc::CompletionQueue::GOT_EVENT) {
      (*std::unique_ptr<Tag>(static_cast<Tag*>(tag)))(ok);
    } else if (options_.in_background) {
      std::this_thread::sleep_for(kBackgroundRest);
    }
    return true;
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
  std::unique_ptr<NetworkThreads> threads_;
  GrpcCall::Hooks hooks_;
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
