// Lists of servers, and names with several addresses.
#include <csignal>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/pool/options.h"
#include "tests/access/certificates.h"
#include "tests/chaos/proxy.h"
#include "tests/pool/daemons.h"
#include "tests/pool/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

TEST(Pool, ADaemonIsListedOnceHoweverItIsWritten) {
  const Daemon a;
  const Daemon b;
  const Proxy proxy(a.address(), [](int) { return Plan(); });
  SetAddresses("twice.test", {"127.0.0.1", "::ffff:127.0.0.1"});
  const Client client(
      {absl::StrCat("\xEF\xBB\xBF ", a.address(), ",\r\n\t", b.address(),
                    " , LocalHost", PortOf(a), " twice.test", PortOf(b), "\n",
                    proxy.address(), ",,", a.address(), ",\n")});
  EXPECT_THAT(ServersOf(client),
              UnorderedElementsAre(a.address(), b.address()));
}

TEST(Pool, ABadListIsRefusedWithItsCause) {
  std::string longest;
  for (int i = 0; i < 64; ++i) absl::StrAppend(&longest, "unix:/no/", i, " ");
  const auto invalid = ErrorCode::kInvalidArgument;
  const auto absent = ErrorCode::kUnavailable;
  const std::tuple<std::string, ErrorCode, const char*> cases[] = {
      {longest, absent, "or 56 more; start polarisd"},
      {longest + "unix:/no/more", invalid, "limit of 64 servers"},
      {"a.test;b.test", invalid, "is not an address"},
      {"a.test, 7410, ;", invalid, "is a port with no host"},
      {"unix:/no/my  socket ,none.test", absent, "unix:/no/my  socket ("},
      {"unix:/no/socket none.test", absent, "unix:/no/socket none.test ("},
      {"unix:/no/socket,none.test", absent, "or none.test:7410 ("}};
  for (const auto& [list, code, cause] : cases) {
    EXPECT_THAT([server = list] { Client({server}).lost(); },
                ThrowsError(code, cause));
  }
}

// It only reads the setting, since a daemon may listen at the default.
TEST(Pool, OnlyABlankListMeansTheDefault) {
  for (const char* list : {",", " ,\r\n, "}) {
    const absl::Status status = internal::ReadPoolOptions({list}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.ToString(), HasSubstr("names no server"));
  }
  EXPECT_EQ(internal::ReadPoolOptions({" \r\n"}).value().servers[0].ToString(),
            kDefaultAddress);
}

// Sets POLARIS_DNS_WAIT while it lives.
class DnsWait {
 public:
  explicit DnsWait(const char* text) { setenv("POLARIS_DNS_WAIT", text, 1); }
  ~DnsWait() { unsetenv("POLARIS_DNS_WAIT"); }
};

// The name has these addresses in turn, each for one look-up.
std::jthread ChangeAddresses(const std::string& name,
                             const std::vector<Strings>& answers) {
  SetAddresses(name, answers[0]);
  return std::jthread([name, answers] {
    for (size_t i = 1; i < answers.size(); ++i) {
      EXPECT_TRUE(Eventually([&] { return LookUpsSinceChange(name) > 0; }));
      SetAddresses(name, answers[i]);
    }
  });
}

TEST(Pool, ANewClientWaitsUntilTheOldAddressHasExpired) {
  Daemon draining({"--listen=127.0.0.2:0", kSlowDrain});
  const Client holder = Drain(draining);
  const Daemon next({"--listen=127.0.0.4" + PortOf(draining)});
  const std::jthread cache = ChangeAddresses(
      "update.test", {{"127.0.0.2"}, {"127.0.0.3"}, {}, {"127.0.0.4"}});
  const Client client({"update.test" + PortOf(next)});
  EXPECT_EQ(SessionsAt(next), 0);
  const Device device = client.OpenDevice();
  EXPECT_EQ(SessionsAt(next), 1);
}

TEST(Pool, AClientWhoseDaemonHasLeftWaitsForTheNewAddress) {
  std::optional<Daemon> old(Strings{"--listen=127.0.0.2:0"});
  const Daemon next({"--listen=127.0.0.3" + PortOf(*old)});
  SetAddresses("later.test", {"127.0.0.2"});
  const Client client({"later.test" + PortOf(next)});
  old.reset();
  // One attempt looks the name up at most twice.
  const Strings stale = {"127.0.0.2"};
  const std::jthread cache =
      ChangeAddresses("later.test", {stale, stale, stale, {"127.0.0.3"}});
  const Device device = client.OpenDevice();
  EXPECT_EQ(SessionsAt(next), 1);
}

