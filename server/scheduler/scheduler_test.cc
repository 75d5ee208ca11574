#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "server/scheduler/simulation.h"

namespace polaris::server {
namespace {

using std::chrono::microseconds;
using std::chrono::minutes;
using std::chrono::seconds;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

auto Refused(const char* text) {
  return Fails(absl::StatusCode::kFailedPrecondition, text);
}

// The lines that are logged while `time` passes.
std::vector<std::string> LogOf(World& world, Span time) {
  testing::internal::CaptureStderr();
  world.Pass(time);
  return absl::StrSplit(testing::internal::GetCapturedStderr(), '\n',
                        absl::SkipEmpty());
}

using FairnessTest = Simulation;

TEST_F(FairnessTest, SharesFollowWeightsNotBacklogsSessionsOrLaunchSizes) {
  const auto xclbin = Xclbin("x", 2);
  User& heavy = NewUser(0, 3, xclbin);
  heavy.time = milliseconds(3);
  KeepBusy(heavy, 4);
  std::vector<User*> greedy;
  for (int i = 0; i < 20; ++i) {
    greedy.push_back(&NewUser(1, 1, xclbin));
    greedy.back()->time = milliseconds(50);
    KeepBusy(*greedy.back(), 50);
  }
  world_.Pass(seconds(21));
  Span theirs{0};
  for (const User* user : greedy) theirs += user->served;
  EXPECT_THAT(Ratio(heavy.served, theirs), DoubleNear(3, 0.3));
  EXPECT_GT(heavy.served + theirs, seconds(39));
}

TEST_F(FairnessTest, WeightsHoldForClientsThatWaitForEachResult) {
  const auto xclbin = Xclbin("x");
  User& heavy = NewUser(0, 3, xclbin);
  User& other = NewUser(1, 1, xclbin);
  KeepBusy(heavy, 1, microseconds(300));
  KeepBusy(other, 1, microseconds(300));
  world_.Pass(seconds(20));
  EXPECT_THAT(Ratio(heavy.served, other.served), DoubleNear(3, 0.3));
}

TEST_F(FairnessTest, ARunIsShortenedOnceAndOnlyWhenALaunchMustWait) {
  const auto xclbin = Xclbin("x", 2);
  User& first = NewUser(0, 1, xclbin);
  first.time = microseconds(100);
  first.units = {1};
  Submit(first);
  world_.Pass(seconds(2));
  Submit(first);

  User& second = NewUser(1, 1, xclbin);
  Submit(second);
  EXPECT_THAT(world_.shortened, IsEmpty());
  Submit(second);
  Submit(second);
  EXPECT_THAT(world_.shortened, ElementsAre(1));
}

TEST_F(FairnessTest, ALightTenantWaitsForOneCommandNotForABacklog) {
  const auto xclbin = Xclbin("x");
  User& busy = NewUser(0, 3, xclbin);
  User& light = NewUser(1, 1, xclbin);
  KeepBusy(busy, 1000);
  world_.Pass(seconds(2));
  light.time = milliseconds(1);
  KeepBusy(light, 1, milliseconds(97));
  world_.Pass(seconds(10));
  EXPECT_GT(light.launches, 80);
  EXPECT_LE(light.longest_wait, busy.time);
}

TEST_F(FairnessTest, UseOfOtherUnitsMakesNobodyWaitLongerForItsOwn) {
  const auto xclbin = Xclbin("x", 4);
  User& everywhere = NewUser(0, 1, xclbin);
  User& busy = NewUser(1, 1, xclbin);
  User& light = NewUser(2, 1, xclbin);
  busy.units = light.units = {0};
  Submit(everywhere);
  world_.Pass(seconds(2));
  KeepBusy(everywhere, 8);
  KeepBusy(busy, 8);
  KeepBusy(light, 1, milliseconds(7));
  world_.Pass(minutes(1));
  EXPECT_GT(light.launches, 1000);
  EXPECT_LE(light.longest_wait, 3 * busy.time);
}

TEST_F(FairnessTest, NeitherIdleTimeNorUncontendedUseIsRemembered) {
  const auto xclbin = Xclbin("x");
  User& early = NewUser(0, 1, xclbin);
  User& late = NewUser(1, 1, xclbin);
  Submit(late);
  KeepBusy(early, 2);
  world_.Pass(minutes(1));
  const Span before = early.served;
  KeepBusy(late, 2);
  world_.Pass(seconds(2));
  EXPECT_THAT(Ratio(early.served - before, late.served), DoubleNear(1, 0.1));
}

TEST_F(FairnessTest, ALongLaunchThatNobodyContestedLeavesNoDebt) {
  const auto xclbin = Xclbin("x");
  User& early = NewUser(0, 1, xclbin);
  early.time = minutes(5);
  Submit(early);
  world_.Pass(minutes(6));
  KeepBusy(NewUser(1, 1, xclbin), 2);
  early.time = milliseconds(10);
  Submit(early);
  world_.Pass(milliseconds(30));
  EXPECT_EQ(early.launches, 2);
}

TEST_F(FairnessTest, SharesOutlastReprogramming) {
  const auto xclbin = Xclbin("x");
  User& deep = NewUser(0, 1, xclbin);
  User& shallow = NewUser(1, 1, xclbin);
  // Each stay has time for one launch.
  deep.time = shallow.time = 6 * kLoadTime;
  KeepBusy(deep, 100);
  KeepBusy(shallow, 2);
  KeepBusy(NewUser(2, 1, Xclbin("y")), 2);
  world_.Pass(minutes(5));
  EXPECT_THAT(Ratio(deep.served, shallow.served), DoubleNear(1, 0.1));
}

using ReprogrammingTest = Simulation;

TEST_F(ReprogrammingTest, ABusyXclbinStaysFiveTimesItsCostAndThenYields) {
  User& a = NewUser(0, 1, Xclbin("x"));
  User& b = NewUser(1, 1, Xclbin("y"));
  GiveBuffer(a, 2 * kMiB);
  GiveBuffer(b, 8 * kMiB);
  KeepBusy(a, 3);
  // Between its launches it has none running or waiting.
  KeepBusy(b, 1, milliseconds(20));
  world_.Pass(minutes(1));
  ASSERT_GE(world_.loads.size(), 5);
  // Once both have run, each switch saves one buffer, loads, and restores the
  // other.
  const Span cost = kLoadTime + 10 * kTimePerMiB;
  for (size_t i = 2; i + 1 < world_.loads.size(); ++i) {
    const auto& [began, name] = world_.loads[i];
    EXPECT_NE(name, world_.loads[i + 1].second);
    const Span saving_at_end = (name == "x" ? 2 : 8) * kTimePerMiB;
    const Span stay =
        world_.loads[i + 1].first - saving_at_end - (began + kLoadTime);
    EXPECT_THAT(Ratio(stay, cost), DoubleNear(5, 0.02));
  }
}

TEST_F(ReprogrammingTest, AClientNeverWaitsForItsOwnIdleXclbin) {
  User& user = NewUser(0, 1, Xclbin("x"));
  Submit(user);
  world_.Pass(kLoadTime + user.time);
  user.xclbin = Xclbin("y");
  Submit(user);
  world_.Pass(kLoadTime + user.time);
  EXPECT_EQ(user.launches, 2);
}

TEST_F(ReprogrammingTest, OneThatCannotSaveABufferIsLoggedWithItsXclbin) {
  User& first = NewUser(0, 1, Xclbin("x"));
  User& second = NewUser(1, 1, Xclbin("y"));
  GiveBuffer(first, kMiB);
  Submit(first);
  world_.Pass(seconds(10));
  world_.unreadable = true;
  Submit(second);
  EXPECT_THAT(LogOf(world_, seconds(10)),
              ElementsAre(HasSubstr(
                  "error: card did not load xclbin y, because a buffer could "
                  "not be saved: card: the DMA failed")));
  EXPECT_THAT(second.failures, ElementsAre(Refused("could not be saved")));
}

TEST_F(ReprogrammingTest, ManyXclbinsEarnATenantNoMoreTurns) {
  User& modest = NewUser(0, 1, Xclbin("m"));
  KeepBusy(modest, 2);
  for (const char* name : {"a", "b", "c", "d"}) {
    KeepBusy(NewUser(1, 1, Xclbin(name)), 2);
  }
  world_.Pass(minutes(2));
  EXPECT_THAT(Ratio(modest.served, minutes(2)), DoubleNear(5.0 / 12, 0.05));
}

TEST_F(ReprogrammingTest, AStatefulXclbinIsHeldAndThenReset) {
  const auto xclbin = Xclbin("s", 1, /*stateful=*/true);
  User& holder = NewUser(0, 1, xclbin);
  User& next = NewUser(0, 1, xclbin);
  User& impatient = NewUser(1, 1, Xclbin("y"));
  Submit(holder);
  Submit(impatient);
  world_.Pass(kTimeLimit - seconds(1));
  Submit(next);
  world_.Pass(seconds(2));
  EXPECT_THAT(impatient.failures, ElementsAre(Refused("stateful xclbin")));
  Submit(holder);
  world_.Pass(seconds(1));
  EXPECT_EQ(holder.launches, 2);
  EXPECT_EQ(next.launches, 0);
  EXPECT_EQ(world_.loads.size(), 1);
  Close(holder);
  world_.Pass(seconds(2));
  EXPECT_EQ(next.launches, 1);
  EXPECT_EQ(world_.loads.size(), 2);

  // The session can give the card up.
  next.xclbin = impatient.xclbin;
  Submit(next);
  world_.Pass(seconds(2));
  EXPECT_EQ(next.launches, 2);
}

TEST_F(ReprogrammingTest, ASessionThatEndsWhileItsBuffersMoveHoldsNoCard) {
  User& gone = NewUser(0, 1, Xclbin("s", 1, /*stateful=*/true));
  User& next = NewUser(1, 1, Xclbin("y"));
  GiveBuffer(gone, kMiB);
  Submit(gone);
  // This comes after the load, and before the move.
  world_.After(Span::zero(), [&] {
    Close(gone);
    memory_.MarkClosed();
  });
  world_.Pass(seconds(5));
  Submit(next);
  world_.Pass(seconds(5));
  EXPECT_EQ(gone.launches, 0);
  EXPECT_EQ(next.launches, 1);
}

using PausedSessionTest = Simulation;

TEST_F(PausedSessionTest, ItKeepsItsStatefulXclbinUntilAnotherNeedsTheCard) {
  User& paused = NewUser(0, 1, Xclbin("s", 1, /*stateful=*/true));
  User& other = NewUser(1, 1, Xclbin("y"));
  const auto look = [&] {
    scheduler_.PreemptSilentSession(paused.owner.session, seconds(10));
    world_.Pass(seconds(2));
  };
  for (int i = 0; i < 2; ++i) {
    Submit(paused);
    world_.Pass(seconds(20));
    look();
  }
  EXPECT_EQ(paused.launches, 2);
  EXPECT_EQ(world_.loads.size(), 1);

  Submit(other);
  look();
  EXPECT_EQ(other.launches, 1);
  Submit(paused);
  EXPECT_THAT(paused.failures,
              ElementsAre(Refused("stateful xclbin was lost")));
  Submit(paused);
  world_.Pass(seconds(5));
  EXPECT_EQ(paused.launches, 3);
}

TEST_F(PausedSessionTest, ItsLaunchIsStoppedOnlyOnceAnotherHasWaitedForALease) {
  world_.interruptible = true;
  const auto xclbin = Xclbin("x");
  User& paused = NewUser(0, 1, xclbin);
  User& other = NewUser(0, 1, xclbin);
  const auto look_after = [&](Span time) {
    world_.Pass(time);
    scheduler_.PreemptSilentSession(paused.owner.session, seconds(10));
    world_.Pass(seconds(2));
  };
  paused.paused = true;
  paused.time = minutes(5);
  Submit(paused);
  look_after(minutes(1));
  Submit(other);
  look_after(seconds(5));
  EXPECT_THAT(paused.failures, IsEmpty());
  look_after(seconds(5));
  EXPECT_THAT(paused.failures,
              ElementsAre(Fails(absl::StatusCode::kDeadlineExceeded,
                                "had been silent")));
  EXPECT_EQ(other.launches, 1);
}

using UnitsTest = Simulation;

TEST_F(UnitsTest, BuffersMoveSoThatLongLaunchesUseAllUnits) {
  const auto xclbin = Xclbin("x", 2);
  User& a = NewUser(0, 1, xclbin);
  User& b = NewUser(0, 1, xclbin);
  for (User* user : {&a, &b}) {
    GiveBuffer(*user, kMiB);
    user->units = {0};
    Submit(*user);
  }
  world_.Pass(seconds(2));
  EXPECT_EQ(a.by_unit["work_1"] + b.by_unit["work_1"], 2);
  for (User* user : {&a, &b}) {
    user->units = {};
    KeepBusy(*user, 1);
  }
  world_.Pass(seconds(2));
  EXPECT_GT(a.served + b.served, milliseconds(3500));
}

TEST_F(UnitsTest, AShortLaunchWaitsRatherThanMoveALargeBuffer) {
  const auto xclbin = Xclbin("x", 2);
  User& a = NewUser(0, 1, xclbin);
  User& b = NewUser(0, 1, xclbin);
  a.time = b.time = microseconds(100);
  a.units = b.units = {0};
  for (User* user : {&a, &b}) {
    GiveBuffer(*user, 8 * kMiB);
    Submit(*user);
  }
  world_.Pass(seconds(5));
  a.units = b.units = {};
  KeepBusy(a, 1);
  KeepBusy(b, 1);
  world_.Pass(milliseconds(100));
  EXPECT_GT(b.by_unit["work_1"], 400);
  EXPECT_EQ(a.by_unit["work_2"] + b.by_unit["work_2"], 0);
}

TEST_F(UnitsTest, WaitingForOnesOwnRoomHoldsUpNobodyElse) {
  const auto xclbin = OnOneBank(*Xclbin("x", 3));
  User& slow = NewUser(0, 1, xclbin);
  User& blocked = NewUser(0, 1, xclbin);
  User& other = NewUser(1, 1, xclbin);
  GiveBuffer(slow, 10 * kMiB);
  GiveBuffer(blocked, 10 * kMiB);
  slow.time = minutes(1);
  Submit(slow);
  Submit(blocked);
  world_.Pass(seconds(5));
  KeepBusy(other, 1);
  world_.Pass(seconds(1));
  EXPECT_GT(other.launches, 90);
  world_.Pass(minutes(1));
  EXPECT_EQ(blocked.launches, 1);
}

TEST_F(UnitsTest, ALaunchGetsRoomThatOthersWouldKeepPinnedForEver) {
  const auto xclbin = OnOneBank(*Xclbin("x", 3));
  User& hog = NewUser(0, 1, xclbin);
  User& other = NewUser(1, 1, xclbin);
  GiveBuffer(hog, 10 * kMiB);
  GiveBuffer(other, 10 * kMiB);
  KeepBusy(hog, 1);
  world_.Pass(seconds(3) + milliseconds(5));
  KeepBusy(hog, 1);
  Submit(other);
  world_.Pass(seconds(5));
  EXPECT_EQ(other.launches, 1);
  EXPECT_THAT(other.failures, IsEmpty());
  EXPECT_THAT(hog.failures, IsEmpty());
}

TEST_F(UnitsTest, AHungUnitIsSetAsideAndBlocksReprogrammingUntilItEnds) {
  const auto xclbin = Xclbin("x", 2);
  User& stuck = NewUser(0, 1, xclbin);
  User& behind = NewUser(1, 1, xclbin);
  User& beside = NewUser(1, 1, xclbin);
  User& elsewhere = NewUser(2, 1, Xclbin("y"));
  GiveBuffer(stuck, kMiB);
  stuck.time = 2 * kTimeLimit;
  stuck.units = behind.units = {0};
  Submit(stuck);
  world_.Pass(seconds(2));
  Submit(behind);
  Submit(elsewhere);
  world_.Pass(kTimeLimit);
  EXPECT_THAT(
      stuck.failures,
      ElementsAre(Fails(absl::StatusCode::kDeadlineExceeded, "of 10m")));
  EXPECT_THAT(behind.failures, ElementsAre(Refused("no working compute unit")));
  Submit(elsewhere);
  EXPECT_THAT(
      elsewhere.failures,
      ElementsAre(Refused("needs a reset"), Refused("work_1 of card is hung")));

  // Its buffer outlives its session.
  stuck.buffer.reset();
  Close(stuck);
  Submit(beside);
  world_.Pass(seconds(1));
  EXPECT_EQ(beside.by_unit["work_2"], 1);
  EXPECT_EQ(unlimited_->used(), 2 * kMiB);

  world_.Pass(kTimeLimit);
  EXPECT_EQ(unlimited_->used(), 0);
  Submit(elsewhere);
  world_.Pass(seconds(2));
  EXPECT_EQ(elsewhere.launches, 1);
}

TEST_F(UnitsTest, UnitsThatHangTogetherAreEachLogged) {
  User& user = NewUser(0, 1, Xclbin("x", 2));
  user.time = 2 * kTimeLimit;
  Submit(user);
  Submit(user);
  EXPECT_THAT(LogOf(world_, kTimeLimit + seconds(5)),
              testing::UnorderedElementsAre(HasSubstr("compute unit work_1"),
                                            HasSubstr("compute unit work_2")));
}

TEST_F(UnitsTest, ALaunchThatCanBeStoppedLeavesItsUnitInService) {
  world_.interruptible = true;
  User& user = NewUser(0, 1, Xclbin("x"));
  user.time = 2 * kTimeLimit;
  Submit(user);
  world_.Pass(kTimeLimit + seconds(5));
  EXPECT_THAT(
      user.failures,
      ElementsAre(Fails(absl::StatusCode::kDeadlineExceeded, "was stopped")));
  user.time = seconds(1);
  Submit(user);
  world_.Pass(seconds(2));
  EXPECT_EQ(user.launches, 1);
  EXPECT_EQ(scheduler_.activity().hangs, 1);
  Close(user);
  world_.Pass(seconds(1));
  EXPECT_THAT(world_.forgotten, ElementsAre(user.owner.session));
}

TEST_F(UnitsTest, ActivityCountsRunningLaunchesAsTheyGo) {
  User& user = NewUser(0, 1, Xclbin("x", 2));
  user.time = seconds(10);
  for (int i = 0; i < 5; ++i) Submit(user);
  world_.Pass(kLoadTime + seconds(13));
  const Activity activity = scheduler_.activity();
  EXPECT_EQ(activity.running, 2);
  EXPECT_EQ(activity.waiting, 1);
  EXPECT_EQ(activity.busy_time.at("work"), seconds(26));
  EXPECT_EQ(activity.reprogrammings, 1);
  EXPECT_EQ(activity.reprogramming_time, kLoadTime);
}

TEST_F(UnitsTest, EveryLaunchOfARandomMixEnds) {
  Random random;
  const std::shared_ptr<const ApprovedXclbin> xclbins[] = {
      Xclbin("x", 1), Xclbin("y", 3), Xclbin("s", 2, /*stateful=*/true)};
  std::vector<User*> open(6);
  std::map<User*, int> sent;
  for (int step = 0; step < 1000 / kSlowdown; ++step) {
    User*& user = open[random.Between(0, open.size() - 1)];
    if (user == nullptr || random.OneIn(20)) {
      if (user != nullptr) Close(*user);
      if (user != nullptr) user->buffer.reset();
      user = &NewUser(random.Between(0, 3), random.Between(1, 5), nullptr);
    }
    if (random.OneIn(30)) GiveBuffer(*user, 1 + random.Skewed(kBank - 1));
    if (!user->xclbin || random.OneIn(10)) {
      user->xclbin = xclbins[random.Between(0, 2)];
    }
    user->time = microseconds(random.Skewed(2000000));
    Submit(*user);
    ++sent[user];
    world_.Pass(microseconds(random.Skewed(20000000)));
  }
  world_.Pass(2 * kTimeLimit);
  for (const auto& [user, count] : sent) {
    EXPECT_EQ(user->launches + user->failures.size(), count);
    EXPECT_THAT(user->failures, testing::Each(testing::AnyOf(
                                    Fails(absl::StatusCode::kCancelled, ""),
                                    Refused("stateful xclbin"))));
  }
}

}  // namespace
}  // namespace polaris::server
