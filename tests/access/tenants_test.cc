// Who is let in, what they may use, and changes to that.
#include <google/protobuf/descriptor.pb.h>

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "server/rpc/admission.h"
#include "server/rpc/reflection.pb.h"
#include "server/rpc/routes.h"
#include "tests/access/fixture.h"

namespace polaris::server {
namespace {

using testing::HasSubstr;
using testing::Not;

using TenantsTest = AccessFixture;
using TlsTest = AccessFixture;

constexpr const char* kReflection[] = {
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"};

// A Submit stream that the daemon has begun to serve.
std::unique_ptr<RawCall> OpenStream(const Visitor& visitor, int queue = 1) {
  auto stream = std::make_unique<RawCall>(visitor, "Submit");
  const v1::SubmitRequest wait =
      Text("commands { wait { order { queue: $0 sequence: 1 } } }", queue);
  v1::SubmitResponse response;
  EXPECT_TRUE(stream->Write(wait) && stream->Read(response));
  return stream;
}

TEST_F(TenantsTest, EveryRpcButHealthRefusesAStrangerBeforeItsBody) {
  Start();
  // The daemon's own list, so that a service added later is covered too.
  std::vector<std::string> paths(std::begin(kReflection),
                                 std::end(kReflection));
  const Visitor alice = InSession("a-secret");
  RawCall mirror(alice, kReflection[1]);
  const auto ask = [&](const reflection::Request& request) {
    reflection::Response response;
    EXPECT_TRUE(mirror.Write(request) && mirror.Read(response));
    return response;
  };
  const reflection::Response list = ask(Text("list_services: ''"));
  for (const auto& service : list.services().service()) {
    google::protobuf::FileDescriptorProto file;
    ASSERT_TRUE(file.ParseFromString(
        ask(Text("symbol: '$0'", service.name())).files().file(0)));
    if (service.name() == "grpc.health.v1.Health") continue;
    for (const auto& method : file.service(0).method()) {
      paths.push_back("/" + service.name() + "/" + method.name());
    }
  }
  EXPECT_EQ(ask(Text("symbol: 'absent'")).failure().code(), 5);
  ASSERT_EQ(paths.size(),
            2 + v1::Command::descriptor()->file()->service(0)->method_count());

  for (const char* token : {"", "wrong"}) {
    Visitor stranger = Connect(token);
    stranger.session = alice.session;
    for (const std::string& path : paths) {
      EXPECT_THAT(RawCall(stranger, path).Finish(), IsUnknown("token")) << path;
    }
    EXPECT_THAT(Ask(stranger, "/grpc.health.v1.Health/Check"), IsOk());
  }
}

TEST_F(TenantsTest, WithNoConfigOnlyTheFlagAllowsUploads) {
  for (const bool allowed : {false, true}) {
    TenantRegistry::Policy policy;
    policy.allow_upload = allowed;
    EXPECT_EQ(TenantRegistry(policy).Tenants().at(0)->settings()->upload,
              allowed);
  }
  options_.allow_upload = true;
  EXPECT_THAT(Server::Start(cards_, options_), IsInvalid("set `upload: true`"));
}

TEST_F(TenantsTest, ATokenIsKnownByItsHashAndNeverRepeated) {
  options_.config = WriteConfig(
      "tenant { name: 'alice' $0 $2 } tenant { name: 'bob' $1 } "
      "tenant { name: 'guest' anonymous: true }");
  Start();
  CapturedLog log;
  Visitor visitor = Connect();
  for (const char* good :
       {"Bearer a-secret", "bearer  b-secret", "Bearer c-secret", ""}) {
    visitor.authorization = good;
    EXPECT_THAT(Open(visitor), IsOk());
  }
  for (const std::string& bad : std::vector<std::string>{
           "Bearer a-secre", "Bearer a-secret2", "Bearer A-secret", "a-secret",
           "Basic a-secret", "Bearer ", "Bearer " + Sha256("a-secret")}) {
    visitor.authorization = bad;
    const absl::Status status = Open(visitor);
    EXPECT_THAT(status, IsUnknown("")) << bad;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("secre")));
  }
  EXPECT_EQ(log.Count("of tenant alice opened from 127.0.0.1:"), 2);
  EXPECT_EQ(log.Count("of tenant bob opened"), 1);
  EXPECT_EQ(log.Count("of tenant guest opened"), 1);
  EXPECT_EQ(log.Count("refused 127.0.0.1:"), 5);
  EXPECT_EQ(log.Count("secre") + log.Count(visitor.session), 0);
}

TEST_F(TenantsTest, ACertificateIsKnownByAnyOfItsNames) {
  Start();
  const auto renew = [&](const Visitor& owner, const KeyPair& own,
                         const std::string& token = "") {
    Visitor visitor = Connect(token, own);
    visitor.session = owner.session;
    return Ask(visitor, "RenewSession");
  };
  const Visitor alice = InSession("a-secret");
  const Visitor bob = InSession("b-secret");
  EXPECT_THAT(renew(alice, authority_.Issue("x", "DNS:y,DNS:alice.example")),
              IsOk());
  EXPECT_THAT(renew(bob, authority_.Issue("bob", "DNS:y")), IsOk());
  EXPECT_THAT(renew(bob, authority_.Issue("eve")), IsUnknown("\"eve\""));
  EXPECT_THAT(renew(bob, authority_.Issue("bob", "DNS:alice.example")),
              IsUnknown("two tenants"));
  EXPECT_THAT(renew(alice, authority_.Issue("bob"), "a-secret"), IsOk());
  EXPECT_THAT(renew(bob, authority_.Issue("bob"), "wrong"), IsUnknown("token"));
  EXPECT_THAT(renew(bob, authority_.Issue("bob", "", -1)), IsUnavailable());
  EXPECT_THAT(renew(bob, CertificateAuthority().Issue("bob")), IsUnavailable());
}

TEST_F(TenantsTest, WithNoConfigAnyCertificateOfTheAuthorityIsTheOneTenant) {
  options_.config.clear();
  Start();
  CapturedLog log;
  Visitor visitor = Connect("", authority_.Issue("anyone"));
  EXPECT_THAT(Open(visitor), IsOk());
  EXPECT_THAT(Ask(Connect("a-secret"), "ListDevices"),
              IsUnknown("needs a client certificate"));
  EXPECT_THAT(log.text(), HasSubstr("of tenant default opened"));
}

TEST_F(TenantsTest, AnotherTenantsSessionIsOneThatNeverWas) {
  Start();
  const Visitor alice = InSession("a-secret");
  Visitor bob = Connect("b-secret");
  for (const char* method :
       {"RenewSession", "CloseSession", "Malloc", "Free", "Memcpy", "Memset",
        "Memcpy2D", "RunKernel", "Submit"}) {
    bob.session = std::string(32, '0');
    const absl::Status unknown = Ask(bob, method).status();
    EXPECT_THAT(unknown, IsLost());
    bob.session = alice.session;
    EXPECT_EQ(Ask(bob, method).status(), unknown) << method;
  }
  EXPECT_THAT(Ask(alice, "RenewSession"), IsOk());
}

TEST_F(TenantsTest, ARevokedTokenLosesItsSessionsAndStreams) {
  WriteConfig("tenant { name: 'alice' $0 $2 } tenant { name: 'bob' $1 }");
  Start();
  Visitor revoked = InSession("a-secret");
  Visitor rotated = InSession("a-secret");
  const Visitor bob = InSession("b-secret");
  const auto bobs = OpenStream(bob);
  const auto old_stream = OpenStream(rotated);
  RawCall mirror(revoked, kReflection[0]);
  reflection::Response answer;
  ASSERT_TRUE(mirror.Write(reflection::Request()) && mirror.Read(answer));
  rotated.authorization = "Bearer c-secret";
  const auto new_stream = OpenStream(rotated, 2);

  ASSERT_THAT(Reconfigure("tenant { name: 'alice' $2 }"), IsOk());
  EXPECT_THAT(mirror.Finish(), IsUnknown("revoked"));
  EXPECT_THAT(old_stream->Finish(), IsUnknown("revoked"));
  EXPECT_THAT(bobs->Finish(), IsUnknown("revoked"));
  EXPECT_THAT(Ask(bob, "RenewSession"), IsUnknown("token"));
  EXPECT_THAT(Ask(revoked, "RenewSession"), IsUnknown("token"));
  revoked.authorization = rotated.authorization;
  EXPECT_THAT(Ask(revoked, "RenewSession"), IsLost("the operator revoked"));

  const v1::SubmitRequest wait =
      Text("commands { wait { order { queue: 2 sequence: 2 } } }");
  v1::SubmitResponse response;
  EXPECT_TRUE(new_stream->Write(wait) && new_stream->Read(response));
}

TEST_F(TenantsTest, ATokenThatMovesToAnotherTenantTakesNoSessionAlong) {
  Start();
  const Visitor alice = InSession("a-secret");
  ASSERT_THAT(
      Reconfigure("tenant { name: 'alice' $1 } tenant { name: 'bob' $0 }"),
      IsOk());
  EXPECT_THAT(Ask(alice, "RenewSession"), IsLost());
}

TEST_F(TenantsTest, NewLimitsApplyAtOnceAndABadFileChangesNothing) {
  Start();
  Visitor alice = InSession("a-secret");
  ASSERT_THAT(Reconfigure("tenant { name: 'alice' $0 sessions: 1 }"), IsOk());
  const auto full = IsExhausted("limit of 1 sessions for tenant alice");
  EXPECT_THAT(Open(alice), full);
  EXPECT_THAT(Reconfigure("tenant { name: 'alice' $0 sessions: 9 }\n"
                          "tenant { name: 'bob' weight: 0 }"),
              IsInvalid("config: line 3: weight"));
  std::filesystem::remove(options_.config);
  EXPECT_THAT(server_->ReloadConfig(), IsLost("No such file"));
  EXPECT_THAT(Open(alice), full);
  EXPECT_THAT(Ask(alice, "CloseSession"), IsOk());
  EXPECT_THAT(Open(alice), IsOk());
}

TEST_F(TenantsTest, NewQuotasAndRightsApplyToOpenSessions) {
  Start();
  const Visitor alice = InSession("a-secret");
  const v1::MallocRequest malloc = Text("size: $0", 2 * kMiB);
  const v1::InjectFaultRequest fault = Text("fault: FAULT_PLUG");
  const auto kernels = [&] {
    return Ask<v1::ListDevicesResponse>(alice, "ListDevices")
        .value()
        .devices(0)
        .kernels_size();
  };
  EXPECT_THAT(Ask(alice, "Malloc", malloc), IsOk());
  EXPECT_THAT(Ask(alice, "InjectFault", fault),
              Fails(absl::StatusCode::kPermissionDenied, "tenant alice"));
  EXPECT_GT(kernels(), 0);
  ASSERT_THAT(Reconfigure("tenant { name: 'alice' $0 memory: '3M' "
                          "xclbin: 'other' administrator: true }"),
              IsOk());
  EXPECT_THAT(Ask(alice, "Malloc", malloc), IsExhausted("for tenant alice"));
  EXPECT_THAT(Ask(alice, "InjectFault", fault), IsOk());
  EXPECT_EQ(kernels(), 0);
}

TEST_F(TenantsTest, ATenantWithAllItsSessionsLeavesRoomForOthers) {
  Start();
  std::vector<Visitor> sessions(limits::kSessionsPerTenant,
                                Connect("a-secret"));
  for (Visitor& each : sessions) ASSERT_THAT(Open(each), IsOk());
  EXPECT_THAT(Ask(sessions[0], "OpenSession"),
              IsExhausted("limit of 1024 sessions for tenant alice"));
  std::vector<std::unique_ptr<RawCall>> streams(500);
  for (size_t i = 0; i < streams.size(); ++i) {
    streams[i] = OpenStream(sessions[i]);
  }
  EXPECT_THAT(Ask(InSession("b-secret"), "Malloc"), IsOk());
}

// Real calls in these numbers would take most of a minute.
class IdleCall final : public Call {
 public:
  IdleCall(const char* authorization, const char* host)
      : authorization_(authorization), host_(host) {}

