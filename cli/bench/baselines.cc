#include "cli/bench/baselines.h"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cerrno>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/address.h"
#include "base/bytes.h"
#include "base/status.h"
#include "subprocess/child.h"

namespace polaris::bench {
namespace {

// The byte that begins each TCP copy.
constexpr std::byte kToServer{1};
constexpr std::byte kToClient{2};

// Both ends of a TCP connection.
absl::StatusOr<std::pair<int, int>> TcpPair(Route route) {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const absl::Cleanup close_listener = [listener] { close(listener); };
  const int near = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in name{AF_INET, 0, {inet_addr(route.listen)}, {}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof(name);
  const bool listening = bind(listener, address, size) == 0 &&
                         listen(listener, 1) == 0 &&
                         getsockname(listener, address, &size) == 0;
  name.sin_addr = {inet_addr(route.connect)};
  if (!listening || connect(near, address, size) != 0) {
    return absl::ErrnoToStatus(errno,
                               "cannot connect to the baseline's server");
  }
  const int far = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  const int yes = 1;
  for (const int end : {near, far}) {
    setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  }
  return std::pair(near, far);
}

void ServeTcp(Wire& wire, size_t size) {
  std::vector<std::byte> buffer(size, std::byte{1});
  for (std::byte order{}; wire.Receive({&order, 1});) {
    if (order == kToClient) {
      wire.Send(buffer);
    } else if (wire.Receive(buffer)) {
      wire.Send({&order, 1});
    }
  }
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentials(
    const std::optional<TlsFiles>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

bool Await(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  return queue.Next(&tag, &ok) && ok;
}

// The child process: tells its gRPC port over `socket`, and serves both.
[[noreturn]] void Serve(int socket, size_t size, Route route,
                        const std::optional<TlsFiles>& tls) {
  Wire wire(socket);
  if (tls && !wire.AcceptTls(*tls)) _exit(1);
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(std::string(route.listen) + ":0",
                           ServerCredentials(tls), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  wire.Send(AsBytes(&port, sizeof(port)));
  std::thread(ServeTcp, std::ref(wire), size).detach();

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, queue.get(), queue.get(), &context);
  for (grpc::ByteBuffer message; Await(*queue);) {
    stream.Read(&message, &context);
    if (!Await(*queue)) break;
    stream.Write(message, &context);
  }
  _exit(0);
}

absl::Status Checked(bool ok) {
  return ok ? absl::OkStatus()
            : absl::UnavailableError("the baseline's server has gone");
}

class ForkedBaselines final : public Baselines {
 public:
  ForkedBaselines(Child server, int socket)
      : server_(std::move(server)), wire_(socket) {}

  absl::Status Connect(Route route, const std::optional<TlsFiles>& tls) {
    has_tls_ = tls.has_value();
    RETURN_IF_ERROR(Checked(!has_tls_ || wire_.ConnectTls()));
    Address address{"", route.connect, 0};
    RETURN_IF_ERROR(Checked(
        wire_.Receive(std::as_writable_bytes(std::span(&address.port, 1)))));
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
    stub_.emplace(grpc::CreateCustomChannel(
        "ipv4:" + address.ToString(),
        tls ? grpc::SslCredentials({tls->authority, "", ""})
            : grpc::InsecureChannelCredentials(),
        arguments));
    echo_ =
        stub_->PrepareCall(&context_, "/polaris.v1.Accelerator/Echo", &queue_);
    echo_->StartCall(this);
    return Checked(Await(queue_));
  }

  const char* wire_name() const override {
    return has_tls_ ? "plain OpenSSL" : "plain TCP";
  }

  absl::Status TcpSend(std::span<std::byte> bytes) override {
    std::byte done{};
    return Checked(wire_.Send({&kToServer, 1}) && wire_.Send(bytes) &&
                   wire_.Receive({&done, 1}));
  }

  absl::Status TcpReceive(std::span<std::byte> bytes) override {
    return Checked(wire_.Send({&kToClient, 1}) && wire_.Receive(bytes));
  }

  absl::Status Echo(std::span<const std::byte> payload) override {
    const grpc::Slice slice(payload.data(), payload.size());
    grpc::ByteBuffer reply;
    echo_->Write({&slice, 1}, this);
    echo_->Read(&reply, this);
    const bool first = Await(queue_);
    return Checked(Await(queue_) && first && reply.Length() == payload.size());
  }

 private:
  Child server_;
  Wire wire_;
  bool has_tls_ = false;
  std::optional<grpc::GenericStub> stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> echo_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Baselines>> Baselines::Start(
    size_t size, Route route, const std::optional<TlsFiles>& tls) {
  ASSIGN_OR_RETURN(const auto ends, TcpPair(route));
  absl::StatusOr<Child> server = Child::Fork([&]() -> int {
    close(ends.first);
    Serve(ends.second, size, route, tls);
  });
  close(ends.second);
  RETURN_IF_ERROR(server.status());
  auto baselines =
      std::make_unique<ForkedBaselines>(*std::move(server), ends.first);
  RETURN_IF_ERROR(baselines->Connect(route, tls));
  return baselines;
}

}  // namespace polaris::bench
