// Tokens and TLS, from the client's side.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "tests/access/certificates.h"
#include "tests/chaos/proxy.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

constexpr char kToken[] = "s3cret-0123456789abcdef0123456789";
constexpr char kBom[] = "\xEF\xBB\xBF";

std::string NewFile(const std::string& text) {
  static int files = 0;
  return WriteTestFile(absl::StrCat("file", ++files), text);
}

std::string AsNotepadSavesIt(const std::string& text) {
  return NewFile(kBom + absl::StrReplaceAll(text + "\n", {{"\n", "\r\n"}}));
}

std::string ConfigFor(const std::string& token) {
  return absl::StrCat("version: 1 tenant { name: 'a' token_sha256: '",
                      Sha256(token), "' }");
}

std::string Port(const Daemon& daemon) {
  return daemon.address().substr(daemon.address().rfind(':'));
}

void ExpectWorks(const Client& client) {
  const std::string bytes = Random().Bytes(3 * kMiB);
  const Buffer buffer = client.OpenDevice().Malloc(bytes.size());
  Queue queue = client.OpenDevice().CreateQueue();
  queue.Write(buffer, bytes.data(), bytes.size());
  EXPECT_TRUE(ReadAll(queue, buffer) == bytes);
}

// The message names the cause and no secret, and nothing goes to stderr.
void ExpectRefused(const ClientOptions& options, const std::string& cause,
                   ErrorCode code = ErrorCode::kPermissionDenied) {
  testing::internal::CaptureStderr();
  std::string message = "it connected";
  try {
    const Client client(options);
  } catch (const Error& error) {
    message = error.what();
    if (error.code() != code)
      message = "the wrong code for: " + message.substr(0, 9);
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(message, testing::HasSubstr(cause));
  EXPECT_THAT(message, testing::Not(testing::HasSubstr("s3cret")));
}

ClientOptions WithToken(const std::string& server, const std::string& path) {
  ClientOptions options{server};
  options.token_file = path;
  return options;
}

TEST(Token, ItIsReadAsPeopleSaveItAndNeverShown) {
  const Daemon daemon({"--config=" + NewFile(ConfigFor(kToken))});
  ExpectWorks(
      Client(WithToken("", AsNotepadSavesIt(absl::StrCat(" ", kToken, "\n")))));
  ExpectRefused({}, "token");
  ExpectRefused(WithToken("", NewFile("s3cret-but-wrong")), "token");
  const std::pair<std::string, const char*> bad_files[] = {
      {kToken, "cannot read the file"},
      {NewFile(" \r\n"), "is empty"},
      {NewFile("s3cret\nmore"), "one word"},
      {NewFile("s3cret\xc3\xa4"), "one word"},
      {NewFile({"\xff\xfes\0003\0", 6}), "UTF-16"},
      {NewFile(std::string(9000, 'x')), "cannot read the file"}};
  for (const auto& [path, cause] : bad_files) {
    ExpectRefused(WithToken("", path), cause, ErrorCode::kInvalidArgument);
  }
}

TEST(Token, InPlaintextItGoesOnlyToLoopbackOrAUnixSocket) {
  const std::string config = "--config=" + NewFile(ConfigFor(kToken));
  const Daemon daemon({config});
  ExpectWorks(Client(WithToken("localhost" + Port(daemon), NewFile(kToken))));
  // This is no loopback address, though it would reach our own daemon.
  ExpectRefused(WithToken("0.0.0.0" + Port(daemon), NewFile(kToken)),
                "only to loopback or a Unix socket");
  const Daemon local({config, "--listen=unix:a b%41?#.sock"});
  ExpectWorks(Client(WithToken("", NewFile(kToken))));
}

TEST(Token, ASessionMovesToItsSuccessorOnceTheDaemonKnowsThat) {
  const std::string next = "the-next-token-0123456789abcdef";
  Daemon daemon({"--config=" + WriteTestFile("config", ConfigFor(kToken)),
                 "--session_grace=3s"});
  const auto reconfigure = [&](const std::string& config) {
    // The heartbeat, which reads the token's file, comes every 0.6 s.
    std::this_thread::sleep_for(std::chrono::seconds(2));
    WriteTestFile("config", config);
    daemon.process().Signal(SIGHUP);
  };
  const Client client(WithToken("", WriteTestFile("token", kToken)));
  ExpectWorks(client);
  WriteTestFile("token", next);
  reconfigure(absl::StrReplaceAll(
      ConfigFor(kToken), {{"}", "token_sha256: '" + Sha256(next) + "' }"}}));
  reconfigure(ConfigFor(next));
  const ClientOptions old = WithToken("", NewFile(kToken));
  ASSERT_TRUE(Eventually([&] {
    return testing::Value([&] { const Client other(old); },
                          ThrowsError(ErrorCode::kPermissionDenied, "token"));
  }));
  ExpectWorks(client);
}

TEST(Token, AReconnectionFallsBackToTheOldOneAndEndsOnceThatIsRevoked) {
  Daemon daemon({"--config=" + WriteTestFile("rotated", ConfigFor(kToken)),
                 "--session_grace=1h"});
  const auto unharmed = [](int) { return Plan(); };
  std::optional<Proxy> proxy(std::in_place, daemon.address(), unharmed);
  const std::string address = proxy->address();
  const Client client(WithToken(address, WriteTestFile("rotating", kToken)));
  for (const char* next : {"not-yet-known-0123456789abcdef", ""}) {
    WriteTestFile("rotating", next);
    proxy.emplace(daemon.address(), unharmed, address);
    ExpectWorks(client);
  }
  WriteTestFile("rotated", ConfigFor("another-0123456789abcdef"));
  daemon.process().Signal(SIGHUP);
  EXPECT_TRUE(Eventually([&] { return client.lost(); }));
  EXPECT_THAT([&] { client.ListDevices(); },
              ThrowsError(ErrorCode::kSessionLost, "revoked"));
}

class TlsTest : public testing::Test {
 protected:
  std::vector<std::string> Serving(const KeyPair& pair, bool mutual) const {
    std::vector<std::string> flags = {"--tls_cert=" + NewFile(pair.certificate),
                                      "--tls_key=" + NewFile(pair.key),
                                      "--session_grace=1h"};
    if (mutual) flags.push_back("--tls_client_ca=" + ca_);
    return flags;
  }

  ClientOptions Trusting(const std::string& server = "") const {
    ClientOptions options{server};
    options.tls_ca = ca_;
    return options;
  }

  ClientOptions Showing(const KeyPair& pair) const {
    ClientOptions options = Trusting();
    options.tls_cert = AsNotepadSavesIt(pair.certificate);
    options.tls_key = AsNotepadSavesIt(pair.key);
    return options;
  }

  const CertificateAuthority authority_;
  const CertificateAuthority stranger_{"another authority"};
  const std::string ca_ = AsNotepadSavesIt(authority_.certificate());
};

TEST_F(TlsTest, TheCertificateIsCheckedAgainstTheNameThatWasGiven) {
  const Daemon daemon(
      Serving(authority_.Issue("polarisd", "DNS:localhost"), false));
  ExpectWorks(Client(Trusting("localhost" + Port(daemon))));
  ExpectRefused(Trusting(), "not for the name 127.0.0.1");
}

TEST_F(TlsTest, ADaemonThatCannotBeTrustedIsRefusedWithTheCause) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{}, "does not use TLS"},
      {Serving(stranger_.IssueForLoopback(), false), "not signed by the CA"}};
  for (const auto& [flags, cause] : cases) {
    const Daemon daemon(flags);
    ExpectRefused(Trusting(), cause);
  }
}