  absl::string_view Metadata(absl::string_view) const override {
    return authorization_;
  }
  Peer peer() const override { return {host_, 9}; }
  bool Certificate(std::vector<std::string>&) const override { return false; }
  void OnEnd(absl::AnyInvocable<void()> ended) override {
    end = std::move(ended);
  }
  void Read(absl::AnyInvocable<void(grpc::ByteBuffer*)>) override {}
  void Write(const grpc::ByteBuffer&, absl::AnyInvocable<void()>) override {}
  void Reply(const grpc::ByteBuffer&) override {}
  void Finish(const absl::Status& why) override { status = why; }

  absl::AnyInvocable<void()> end;
  absl::Status status;

 private:
  const char* const authorization_;
  const char* const host_;
};

TEST_F(TenantsTest, ATenantWithAllItsCallsLeavesRoomForOthers) {
  TenantRegistry roster(
      {.config =
           WriteConfig("tenant { name: 'alice' $0 } tenant { name: 'bob' $1 } "
                       "tenant { name: 'guest' anonymous: true }")});
  ASSERT_THAT(roster.Load(), IsOk());
  Admission admission(roster, nullptr, nullptr);
  const auto call = [&](const char* authorization, const char* host = "::1") {
    auto made = std::make_shared<IdleCall>(authorization, host);
    const bool admitted = admission.Admit("/any", made);
    EXPECT_EQ(admitted, made->status.ok());
    return made;
  };
  EXPECT_THAT(call("Bearer a-secret", "192.0.2.1")->status,
              IsUnknown("plaintext"));
  const auto first = call("Bearer a-secret");
  for (uint64_t i = 1; i < limits::kCallsPerTenant; ++i) {
    ASSERT_TRUE(call("Bearer a-secret")->status.ok());
  }
  EXPECT_THAT(call("Bearer a-secret")->status,
              IsExhausted("limit of 16384 open calls for tenant alice"));
  const auto renewal = std::make_shared<IdleCall>("Bearer a-secret", "::1");
  EXPECT_TRUE(admission.Admit("/polaris.v1.Accelerator/RenewSession", renewal));
  for (uint64_t i = 0; i < limits::kCallsPerTenant; ++i) {
    ASSERT_TRUE(call("Bearer b-secret")->status.ok());
  }
  EXPECT_THAT(call("")->status,
              IsExhausted("limit of 32768 open calls in this daemon"));
  first->end();
  EXPECT_THAT(call("Bearer a-secret")->status, IsOk());
}

TEST_F(TlsTest, WithNoClientAuthorityOnlyTokensCount) {
  const KeyPair own = authority_.Issue("bob", "IP:127.0.0.1");
  options_.tls = {
      WriteTestFile("c", own.certificate + authority_.certificate()),
      WriteTestFile("k", own.key)};
  Start();
  EXPECT_THAT(Ask(Connect("a-secret"), "ListDevices"), IsOk());
  EXPECT_THAT(Ask(Connect("", own), "ListDevices"), IsUnknown("needs a token"));
}

TEST_F(TlsTest, ABadFileIsNamedAtTheStart) {
  const KeyPair good = authority_.IssueForLoopback();
  const KeyPair expired = authority_.Issue("old", "", -1);
  const auto start = [&](const std::string& certificate, const std::string& key,
                         const std::string& client_ca) {
    options_.tls = {WriteTestFile("c", certificate), WriteTestFile("k", key),
                    WriteTestFile("a", client_ca)};
    return Server::Start(cards_, options_).status();
  };
  const std::string& ca = authority_.certificate();
  EXPECT_THAT(start(good.certificate, expired.key, ca),
              IsInvalid("/k: it does not match the first certificate in"));
  EXPECT_THAT(start(expired.certificate, expired.key, ca),
              IsInvalid("/c: it has expired"));
  EXPECT_THAT(start("", "", ""), IsInvalid("/c: it holds no certificate"));
  EXPECT_THAT(start(good.certificate + ca.substr(0, 200), good.key, ca),
              IsInvalid("/c: a certificate in it is damaged"));
  EXPECT_THAT(start(good.certificate, good.key.substr(0, 99), ca),
              IsInvalid("/k: it holds no whole private key"));
  EXPECT_THAT(start(good.certificate, good.key, good.key),
              IsInvalid("/a: it holds no certificate"));

  const auto from_windows = [](const std::string& text) {
    return "\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n"}});
  };
  ASSERT_THAT(start(from_windows(good.certificate + ca), from_windows(good.key),
                    from_windows(ca)),
              IsOk());
  Start();
  EXPECT_THAT(Ask(Connect("", authority_.Issue("bob")), "ListDevices"), IsOk());
}

