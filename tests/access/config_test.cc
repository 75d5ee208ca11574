// The parts of access that need no network.
#include "server/access/config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "base/files.h"
#include "base/log.h"
#include "server/access/tenant_registry.h"
#include "server/rpc/fair_eviction_set.h"
#include "server/rpc/peer.h"
#include "tests/access/certificates.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string Example() {
  return ReadWholeFile("examples/tenants.txtpb", kMiB).value();
}

auto IsUnknown(const std::string& text) {
  return Fails(absl::StatusCode::kUnauthenticated, text);
}

TEST(Config, TheExampleReadsTheSameHoweverItIsSaved) {
  for (const std::string& text :
       {Example(), "\xef\xbb\xbf" + Example(),
        absl::StrReplaceAll(Example(), {{"\n", "\r\n"}}),
        absl::StrReplaceAll(Example(), {{"\n", "\r"}}),
        absl::StrReplaceAll(Example(), {{"\"8G\"", "' 8 gib '"},
                                        {".xclbin", ".XCLBIN "},
                                        {"\"vision\"", "\"vision \""}})}) {
    const std::vector<TenantEntry> tenants = ParseConfig(text).value();
    ASSERT_EQ(tenants.size(), 3);
    EXPECT_EQ(tenants[0].name, "vision");
    const Tenant::Settings& vision = tenants[0].settings;
    EXPECT_EQ(vision.weight, 3);
    EXPECT_TRUE(vision.MayUse("anything"));
    EXPECT_FALSE(vision.administrator || vision.upload);
    const Tenant::Settings& batch = tenants[1].settings;
    EXPECT_EQ(batch.memory, 8 * kGiB);
    EXPECT_EQ(batch.weight, 1);
    EXPECT_EQ(batch.sessions, 100);
    EXPECT_THAT(batch.xclbins, ElementsAre("gemm", "resize"));
    EXPECT_TRUE(tenants[2].settings.administrator);
    EXPECT_EQ(tenants[2].settings.memory, UINT64_MAX);
  }
}

TEST(Config, NoTenantGetsAllOfTheDaemon) {
  const Tenant::Settings settings =
      ParseConfig("version: 1 tenant { name: 'a' upload: true }")
          .value()[0]
          .settings;
  EXPECT_TRUE(settings.upload);
  EXPECT_GE(settings.sessions, 500);
  EXPECT_LT(settings.sessions, limits::kSessions);
  EXPECT_LT(settings.buffers, limits::kBuffers);
  EXPECT_LT(settings.queued_bytes, limits::kQueuedBytes);
  EXPECT_LT(settings.calls, limits::kCalls);
}

TEST(Config, AFaultNamesItsLine) {
  const std::string hash = Sha256("first");
  const std::pair<std::string, std::string> cases[] = {
      {"name: 'b' memroy: '8G'", "there is no such field; a tenant has name, "},
      {"name: 'b' } weight: 1 tenant {", "there is no such field; the file"},
      {"name: 'b' memory: 8G", "the value needs straight quotes"},
      {"name: b", "the value needs straight quotes"},
      {"name: \u201cb\u201d", "there is a curly quote"},
      {"name: 'b", "a quote is not closed"},
      {"name = 'b'", "a colon must follow"},
      {"name: 'b' name: 'c'", "the field is set twice"},
      {"name: 'b' weight: -1", "the value must be a whole number"},
      {"name: 'b' weight: 9999999999", "the number is too large"},
      {"name: 'b' upload: yes", "the value must be true or false"},
      {"name: 'b' stray\n# stray", "there is no such field"},
      {"name: 'b' // note", "it is not protobuf text format"},
      {"name: 'b c'", "a tenant needs a name"},
      {"name: 'A'", "this name is already on line 2"},
      {"name: 'b' weight: 0", "weight must be from 1"},
      {"name: 'b' sessions: 0", "sessions must be from 1 to 1024"},
      {"name: 'b' sessions: 1025", "sessions must be from 1 to 1024"},
      {"name: 'b' memory: '8X'", "memory must be a size"},
      {"name: 'b' memory: ''", "memory must be a size"},
      {"name: 'b' xclbin: ['x', 'dir/y']", "xclbin must be one file's name"},
      {"name: 'b' certificate_name: ''", "certificate_name is empty"},
      {"name: 'b' certificate_name: 'a'",
       "this certificate_name is already on line 2"},
      {"name: 'b' anonymous: true", "`anonymous: true` is already on line 2"},
      {"name: 'b' token_sha256: 'abc'", "token_sha256 must be the 64"},
      {"name: 'b' token_sha256: '" + Sha256("\n") + "'",
       "it is an empty token"},
      {"name: 'b' token_sha256: '" + absl::AsciiStrToUpper(hash) + "  -'",
       "this token_sha256 is already on line 2"},
  };
  for (const auto& [body, fault] : cases) {
    EXPECT_THAT(ParseConfig(absl::Substitute(
                    "version: 1\ntenant { name: 'a' token_sha256: '$0' "
                    "certificate_name: 'a' anonymous: true }\ntenant {\n$1\n}",
                    hash, body)),
                IsInvalid("line 4: " + fault))
        << body;
  }
  EXPECT_THAT(ParseConfig("version: 1\n\ntenant {\n}"), IsInvalid("line 3: a"));
  EXPECT_THAT(ParseConfig("\nversion: 2"), IsInvalid("line 2: this daemon"));
  EXPECT_THAT(ParseConfig("version: 1\r# note\rtenant {\rstray\r\r}"),
              IsInvalid("line 4: there is no such field"));
  EXPECT_THAT(ParseConfig(""), IsInvalid("`version: 1`"));
}