TEST(Pool, OnlyANameThatHasAnAddressIsWaitedFor) {
  const DeadEnd port(DeadEnd::kRefuses);
  const std::string number = port.address().substr(port.address().find(':'));
  const auto look_ups = [&](const Strings& addresses, const char* wait) {
    const DnsWait setting(wait);
    SetAddresses("gone.test", addresses);
    EXPECT_THAT(
        [&] { Client({"gone.test" + number + "," + port.address()}).lost(); },
        ThrowsError(ErrorCode::kUnavailable, "no daemon answers at"));
    return LookUpsSinceChange("gone.test");
  };
  EXPECT_GE(look_ups({"127.0.0.1"}, " 1 S"), 2);
  EXPECT_EQ(look_ups({"127.0.0.1"}, "0"), 1);
  EXPECT_EQ(look_ups({}, "1h"), 1);
  const DnsWait setting("30");
  EXPECT_THAT([&] { Client({port.address()}).lost(); },
              ThrowsError(ErrorCode::kInvalidArgument, "POLARIS_DNS_WAIT"));
}

TEST(Pool, OfANameWithTooManyAddressesASampleIsAsked) {
  const DnsWait none("0");
  const DeadEnd port(DeadEnd::kRefuses);
  Strings addresses(200);
  for (size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = absl::StrCat("127.0.0.", i + 1);
  }
  SetAddresses("many.test", addresses);
  const std::string server =
      "many.test" + port.address().substr(port.address().find(':'));
  EXPECT_THAT([&] { Client({server}).lost(); },
              ThrowsError(ErrorCode::kUnavailable, "or 120 more"));
}

TEST(Pool, ALoneDaemonIsNotSurveyed) {
  const Daemon daemon;
  const Proxy proxy(daemon.address(), [](int) { return Plan(); });
  const std::string port = proxy.address().substr(proxy.address().find(':'));
  for (const char* host : {"127.0.0.1", "LocalHost"}) {
    const int before = proxy.connections();
    const Client client({host + port});
    EXPECT_EQ(SessionsAt(daemon), 1);
    Exercise(client.OpenDevice());
    // One for commands, and one for bulk data.
    EXPECT_LE(proxy.connections() - before, 2);
  }
}

TEST(Pool, ANameWithOneAddressGrowsAndASilentDaemonKeepsItsId) {
  Daemon first({"--listen=127.0.0.2:0"});
  const std::string port = PortOf(first);
  SetAddresses("one.test", {"127.0.0.2"});
  const Client client({"one.test" + port});
  ASSERT_EQ(client.ListDevices().size(), 1);
  first.process().Signal(SIGSTOP);
  const Daemon second({"--listen=127.0.0.3" + port});
  SetAddresses("one.test", {"127.0.0.2", "127.0.0.3"});
  EXPECT_TRUE(
      Eventually([&] { return !client.ListDevices()[0].problem.empty(); }));
  first.process().Signal(SIGCONT);
  EXPECT_EQ(Exercise(client.OpenDevice(0)), first.address());
  EXPECT_EQ(Exercise(client.OpenDevice(1)), second.address());
}

TEST(Pool, BehindANameWithOneAddressAWorkingCardComesFirst) {
  const Daemon daemon({"--emulated_devices=2"});
  Client({daemon.address()}).OpenDevice(0).InjectFault(Fault::kUnplug);
  SetAddresses("pod.test", {"127.0.0.1"});
  ASSERT_TRUE(Eventually([&] {
    return !Client({daemon.address()}).ListDevices()[0].problem.empty();
  }));
  EXPECT_EQ(Client({"pod.test" + PortOf(daemon)}).OpenDevice().info().index, 1);
}

TEST(Pool, TlsIsCheckedAgainstTheNameAndNotItsAddresses) {
  const CertificateAuthority authority;
  const auto flags = [&](const std::string& listen, const std::string& name) {
    const KeyPair pair = authority.Issue("polarisd", name);
    return Strings{"--listen=" + listen,
                   "--tls_cert=" + WriteTestFile(listen, pair.certificate),
                   "--tls_key=" + WriteTestFile(listen + ".key", pair.key)};
  };
  const Daemon a(flags("127.0.0.2:0", "DNS:tls.test"));
  const Daemon b(flags("127.0.0.3" + PortOf(a), "DNS:tls.test"));
  const Daemon misnamed(flags("127.0.0.4" + PortOf(a), "IP:127.0.0.4"));
  SetAddresses("tls.test", {"127.0.0.2", "127.0.0.3", "127.0.0.4"});
  ClientOptions options{"tls.test" + PortOf(a)};
  options.tls_ca = WriteTestFile("ca", authority.certificate());

  testing::internal::CaptureStderr();
  const Client client(options);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  ASSERT_EQ(client.device_count(), 2);
  EXPECT_THAT(
      (Strings{Exercise(client.OpenDevice(0)), Exercise(client.OpenDevice(1))}),
      UnorderedElementsAre(a.address(), b.address()));

  options.server = ListOf(a, b);
  EXPECT_THAT([&] { Client(options).lost(); },
              ThrowsError(ErrorCode::kPermissionDenied, "not for the name"));
  options.tls_ca = "";
  EXPECT_THAT([&] { Client(options).lost(); },
              ThrowsError(ErrorCode::kPermissionDenied, "the daemon uses TLS"));
}

}  // namespace
}  // namespace polaris
