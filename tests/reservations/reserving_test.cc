// Who gets a card and when, and what that means for everyone else.
#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "tests/chaos/proxy.h"
#include "tests/reservations/lab.h"
#include "tests/support/test_kernels.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;

class Reserving : public testing::TestWithParam<Backend> {};
INSTANTIATE_TEST_SUITE_P(, Reserving,
                         testing::Values(Backend::kEmulated, Backend::kXrt),
                         [](const auto& each) {
                           return each.index == 0 ? "Emulated" : "Xrt";
                         });

// Returns once the daemon has it in line, or has served it.
std::future<Reservation> JoinLine(const Lab& lab, const std::string& tenant) {
  const size_t before = lab.Info().waiting_tenants.size();
  auto waiter = std::async(std::launch::async,
                           [&lab, tenant] { return lab.Reserve(tenant); });
  EXPECT_TRUE(
      Eventually([&] { return lab.Info().waiting_tenants.size() > before; }));
  return waiter;
}

TEST_P(Reserving, TheHolderSeesOneCardAndOthersSeeWhoHoldsIt) {
  const Lab lab(GetParam(), /*devices=*/2);
  const Reservation reservation = lab.Reserve("ann");
  ClientOptions options = lab.As("ann");
  options.reservation = reservation.token();
  const Client holder(options);
  ASSERT_EQ(holder.ListDevices().size(), 1);
  Worker worker(holder.OpenDevice(0));
  EXPECT_TRUE(worker.device.info().own);
  const Buffer buffer = worker.Holding({1, 2});
  worker.Double(buffer);
  EXPECT_THAT(worker.Read(buffer), ElementsAre(2, 4));

  const DeviceInfo seen = lab.Info(1);
  EXPECT_EQ(seen.name, worker.device.info().name);
  EXPECT_EQ(seen.reserved_by, "ann");
  EXPECT_FALSE(seen.own);
  EXPECT_THAT(seen.reserved_for, testing::AllOf(testing::Gt(minutes(8)),
                                                testing::Le(minutes(10))));

  // The token is of no use to another tenant.
  options.token_file = lab.As("bob").token_file;
  EXPECT_THAT(
      [&] { Client(options).OpenDevice(); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("no such reservation")));
}

