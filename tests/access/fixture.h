// A daemon in this process with TLS and tenants, and raw calls to it.
#ifndef TESTS_ACCESS_FIXTURE_H_
#define TESTS_ACCESS_FIXTURE_H_

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>

#include "base/log.h"
#include "proto/chunk_codec.h"
#include "server/rpc/server.h"
#include "tests/access/certificates.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"
#include "tests/support/text_proto.h"

namespace polaris::server {

inline auto IsUnknown(const std::string& text) {
  return Fails(absl::StatusCode::kUnauthenticated, text);
}
inline auto IsLost(const std::string& text = "") {
  return Fails(absl::StatusCode::kNotFound, text);
}
inline auto IsUnavailable() {
  return Fails(absl::StatusCode::kUnavailable, "");
}

// One connection, and what its calls carry.
struct Visitor {
  std::shared_ptr<grpc::Channel> channel;
  std::string authorization = {};
  std::string session = {};
};

// Any RPC, as a stream each way. It is cancelled when it is destroyed.
class RawCall {
 public:
  // `method` is a path, or the name of one of Accelerator's.
  RawCall(const Visitor& visitor, const std::string& method)
      : path_(method[0] == '/' ? method : "/polaris.v1.Accelerator/" + method) {
    if (!visitor.authorization.empty()) {
      context_.AddMetadata("authorization", visitor.authorization);
    }
    context_.AddMetadata("polaris-session", visitor.session);
    // It only ends a failing test.
    context_.set_deadline(std::chrono::system_clock::now() +
                          std::chrono::seconds(30));
    call_ = grpc::GenericStub(visitor.channel)
                .PrepareCall(&context_, path_, &queue_);
    call_->StartCall(this);
    started_ = Await();
  }
  ~RawCall() { context_.TryCancel(); }

  bool Write(const google::protobuf::MessageLite& message) {
    if (!started_) return false;
    call_->Write(Encode(message), this);
    return Await();
  }
  bool Read(google::protobuf::MessageLite& message) {
    if (!started_) return false;
    grpc::ByteBuffer wire;
    call_->Read(&wire, this);
    return Await() && Decode(wire, message).ok();
  }
  absl::Status Finish() {
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    return {static_cast<absl::StatusCode>(status.error_code()),
            status.error_message()};
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  const std::string path_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  bool started_ = false;
};

// A unary call. The default types suit any empty request or unread response.
template <typename Response = v1::FreeResponse,
          typename Request = v1::RenewSessionRequest>
absl::StatusOr<Response> Ask(const Visitor& visitor, const std::string& method,
                             const Request& request = {}) {
  RawCall call(visitor, method);
  Response response;
  if (call.Write(request)) call.Read(response);
  absl::Status status = call.Finish();
  if (!status.ok()) return status;
  return response;
}

// The daemon's log, from construction on.
class CapturedLog {
 public:
  CapturedLog() {
    SetLogLevel(LogLevel::kInfo);
    testing::internal::CaptureStderr();
  }
  ~CapturedLog() { text(); }

  // Ends the capture.
  const std::string& text() {
    if (!text_) text_ = testing::internal::GetCapturedStderr();
    SetLogLevel(LogLevel::kError);
    return *text_;
  }
  int Count(absl::string_view part) {
    int count = 0;
    for (size_t at = 0;
         (at = text().find(std::string(part), at)) != std::string::npos; ++at) {
      ++count;
    }
    return count;
  }

 private:
  std::optional<std::string> text_;
};

class AccessFixture : public testing::Test {
 protected:
  AccessFixture() {
    SetLogLevel(LogLevel::kError);
    options_.sessions.grace = std::chrono::minutes(10);
    const KeyPair own = authority_.IssueForLoopback();
    options_.tls = {WriteTestFile("daemon.crt", own.certificate),
                    WriteTestFile("daemon.key", own.key),
                    WriteTestFile("clients.crt", authority_.certificate())};
    options_.config = WriteConfig(
        "tenant { name: 'alice' $0 certificate_name: 'alice.example' } "
        "tenant { name: 'bob' $1 certificate_name: 'bob' }");
  }

  // $0, $1 and $2 stand for the tokens "a-secret", "b-secret" and "c-secret".
  static std::string WriteConfig(absl::string_view tenants) {
    const auto field = [](const char* token) {
      return "token_sha256: '" + Sha256(token) + "'";
    };
    return WriteTestFile(
        "config", "version: 1\n" + absl::Substitute(tenants, field("a-secret"),
                                                    field("b-secret\n"),
                                                    field("c-secret\r\n")));
  }
  absl::Status Reconfigure(absl::string_view tenants) {
    WriteConfig(tenants);
    return server_->ReloadConfig();
  }

  void Start() { server_ = Server::Start(cards_, options_).value(); }

  // On a new connection. The daemon is checked against `authority`.
  Visitor Connect(const std::string& token = "", const KeyPair& own = {},
                  const CertificateAuthority* authority = nullptr) const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    // Recent gRPC would check the certificate against a Unix socket's path.
    if (server_->address().is_unix())
      arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    const auto credentials =
        options_.tls.key.empty()
            ? grpc::InsecureChannelCredentials()
            : grpc::SslCredentials(
                  {(authority ? *authority : authority_).certificate(), own.key,
                   own.certificate});
    return {grpc::CreateCustomChannel(server_->address().ToString(),
                                      credentials, arguments),
            token.empty() ? "" : "Bearer " + token};
  }

  static absl::Status Open(Visitor& visitor) {
    const auto response = Ask<v1::OpenSessionResponse>(visitor, "OpenSession");
    if (response.ok()) visitor.session = response->session();
    return response.status();
  }
  Visitor InSession(const std::string& token) const {
    Visitor visitor = Connect(token);
    EXPECT_THAT(Open(visitor), IsOk());
    return visitor;
  }

  const CertificateAuthority authority_;
  const std::shared_ptr<Cards> cards_ = MakeCards(64 * kMiB);
  Server::Options options_{{"", "127.0.0.1", 0}};
  std::unique_ptr<Server> server_;
};

}  // namespace polaris::server

#endif  // TESTS_ACCESS_FIXTURE_H_