TEST_F(TlsTest, TheFilesAreFollowedAsASecretIsSwappedUnlessTheyAreBad) {
  namespace fs = std::filesystem;
  const fs::path link = fs::path(options_.config).parent_path() / "data";
  int version = 0;
  const auto publish = [&](const KeyPair& own, const std::string& client_ca) {
    const std::string folder = absl::StrCat("v", ++version);
    WriteTestFile(folder + "/crt", own.certificate);
    WriteTestFile(folder + "/key", own.key);
    WriteTestFile(folder + "/ca", client_ca);
    fs::create_directory_symlink(folder, link.string() + ".new");
    fs::rename(link.string() + ".new", link);
  };
  const auto works = [&](const CertificateAuthority& daemons,
                         const CertificateAuthority& clients) {
    return Ask(Connect("", clients.Issue("bob"), &daemons), "ListDevices").ok();
  };
  publish(authority_.IssueForLoopback(), authority_.certificate());
  options_.tls = {link / "crt", link / "key", link / "ca"};
  Start();
  const Visitor early = InSession("a-secret");

  CapturedLog log;
  const CertificateAuthority next("next");
  const KeyPair pair = next.IssueForLoopback();
  publish({pair.certificate, next.IssueForLoopback().key}, next.certificate());
  EXPECT_TRUE(works(authority_, authority_) && works(authority_, authority_));
  publish({pair.certificate.substr(0, 99), pair.key}, next.certificate());
  EXPECT_TRUE(works(authority_, authority_));
  fs::remove(link);
  EXPECT_TRUE(works(authority_, authority_));

  publish(pair, next.certificate());
  EXPECT_TRUE(works(next, next));
  EXPECT_FALSE(works(next, authority_));
  EXPECT_FALSE(works(authority_, next));
  EXPECT_THAT(Ask(early, "RenewSession"), IsOk());
  EXPECT_EQ(log.Count("the old TLS files stay in force"), 3);
  EXPECT_EQ(log.Count("the new TLS files are in force"), 1);
}

TEST_F(TenantsTest, ALongListOfSessionsCountsAmongQueuedBytes) {
  options_.config = WriteConfig("tenant { name: 'alice' $0 }");
  Start();
  Budget& queued = *server_->tenants().Tenants().at(0)->budgets().queued_bytes;
  Visitor alice = Connect("a-secret");
  const auto list = [&] {
    return Ask<v1::ListSessionsResponse>(alice, "ListSessions");
  };
  queued.SetLimit(0);
  EXPECT_THAT(list(), IsOk());
  queued.SetLimit(kMiB);
  while (list().value().ByteSizeLong() <= kUnchargedReplyBytes) {
    for (int i = 0; i < 50; ++i) ASSERT_THAT(Open(alice), IsOk());
  }
  EXPECT_TRUE(Eventually([&] { return queued.used() == 0; }));
  queued.SetLimit(kUnchargedReplyBytes);
  EXPECT_THAT(list(), IsExhausted("bytes queued for tenant alice"));
}

}  // namespace
}  // namespace polaris::server
