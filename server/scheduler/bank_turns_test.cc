// Launches that no size rule has checked, on a simulated clock.
#include <map>
#include <vector>

#include "server/scheduler/simulation.h"

namespace polaris::server {
namespace {

using std::chrono::microseconds;
using std::chrono::minutes;
using std::chrono::seconds;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;

class BankTurnsTest : public Simulation {
 protected:
  // With a buffer of `size`, unless that is 0.
  User& Tenant(int id, uint32_t weight, bool unchecked, uint64_t size = kMiB) {
    User& user = NewUser(id, weight, xclbin_);
    user.unchecked = unchecked;
    if (size > 0) GiveBuffer(user, size);
    return user;
  }
  User& Unchecked(int id, uint32_t weight = 1, uint64_t size = kMiB) {
    return Tenant(id, weight, /*unchecked=*/true, size);
  }
  User& Checked(int id, uint32_t weight = 1) {
    return Tenant(id, weight, /*unchecked=*/false);
  }
  Span IsolationTime() { return scheduler_.activity().isolation_time; }

  // Two units that reach one bank.
  std::shared_ptr<const ApprovedXclbin> xclbin_ = OnOneBank(*Xclbin("x", 2));
};

TEST_F(BankTurnsTest, OneTenantPaysNothingHoweverManySessionsItHas) {
  User& first = Unchecked(0);
  User& second = Unchecked(0);
  KeepBusy(first, 1);
  KeepBusy(second, 1);
  world_.Pass(seconds(2));
  const Span before = first.served + second.served;
  world_.Pass(seconds(10));
  EXPECT_EQ(first.served + second.served - before, seconds(20));
  EXPECT_EQ(IsolationTime(), Span::zero());
}

TEST_F(BankTurnsTest, CheckedLaunchesShareABankBeforeAndAfterAnUncheckedOne) {
  User& ann = Checked(0);
  User& bob = Checked(1);
  KeepBusy(ann, 1);
  KeepBusy(bob, 1);
  world_.Pass(seconds(5));
  EXPECT_EQ(IsolationTime(), Span::zero());
  User& visitor = Unchecked(2);
  Submit(visitor);
  world_.Pass(seconds(5));
  EXPECT_EQ(visitor.launches, 1);
  // Two buffers out and back, and its own in.
  EXPECT_LE(IsolationTime(), 5 * kTimePerMiB);
  EXPECT_GE(IsolationTime(), 4 * kTimePerMiB);
  const Span before = ann.served + bob.served;
  world_.Pass(seconds(10));
  EXPECT_EQ(ann.served + bob.served - before, seconds(20));
}

TEST_F(BankTurnsTest, TenantsInOtherBanksAreLeftAlone) {
  xclbin_ = Xclbin("x", 2);
  User& ann = Unchecked(0);
  User& bob = Unchecked(1);
  ann.units = {0};
  bob.units = {1};
  ann.time = minutes(1);
  Submit(ann);
  KeepBusy(bob, 1);
  world_.Pass(seconds(12));
  EXPECT_GE(bob.served, seconds(10));
  EXPECT_EQ(IsolationTime(), Span::zero());
}

TEST_F(BankTurnsTest, OthersNewBuffersStayOutWhileATenantHoldsTheBank) {
  User& ann = Unchecked(0);
  KeepBusy(ann, 1, milliseconds(100));
  world_.Pass(seconds(2));
  for (int i = 0; i < 10; ++i) {
    Checked(1);
    world_.Pass(milliseconds(33));
  }
  EXPECT_THAT(memory_.usage().by_bank, ElementsAre(kMiB, 10 * kMiB));
  EXPECT_EQ(IsolationTime(), Span::zero());
}

TEST_F(BankTurnsTest, AnIdleTenantHoldsUpNobodyAndItsBankOpensAgain) {
  User& ann = Unchecked(0);
  Submit(ann);
  world_.Pass(kTimeLimit + seconds(5));
  User& bob = Checked(1);
  EXPECT_THAT(memory_.usage().by_bank, ElementsAre(2 * kMiB, 0));
  Submit(bob);
  world_.Pass(bob.time);
  EXPECT_EQ(bob.launches, 1);
}

struct Contest {
  const char* name;
  bool heavy_is_checked;
  uint64_t buffer;
  Span heavy_time, light_time;
  int depth;
};

class BankWeightsTest : public BankTurnsTest,
                        public testing::WithParamInterface<Contest> {};

TEST_P(BankWeightsTest, SharesFollowWeightsAndMovesTakeASixthAtMost) {
  const Contest& contest = GetParam();
  User& heavy = Tenant(0, 3, !contest.heavy_is_checked, contest.buffer);
  User& light = Unchecked(1, 1, contest.buffer);
  heavy.time = contest.heavy_time;
  light.time = contest.light_time;
  for (User* user : {&heavy, &light})
    KeepBusy(*user, contest.depth, microseconds(200));
  world_.Pass(minutes(5));
  EXPECT_THAT(Ratio(heavy.served, light.served), DoubleNear(3, 0.3));
  EXPECT_LT(Ratio(IsolationTime(), minutes(5)), 1.0 / 6);
  EXPECT_GT(Ratio(heavy.served + light.served, minutes(5)), 0.8);
}

INSTANTIATE_TEST_SUITE_P(
    , BankWeightsTest,
    testing::Values(Contest{"Backlogs", false, kMiB, milliseconds(50),
                            milliseconds(50), 8},
                    Contest{"WaitingForEach", false, kMiB, milliseconds(20),
                            milliseconds(20), 1},
                    Contest{"NothingToMove", false, 0, milliseconds(20),
                            milliseconds(20), 1},
                    Contest{"OneIsChecked", true, kMiB, milliseconds(20),
                            milliseconds(20), 1},
                    Contest{"LightHasLongLaunches", false, kMiB,
                            milliseconds(20), seconds(3), 1},
                    Contest{"HeavyHasLongLaunches", false, kMiB, seconds(3),
                            milliseconds(20), 1}),
    [](const auto& each) { return each.param.name; });

TEST_F(BankTurnsTest, ThreeTenantsGetTheirWeights) {
  User* users[] = {&Unchecked(0, 1), &Unchecked(1, 2), &Checked(2, 4)};
  for (User* user : users) {
    user->time = milliseconds(50);
    KeepBusy(*user, 4);
  }
  world_.Pass(minutes(5));
  EXPECT_THAT(Ratio(users[1]->served, users[0]->served), DoubleNear(2, 0.2));
  EXPECT_THAT(Ratio(users[2]->served, users[0]->served), DoubleNear(4, 0.4));
}

TEST_F(BankTurnsTest, TimeAloneIsNoDebtAndTimeAwayNoCredit) {
  User& early = Unchecked(0);
  User& late = Unchecked(1);
  early.time = late.time = milliseconds(50);
  Submit(late);
  KeepBusy(early, 2);
  world_.Pass(minutes(5));
  const Span before = early.served;
  KeepBusy(late, 2);
  world_.Pass(minutes(1));
  EXPECT_THAT(Ratio(early.served - before, late.served), DoubleNear(1, 0.1));
  EXPECT_LT(late.longest_wait, seconds(3));
}

TEST_F(BankTurnsTest, ATenantThatIsBusyInOneBankStillGetsItsTurnInAnother) {
  xclbin_ = Xclbin("x", 2);
  User& here = Unchecked(0);
  User& there = Unchecked(0);
  User& rival = Unchecked(1, 4);
  User& other_rival = Unchecked(2);
  here.units = other_rival.units = {0};
  there.units = rival.units = {1};
  for (User* user : {&here, &there, &rival, &other_rival}) KeepBusy(*user, 2);
  world_.Pass(minutes(2));
  EXPECT_GT(there.served, seconds(10));
  EXPECT_LT(there.longest_wait, seconds(10));
}

TEST_F(BankTurnsTest, AHungLaunchKeepsItsBankAndOthersAreToldAtOnce) {
  User& stuck = Unchecked(0);
  User& colleague = Unchecked(0);
  User& other = Checked(1);
  stuck.time = 3 * kTimeLimit;
  Submit(stuck);
  world_.Pass(seconds(2));
  Submit(other);
  world_.Pass(kTimeLimit + seconds(5));
  Submit(other);
  const auto told =
      Fails(absl::StatusCode::kFailedPrecondition, "work_1 of card is hung");
  EXPECT_THAT(other.failures, ElementsAre(told, told));
  Submit(colleague);
  world_.Pass(kTimeLimit);
  EXPECT_EQ(colleague.launches, 1);
  Checked(1);
  EXPECT_EQ(memory_.usage().by_bank[0], 2 * kMiB);
}

TEST_F(BankTurnsTest, IfAnotherTenantsBufferCannotBeSavedTheLaunchDoesNotRun) {
  User& ann = Checked(0);
  Submit(ann);
  world_.Pass(seconds(5));
  world_.unreadable = true;
  User& bob = Unchecked(1);
  Submit(bob);
  world_.Pass(seconds(5));
  EXPECT_THAT(bob.failures,
              ElementsAre(Fails(absl::StatusCode::kInternal,
                                "cannot move other tenants' buffers")));
}

// Units 0 and 1 reach a bank each, and units 2 and 3 both.
TEST_F(BankTurnsTest,
       InRandomMixesNobodyStarvesAndNoUncheckedLaunchHasCompany) {
  auto image = std::make_shared<xclbin::Image>(*Xclbin("x", 4)->image);
  const std::vector<uint32_t> wiring[] = {{0}, {1}, {0, 1}, {0, 1}};
  for (size_t i = 0; i < std::size(wiring); ++i) {
    image->metadata.kernels[0].units[i].banks[0] = wiring[i];
  }
  xclbin_ = ApprovedXclbin::Create("x", image, {}).value();
  std::map<SessionId, User*> users;
  world_.on_start = [&](const std::map<size_t, SessionId>& running) {
    for (const auto& [unit, session] : running) {
      for (const auto& [other_unit, other] : running) {
        const bool meet = unit + other_unit != 1;
        ASSERT_FALSE(meet && users.at(session)->unchecked &&
                     users.at(session)->owner.tenant !=
                         users.at(other)->owner.tenant);
      }
    }
  };
  Random random;
  for (int round = 0; round < 10 / kSlowdown; ++round) {
    std::vector<User*> active;
    for (int tenant = 0; tenant < 5; ++tenant) {
      User& user = Tenant(tenant, random.Between(1, 4), !random.OneIn(3),
                          random.Between(0, 2) * kMiB);
      users[user.owner.session] = &user;
      active.push_back(&user);
      user.time = milliseconds(20 + random.Skewed(500));
      if (!random.OneIn(4)) user.units = {random.Between(0, 3)};
      KeepBusy(user, random.Between(1, 3),
               microseconds(random.Skewed(500'000)));
    }
    world_.Pass(minutes(3));
    for (User* user : active) {
      EXPECT_THAT(user->failures, IsEmpty()) << round;
      EXPECT_GE(user->launches, 3) << round;
      EXPECT_LT(user->longest_wait, minutes(1)) << round;
      Close(*user);
    }
    world_.Pass(seconds(5));
    for (User* user : active) user->buffer.reset();
  }
  world_.on_start = nullptr;
}

}  // namespace
}  // namespace polaris::server
