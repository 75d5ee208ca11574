// A session whose client is silent, but still connected.
#include <memory>
#include <string>

#include "server/session/session_fixture.h"

namespace polaris::server {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;

class PauseTest : public SessionFixture {
 protected:
  struct FakeConnection final : ClientConnection {
    bool IsOpen() const override { return open; }
    std::atomic<bool> open = true;
  };
  struct Client {
    std::shared_ptr<const Identity> identity;
    std::shared_ptr<FakeConnection> connection =
        std::make_shared<FakeConnection>();
    std::string token = {};
  };

  // A session that takes `size` bytes of a device, and then falls silent.
  Client Holding(uint64_t size, const char* where = "",
                 const std::shared_ptr<const Identity>& identity = nullptr) {
    Client client{identity ? identity : other_tenant_};
    client.token =
        table_.Open({}, client.identity, "", client.connection)->session();
    const auto session = table_.Find(client.token, client.identity).value();
    const auto caller = std::make_shared<FakeCaller>();
    v1::Command malloc = Text("malloc { size: $0 $1 }", size, where);
    EXPECT_THAT(session->Submit(std::move(malloc), caller), IsOk());
    EXPECT_THAT(StatusOf(caller->Next()), IsOk());
    return client;
  }
  // The fixture's own session stays awake.
  void Pass(Span time) {
    now_ = now_.load() + time;
    session_->Renew();
    table_.ExpireLeases();
  }
  absl::Status Wake(const Client& client) {
    return table_.Find(client.token, client.identity).status();
  }
  static auto IsGone(const char* why) {
    return Fails(absl::StatusCode::kNotFound, why);
  }

  const std::shared_ptr<const Identity> other_tenant_ =
      std::make_shared<Identity>(
          std::make_shared<Tenant>("other", Tenant::Settings{}));
};

TEST_F(PauseTest, ItLastsUpToTheLongestGrace) {
  const Client client = Holding(kMiB);
  Pass(minutes(59));
  EXPECT_THAT(Wake(client), IsOk());
  Pass(hours(1));
  EXPECT_THAT(Wake(client),
              IsGone("after 1h of silence, the most that --max_session_grace"));
}

TEST_F(PauseTest, OnceItsConnectionClosesItHasOneLeaseToComeBack) {
  const Client back = Holding(kMiB);
  const Client dead = Holding(kMiB);
  Pass(minutes(5));
  back.connection->open = dead.connection->open = false;
  Pass(seconds(9));
  EXPECT_THAT(Wake(back), IsOk());
  Pass(seconds(1));
  EXPECT_THAT(Wake(dead), IsGone("after 5m10s of silence"));
}

TEST_F(PauseTest, OnlyAsManyEndAsAMallocNeedsTheLongestSilentFirst) {
  const Client elsewhere = Holding(30 * kMiB, "device: 1");
  Pass(seconds(1));
  const Client first = Holding(20 * kMiB);
  Pass(seconds(1));
  const Client second = Holding(20 * kMiB);
  EXPECT_THAT(Do(Text("malloc { size: $0 }", 30 * kMiB)),
              IsExhausted("bytes free"));
  Pass(seconds(10));
  EXPECT_NE(Malloc(kMiB), 0);
  EXPECT_EQ(table_.size(), 4);
  EXPECT_NE(Malloc(30 * kMiB), 0);
  EXPECT_THAT(Wake(first), IsGone("another client needed what it held"));
  EXPECT_THAT(Wake(second), IsOk());
  EXPECT_THAT(Wake(elsewhere), IsOk());
}

TEST_F(PauseTest, ItIsNotEndedForAMallocThatWouldFailAnyway) {
  const Client client = Holding(16 * kMiB);
  Malloc(24 * kMiB);
  Malloc(24 * kMiB);
  Pass(minutes(1));
  // Too much for a bank, for the rest of the card, and for the quota.
  EXPECT_THAT(Do(Text("malloc { size: $0 }", 33 * kMiB)),
              IsExhausted("one bank"));
  EXPECT_THAT(Do(Text("malloc { size: $0 }", 17 * kMiB)),
              IsExhausted("bytes free"));
  tenant_->Update({.memory = 50 * kMiB});
  EXPECT_THAT(Do(Text("malloc { size: $0 }", 8 * kMiB)),
              IsExhausted("tenant test"));
  EXPECT_THAT(Wake(client), IsOk());
}

TEST_F(PauseTest, ItGivesItsTenantsQuotaAndPlaceToAColleague) {
  tenant_->Update({.memory = 8 * kMiB, .sessions = 2});
  const Client first = Holding(8 * kMiB, "", identity_);
  EXPECT_THAT(table_.Refusal(*tenant_), IsExhausted("sessions"));
  Pass(minutes(1));
  EXPECT_NE(Malloc(kMiB), 0);
  EXPECT_THAT(Wake(first), IsGone("needed what it held"));

  const Client second = Holding(kMiB, "", identity_);
  Pass(minutes(1));
  // Asking takes nothing.
  EXPECT_THAT(table_.Refusal(*tenant_), IsOk());
  EXPECT_EQ(table_.size(), 2);
  EXPECT_THAT(table_.Open({}, identity_, ""), IsOk());
  EXPECT_THAT(Wake(second), IsGone("needed what it held"));
}

TEST_F(PauseTest, ItKeepsNobodyOutOfABankAndLosesNothingByThat) {
  const Client client = Holding(32 * kMiB, "bank: 1");
  EXPECT_THAT(Do(Text("malloc { size: 4 bank: 1 }")), IsExhausted("DDR[1]"));
  Pass(minutes(1));
  EXPECT_NE(Malloc(4, "bank: 1"), 0);
  EXPECT_THAT(Wake(client), IsOk());
}

}  // namespace
}  // namespace polaris::server
