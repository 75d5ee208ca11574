// A daemon in this process, and a client made from the .proto file alone with
// default gRPC settings.
#ifndef TESTS_INTEGRATION_WIRE_FIXTURE_H_
#define TESTS_INTEGRATION_WIRE_FIXTURE_H_

#include <grpcpp/create_channel.h>

#include <deque>

#include "base/log.h"
#include "polaris/v1/accelerator.grpc.pb.h"
#include "server/rpc/server.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"
#include "tests/support/text_proto.h"

namespace polaris::server {

using Stub = v1::Accelerator::Stub;
inline constexpr char kUp[] = "kind: COPY_KIND_HOST_TO_DEVICE";
inline constexpr char kDown[] = "kind: COPY_KIND_DEVICE_TO_HOST";
inline constexpr char kWithin[] = "kind: COPY_KIND_DEVICE_TO_DEVICE";

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

class WireFixture : public testing::Test {
 protected:
  WireFixture() { token_ = Open(); }

  std::string Open() {
    return Call(&Stub::OpenSession, Text("")).value().session();
  }

  // It lives until the test ends.
  grpc::ClientContext* Context() {
    grpc::ClientContext& context = contexts_.emplace_back();
    if (!token_.empty()) context.AddMetadata("polaris-session", token_);
    return &context;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Text& request) {
    Response response;
    const grpc::Status status = (stub_.*method)(Context(), request, &response);
    if (!status.ok()) return FromGrpc(status);
    return response;
  }

  // Sends `header`, then `data` in messages of `chunk` bytes, and returns what
  // comes back.
  template <typename Request, typename Response>
  static absl::StatusOr<std::string> Copy(
      std::unique_ptr<grpc::ClientReaderWriter<Request, Response>> stream,
      const Text& header, const std::string& data, size_t chunk) {
    Request request = header;
    size_t sent = 0;
    do {
      request.set_data(data.substr(sent, chunk));
      stream->Write(std::exchange(request, {}));
    } while ((sent += chunk) < data.size());
    stream->WritesDone();
    std::string received;
    for (Response response; stream->Read(&response);)
      received += response.data();
    const grpc::Status status = stream->Finish();
    if (!status.ok()) return FromGrpc(status);
    return received;
  }
  absl::StatusOr<std::string> Memcpy(const Text& header,
                                     const std::string& data = "",
                                     size_t chunk = kMiB) {
    return Copy(stub_.Memcpy(Context()), header, data, chunk);
  }
  absl::StatusOr<std::string> Memcpy2D(const Text& header,
                                       const std::string& data = "",
                                       size_t chunk = kMiB) {
    return Copy(stub_.Memcpy2D(Context()), header, data, chunk);
  }

  // A buffer that holds `bytes`.
  uint64_t Make(const std::string& bytes) {
    const uint64_t handle =
        Call(&Stub::Malloc, Text("size: $0", bytes.size())).value().handle();
    EXPECT_THAT(Memcpy(Text("$0 destination { handle: $1 } size: $2", kUp,
                            handle, bytes.size()),
                       bytes),
                IsOk());
    return handle;
  }
  std::string Read(uint64_t handle, size_t size) {
    return Memcpy(
               Text("$0 source { handle: $1 } size: $2", kDown, handle, size))
        .value_or("the read failed");
  }
  uint64_t Used() {
    return Call(&Stub::ListDevices, Text(""))
        .value()
        .devices(0)
        .banks(0)
        .used();
  }

  static std::unique_ptr<Server> StartServer() {
    SetLogLevel(LogLevel::kWarning);
    Server::Options options{{"", "127.0.0.1", 0}};
    options.sessions.grace = std::chrono::minutes(10);
    return Server::Start(MakeCards(256 * kMiB), options).value();
  }

  const std::unique_ptr<Server> server_ = StartServer();
  const std::shared_ptr<grpc::Channel> channel_ = grpc::CreateChannel(
      server_->address().ToString(), grpc::InsecureChannelCredentials());
  Stub stub_{channel_};
  std::deque<grpc::ClientContext> contexts_;
  std::string token_;
};

}  // namespace polaris::server

#endif  // TESTS_INTEGRATION_WIRE_FIXTURE_H_