// On a reconnection nothing but gRPC's own check stands in the way.
TEST_F(TlsTest, AnImpostorAtTheSameAddressIsNotSpokenTo) {
  Daemon real(Serving(authority_.IssueForLoopback(), false));
  const Daemon impostor(
      Serving(authority_.Issue("polarisd", "DNS:other"), false));
  const auto unharmed = [](int) { return Plan(); };
  std::optional<Proxy> proxy(std::in_place, real.address(), unharmed);
  const std::string address = proxy->address();
  const Client client(Trusting(address));
  const Buffer buffer = client.OpenDevice().Malloc(4);
  proxy.emplace(impostor.address(), unharmed, address);
  // Had the impostor been asked, it would have said that the session is lost.
  std::jthread caller([&] { EXPECT_FALSE(client.lost()); });
  EXPECT_TRUE(Eventually([&] { return proxy->connections() >= 3; }));
  proxy.emplace(real.address(), unharmed, address);
  caller.join();
  ExpectWorks(client);
}

TEST_F(TlsTest, EachFaultOfTheClientsOwnIsNamed) {
  const Daemon daemon(Serving(authority_.IssueForLoopback(), true));
  const KeyPair good = authority_.Issue("client");
  ExpectWorks(Client(Showing(good)));
  ExpectRefused({}, "the daemon uses TLS");
  ExpectRefused(Trusting(), "needs a client certificate");
  ExpectRefused(Showing(authority_.Issue("client", "", -1)), "has expired");
  ExpectRefused(Showing(stranger_.Issue("client")),
                "a CA that the daemon trusts");

  const auto invalid = ErrorCode::kInvalidArgument;
  ExpectRefused(Showing({good.certificate, stranger_.Issue("x").key}),
                "does not belong", invalid);
  ExpectRefused(Showing({good.key, good.certificate}), "POLARIS_TLS_CERT",
                invalid);
  ClientOptions options = Showing(good);
  options.tls_ca = NewFile("no certificate");
  ExpectRefused(options, "holds no PEM certificate", invalid);
  options.tls_ca = "";
  ExpectRefused(options, "needs POLARIS_TLS_CA", invalid);
  options.tls_key = "";
  ExpectRefused(options, "set both", invalid);
}

