#include <future>

#include "server/session/session_fixture.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

using std::chrono::seconds;

class LeaseTest : public SessionFixture {
 protected:
  // Returns when the next lease could run out.
  std::chrono::nanoseconds Pass(seconds time) {
    now_ = now_.load() + time;
    return table_.ExpireLeases();
  }
  absl::Status Close() {
    std::promise<absl::Status> closed;
    table_.Close(token_, *identity_,
                 [&](const absl::Status& status) { closed.set_value(status); });
    return closed.get_future().get();
  }
  static auto IsLost() {
    return Fails(absl::StatusCode::kNotFound, "session is lost");
  }
};

TEST_F(LeaseTest, AnyCallRenewsItAndSilenceEndsIt) {
  Malloc(kMiB);
  session_->Detach(*caller_);
  EXPECT_EQ(Pass(seconds(9)), seconds(1));
  ASSERT_THAT(table_.Find(token_, identity_), IsOk());
  EXPECT_EQ(Pass(seconds(9)), seconds(1));
  EXPECT_EQ(Used(), kMiB);
  Pass(seconds(1));
  EXPECT_THAT(table_.Find(token_, identity_), IsLost());
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
}

TEST_F(LeaseTest, ToAnotherTenantItsTokenIsUnknownAndRenewsNothing) {
  const auto other = std::make_shared<Identity>(
      std::make_shared<Tenant>("other", Tenant::Settings{}));
  const absl::Status unknown = table_.Find("never issued", other).status();
  session_->Detach(*caller_);
  Pass(seconds(9));
  EXPECT_EQ(table_.Find(token_, other).status(), unknown);
  Pass(seconds(1));
  EXPECT_THAT(table_.Find(token_, identity_),
              Fails(absl::StatusCode::kNotFound,
                    "its lease ran out after 10s of silence"));
  EXPECT_EQ(table_.Find(token_, other).status(), unknown);
}

TEST_F(LeaseTest, ARevokedIdentityCannotSlipInBehindTheSweep) {
  identity_->Revoke();
  const auto revoked = Fails(absl::StatusCode::kUnauthenticated, "revoked");
  EXPECT_THAT(table_.Open({}, identity_, ""), revoked);
  EXPECT_THAT(table_.Find(token_, identity_), revoked);
}

TEST_F(LeaseTest, ItsBuffersAndQueuedBytesCountAgainstItsTenant) {
  tenant_->Update({.buffers = 1});
  EXPECT_NE(Malloc(4), 0);
  EXPECT_THAT(Do(Text("malloc { size: 4 }")),
              IsExhausted("limit of 1 buffers for tenant test"));
  tenant_->Update({.queued_bytes = 100});
  EXPECT_THAT(Do(Text("malloc { size: 4 }")),
              IsExhausted("limit of 100 bytes queued for tenant test"));
}

TEST_F(LeaseTest, ItsLengthStaysWithinTheOperatorsBounds) {
  for (const auto& [asked, granted] : {std::pair<uint64_t, uint64_t>{1, 10'000},
                                       {60'000, 60'000},
                                       {UINT64_MAX, 3'600'000}}) {
    EXPECT_EQ(table_.Open(Text("lease_ms: $0", asked), identity_, "")
                  .value()
                  .lease_ms(),
              granted);
  }
}

TEST_F(LeaseTest, ACallerThatWaitsForTheDeviceKeepsItUntilItHangsUp) {
  Gate gate;
  ASSERT_THAT(Send(Increment(Malloc(4))), IsOk());
  ASSERT_TRUE(gate.Holds(1));
  Pass(seconds(3600));
  session_->Detach(*caller_);
  EXPECT_EQ(Pass(seconds(9)), seconds(1));
  Pass(seconds(1));
  EXPECT_THAT(table_.Find(token_, identity_), IsLost());
}

TEST_F(LeaseTest, ABufferFreedDuringAKernelLivesUntilItEnds) {
  const uint64_t handle = Malloc(kMiB);
  Gate gate;
  ASSERT_THAT(Send(Increment(handle)), IsOk());
  ASSERT_TRUE(gate.Holds(1));
  EXPECT_THAT(Do(Text("free { handle: $0 }", handle)), IsOk());
  EXPECT_EQ(Used(), kMiB);
  gate.Open();
  EXPECT_THAT(Next(), IsOk());
  EXPECT_EQ(Used(), 0);
}

TEST_F(LeaseTest, ClosingFreesAllButWhatARunningKernelUses) {
  const uint64_t handles[] = {Malloc(kMiB), Malloc(kMiB), Malloc(kMiB),
                              Malloc(kMiB)};
  Gate gate;
  for (int i = 0; i < 3; ++i) ASSERT_THAT(Send(Increment(handles[i])), IsOk());
  ASSERT_TRUE(gate.Holds(2));
  EXPECT_THAT(Close(), IsOk());
  EXPECT_EQ(Used(), 2 * kMiB);
  EXPECT_THAT(Send(Text("malloc { size: 4 }")), IsLost());
  EXPECT_THAT(Close(), IsLost());
  gate.Open();
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
}

TEST_F(LeaseTest, VersionsAreNegotiated) {
  EXPECT_EQ(
      table_.Open(Text("max_version: 9"), identity_, "").value().version(), 1);
  EXPECT_THAT(table_.Open(Text("min_version: 2 max_version: 3"), identity_, ""),
              Fails(absl::StatusCode::kFailedPrecondition, "versions 2 to 3"));
}

TEST_F(LeaseTest, TheNumberOfSessionsIsLimited) {
  for (uint64_t open = 1; open < limits::kSessions; ++open) {
    ASSERT_THAT(table_.Open({}, identity_, ""), IsOk());
  }
  EXPECT_THAT(table_.Open({}, identity_, ""),
              IsExhausted("limit of 2048 sessions"));
  ASSERT_THAT(Close(), IsOk());
  EXPECT_THAT(table_.Open({}, identity_, ""), IsOk());
}

}  // namespace
}  // namespace polaris::server