TEST(Config, ATokenPastedAnywhereIsNotEchoed) {
  const std::string example = Example();
  int refused = 0;
  for (size_t at = 0; at <= example.size(); ++at) {
    for (const char* token : {"fa7e55ec", " fa7e55ec ", "\"fa7e55ec\"",
                              "73313377331337733133773313377"}) {
      const absl::Status status =
          ParseConfig(std::string(example).insert(at, token)).status();
      refused += !status.ok();
      ASSERT_THAT(std::string(status.message()),
                  Not(testing::AnyOf(HasSubstr("7e55"), HasSubstr("3133"))));
    }
  }
  EXPECT_GT(refused, 1000);
}

class RosterTest : public testing::Test {
 protected:
  static absl::StatusOr<std::string> Who(
      TenantRegistry::Policy policy, const TenantRegistry::Evidence& evidence) {
    SetLogLevel(LogLevel::kError);
    TenantRegistry roster(std::move(policy));
    EXPECT_THAT(roster.Load(), IsOk());
    const auto identity = roster.Identify(evidence);
    if (!identity.ok()) return identity.status();
    return (*identity)->tenant()->name();
  }

  const std::string config_ = WriteTestFile(
      "roster", absl::Substitute("version: 1 tenant { name: 'a' token_sha256: "
                                 "'$0' } tenant { name: 'b' anonymous: true }",
                                 Sha256("secret")));
};

TEST_F(RosterTest, NoTokenIsTakenInPlaintextFromAnotherMachine) {
  const TenantRegistry::Evidence remote{false, "Bearer secret"};
  EXPECT_THAT(Who({.config = config_, .allow_insecure = true}, remote),
              IsUnknown("plaintext"));
  EXPECT_THAT(Who({.config = "", .allow_insecure = true}, remote),
              IsUnknown("plaintext"));
  EXPECT_EQ(Who({.config = config_, .tls = true}, remote).value(), "a");
  EXPECT_EQ(Who({.config = config_}, {true, "Bearer secret"}).value(), "a");
}

TEST_F(RosterTest, OtherMachinesAreAnonymousOnlyIfThatIsAllowed) {
  EXPECT_EQ(Who({.config = config_, .tls = true}, {true}).value(), "b");
  EXPECT_THAT(Who({.config = config_, .tls = true}, {false}),
              IsUnknown("needs a token"));
  EXPECT_EQ(Who({.config = config_, .allow_insecure = true}, {false}).value(),
            "b");
}

TEST(Peer, BothFormsAgreeOnWhoIsOnThisMachine) {
  struct Case {
    const char* address;
    const char* uri;
    bool here;
  };
  for (const auto& [address, uri, here] :
       {Case{"127.0.0.6:9", "ipv4:127.0.0.6:9", true},
        Case{"[::1]:9", "ipv6:%5B::1%5D:9", true},
        Case{"[::ffff:127.0.0.1]:9", "ipv4:127.0.0.1:9", true},
        Case{"192.0.2.127:9", "ipv4:192.0.2.127:9", false},
        Case{"[::12]:9", "ipv6:%5B::12%5D:9", false},
        Case{"[fe80::1]:9", "ipv6:%5Bfe80::1%252%5D:9", false}}) {
    const Peer peer = Peer::FromUri(uri);
    EXPECT_EQ(peer.on_this_machine(), here) << uri;
    EXPECT_EQ(peer.ToString(),
              Peer::FromName(Address::Parse(address)->Resolve().value()[0])
                  .ToString());
  }
  EXPECT_TRUE(Peer::FromUri("unix:").on_this_machine());
  EXPECT_FALSE(Peer::FromUri("unknown").on_this_machine());
}

TEST(FairEvictionSet, AFloodDisplacesOnlyItself) {
  FairEvictionSet<int> crowd(3);
  EXPECT_FALSE(crowd.Add("quiet", 0, -1));
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(crowd.Add("loud", 100 - i, i),
              i < 2 ? std::nullopt : std::optional(i - 2));
  }
  EXPECT_EQ(crowd.Add("a", 0, -2), 98);
  // Among equals, the oldest goes.
  EXPECT_EQ(crowd.Add("b", 0, -3), -1);
  EXPECT_EQ(crowd.Remove("b", 0), -3);
  EXPECT_FALSE(crowd.Add("c", 0, -4));
}

}  // namespace
}  // namespace polaris::server