TEST_P(Reserving, OthersKeepTheirBytesAndLearnWhenTheCardComesBack) {
  const Lab lab(GetParam());
  Worker other(Client(lab.As("cy")).OpenDevice());
  const Buffer kept = other.Holding(Words(100'000, 1));
  other.Double(kept);
  {
    const Reservation reservation = lab.Reserve("ann", minutes(60));
    EXPECT_EQ(other.Read(kept), Words(100'000, 2));
    const Buffer added = other.Holding({7});
    other.queue.Copy(kept, added, 4);
    EXPECT_THAT([&] { other.Double(kept); },
                ThrowsError(ErrorCode::kFailedPrecondition,
                            "is reserved by tenant ann until 2"));
    // So it is for the holder's colleagues.
    Worker colleague(Client(lab.As("ann")).OpenDevice());
    EXPECT_THAT([&] { colleague.Double(colleague.Holding({1})); },
                ThrowsError(ErrorCode::kFailedPrecondition, "is reserved"));
  }
  ASSERT_TRUE(lab.IsFreeSoon());
  other.Double(kept);
  Words expected(100'000, 4);
  expected[0] = 14;
  EXPECT_EQ(other.Read(kept), expected);
}

TEST_P(Reserving, ALaunchWaitsIfTheCardComesBackWithinItsTimeLimit) {
  const Lab lab(GetParam(), 1, {"--launch_timeout=1h"});
  Worker other(Client(lab.As("cy")).OpenDevice());
  const Buffer buffer = other.Holding({3});
  std::optional<Reservation> reservation = lab.Reserve("ann");
  const Event launch = other.queue.RunAsync(
      "krnl_arrayAdd", {buffer, buffer, buffer, 1}, {"x", {}});
  Worker holder(reservation->OpenDevice());
  holder.Double(holder.Holding({1}));
  EXPECT_FALSE(launch.WaitFor(milliseconds(200)));
  reservation.reset();
  launch.Wait();
  EXPECT_THAT(other.Read(buffer), ElementsAre(6));
}

TEST_P(Reserving, WhenTheTimeIsUpTheHolderHasBeenWarnedAndLosesItsSessions) {
  const Lab lab(GetParam());
  std::atomic<int> warnings = 0;
  const Reservation reservation(
      {.duration = seconds(kSlowdown + 1),
       .on_warning = [&](milliseconds) { ++warnings; }},
      lab.As("bob"));
  Worker holder(reservation.OpenDevice());
  const Buffer buffer = holder.Holding({1});
  const Reservation next = lab.Reserve("ann");
  EXPECT_EQ(warnings, 1);
  EXPECT_THAT([&] { reservation.TimeLeft(); },
              ThrowsError(ErrorCode::kSessionLost, "reservation"));
  EXPECT_THAT([&] { holder.Read(buffer); },
              ThrowsError(ErrorCode::kSessionLost, "reservation"));
}

TEST(Reservations, WaitersAreServedInOrder) {
  const Lab lab(Backend::kEmulated);
  std::optional<Reservation> held = lab.Reserve("ann");
  std::vector<std::future<Reservation>> line;
  for (const char* tenant : {"bob", "ann", "bob"})
    line.push_back(JoinLine(lab, tenant));
  EXPECT_THAT(lab.Info().waiting_tenants, ElementsAre("bob", "ann", "bob"));
  for (size_t i = 0; i < line.size(); ++i) {
    held.reset();
    ASSERT_EQ(line[i].wait_for(seconds(30)), std::future_status::ready) << i;
    held = line[i].get();
    EXPECT_EQ(lab.Info().waiting_tenants.size(), line.size() - 1 - i);
  }
}

TEST(Reservations, GivingUpLeavesNoTrace) {
  const Lab lab(Backend::kEmulated);
  const Reservation held = lab.Reserve("ann");
  EXPECT_THAT(
      [&] {
        Reservation({minutes(1), milliseconds(1)}, lab.As("bob"));
      },
      ThrowsError(ErrorCode::kDeadlineExceeded, "the place in line was 1"));
  std::vector<int> places;
  const auto give_up = [&](int place) {
    places.push_back(place);
    return places.size() < 2;
  };
  EXPECT_THAT(
      [&] {
        Reservation({.duration = minutes(1), .on_wait = give_up},
                    lab.As("bob"));
      },
      ThrowsError(ErrorCode::kDeadlineExceeded, "given up"));
  EXPECT_THAT(places, ElementsAre(1, 1));
  EXPECT_THAT(lab.Info().waiting_tenants, IsEmpty());
}

TEST(Reservations, AWaiterThatHasGoneSilentIsPassedAndKeepsItsPlace) {
  const Lab lab(Backend::kEmulated);
  std::optional<Reservation> held = lab.Reserve("ann");
  std::promise<void> wake;
  std::atomic<int> answers = 0;
  auto sleeper = std::async(std::launch::async, [&, woken = wake.get_future()] {
    const auto sleep = [&](int /*place*/) {
      ++answers;
      woken.wait();
      return true;
    };
    return Reservation({.duration = minutes(1), .on_wait = sleep},
                       lab.As("bob"));
  });
  EXPECT_TRUE(Eventually([&] { return !lab.Info().waiting_tenants.empty(); }));
  held.reset();
  held = lab.Reserve("ann");
  std::future<Reservation> later = JoinLine(lab, "ann");
  EXPECT_THAT(lab.Info().waiting_tenants, ElementsAre("bob", "ann"));
  wake.set_value();
  EXPECT_TRUE(Eventually([&] { return answers > 1; }));
  held.reset();
  EXPECT_EQ(sleeper.wait_for(seconds(30)), std::future_status::ready);
  sleeper.get();
  later.get();
}

TEST(Reservations, ARequestThatCanNeverBeMetIsRefusedAtOnce) {
  const Lab lab(Backend::kEmulated);
  EXPECT_THAT([&] { lab.Reserve("cy"); },
              ThrowsError(ErrorCode::kPermissionDenied, "cy may not reserve"));
  EXPECT_THAT([&] { lab.Reserve("bob", minutes(11)); },
              ThrowsError(ErrorCode::kPermissionDenied, "max_reservation"));
  EXPECT_THAT([&] { lab.Reserve("bob", minutes(0)); },
              ThrowsError(ErrorCode::kInvalidArgument, "duration"));
  EXPECT_THAT(
      [&] {
        Reservation({.duration = minutes(1), .platform = "U55C"},
                    lab.As("bob"));
      },
      ThrowsError(ErrorCode::kFailedPrecondition, "in its platform"));
  EXPECT_THAT(lab.Info().waiting_tenants, IsEmpty());
}

TEST(Reservations, APoolGivesItsFreeCardAndSendsNewClientsThere) {
  const Daemon a;
  const Daemon b;
  const ClientOptions pool{a.address() + "," + b.address()};
  const Reservation first({minutes(1)}, pool);
  const std::string taken = first.OpenDevice().info().server;
  for (int i = 0; i < 8; ++i)
    EXPECT_NE(Client(pool).OpenDevice().info().server, taken);
  const Reservation second({minutes(1)}, pool);
  EXPECT_NE(second.OpenDevice().info().server, taken);

  ClientOptions holder = pool;
  holder.reservation = first.token();
  EXPECT_THAT(Client(holder).ListDevices(),
              ElementsAre(testing::Field(&DeviceInfo::server, taken)));
}

TEST(Reservations, ACutConnectionCostsNeitherTheCardNorThePlace) {
  Daemon daemon;
  Proxy link(daemon.address(), [](int /*connection*/) { return Plan{}; });
  std::optional<Reservation> held(std::in_place, ReserveOptions{minutes(1)},
                                  ClientOptions{link.address()});
  auto waiter = std::async(std::launch::async, [&] {
    return Reservation({minutes(1)}, {link.address()});
  });
  const Client observer;
  const auto waiting = [&] {
    return observer.ListDevices()[0].waiting_tenants.size();
  };
  EXPECT_TRUE(Eventually([&] { return waiting() == 1; }));
  link.CutAll();
  EXPECT_GT(held->TimeLeft(), seconds(0));
  EXPECT_EQ(waiting(), 1);
  held.reset();
  EXPECT_GT(waiter.get().TimeLeft(), seconds(0));
}

TEST(XrtReservations,
     NoBytesPassBetweenTheHolderAndOthersAndTheCardIsReprogrammed) {
  using server::MarkedWord;
  Lab lab(Backend::kXrt);
  // Even the holder's own tenant is kept out.
  Worker colleague(Client(lab.As("ann")).OpenDevice());
  const Words words(200'000, MarkedWord(1, 5));
  const Buffer kept = colleague.Holding(words);
  colleague.queue.Run("krnl_arrayAdd", {kept, kept, kept, 0}, {"x", {}});
  ASSERT_GT(colleague.Rampage(2), 0);
  colleague.queue.Write(kept, words.data(), kept.size());

  std::optional<Reservation> reservation = lab.Reserve("ann");
  Worker holder(reservation->OpenDevice());
  EXPECT_EQ(holder.Rampage(2), 0);
  const Buffer left = holder.Holding(Words(200'000, MarkedWord(2, 0)));
  holder.device.AddressOf(left);
  const ModelCards::Counts before = lab.cards().counts();
  reservation.reset();
  ASSERT_TRUE(lab.IsFreeSoon());
  EXPECT_GT(lab.cards().counts().loads, before.loads);
  // Registers can make a kernel write anywhere, so both banks are wiped whole.
  EXPECT_GE(lab.cards().counts().bytes_to_device - before.bytes_to_device,
            16 * kMiB);

  EXPECT_EQ(colleague.Rampage(1), 0);
  EXPECT_EQ(colleague.Read(kept), words);
}

TEST(XrtReservations, AKernelThatTheHolderLeavesHungDoesNotKeepTheCard) {
  Lab lab(Backend::kXrt, 1, {"--launch_timeout=1s"});
  Worker other(Client(lab.As("cy")).OpenDevice());
  const Buffer kept = other.Holding({4});
  other.Double(kept);
  {
    const Reservation reservation = lab.Reserve("ann");
    Worker holder(reservation.OpenDevice());
    lab.cards().Hang("rampage");
    EXPECT_THROW(holder.Rampage(2), Error);
  }
  lab.cards().Release();
  lab.cards().Reset();
  EXPECT_TRUE(Eventually([&] {
    const DeviceInfo card = lab.Info();
    return card.reserved_by.empty() && card.problem.empty();
  }));
  other.Double(kept);
  EXPECT_THAT(other.Read(kept), ElementsAre(16));
}

}  // namespace
}  // namespace polaris