TEST_F(TlsTest, CutHandshakesAreNotTakenForARefusedCertificate) {
  // As many as the tries to open a session, so that those alone do not help.
  constexpr int kCuts = 6;
  const Daemon daemon(Serving(authority_.IssueForLoopback(), true));
  const Proxy proxy(daemon.address(), [](int connection) {
    return connection < kCuts ? Plan{Plan::kCut, Plan::kToDaemon, 6 * kKiB}
                              : Plan();
  });
  // So long that the cut falls inside it, whatever the greetings' sizes, and
  // even if OpenSSL compresses it.
  std::string names = "DNS:client";
  for (std::mt19937_64 random(1); names.size() < 32 * kKiB;)
    absl::StrAppend(&names, ",DNS:", absl::Hex(random()), ".test");
  ClientOptions options = Showing(authority_.Issue("client", names));
  options.server = proxy.address();
  ExpectWorks(Client(options));
  EXPECT_EQ(proxy.struck(Plan::kCut), kCuts);
}

TEST_F(TlsTest, AnExitIsCleanAndGivesMemoryBackAtOnce) {
  std::vector<std::string> flags =
      Serving(authority_.IssueForLoopback(), false);
  flags.push_back("--config=" + NewFile(ConfigFor(kToken)));
  const Daemon daemon(flags);
  setenv("POLARIS_TLS_CA", ca_.c_str(), /*replace=*/1);
  setenv("POLARIS_TOKEN_FILE", NewFile(kToken).c_str(), /*replace=*/1);
  for (const char* habit : {"no_cleanup", "static_destructor", "fork",
                            "openssl_cleanup", "busy_thread"}) {
    // These programs leave things behind on purpose.
    const std::vector<std::string> arguments = {
        "env", "ASAN_OPTIONS=detect_leaks=0",
        "tests/integration/client_program", habit, "9000000"};
    EXPECT_EQ(Child::Fork([&] { return Child::Exec(arguments); })->Wait(), 0)
        << habit;
    EXPECT_TRUE(Eventually([&] { return daemon.Used() == 0; })) << habit;
  }
  unsetenv("POLARIS_TLS_CA");
  unsetenv("POLARIS_TOKEN_FILE");
}

}  // namespace
}  // namespace polaris
