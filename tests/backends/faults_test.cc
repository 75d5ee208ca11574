// Broken devices, through a real daemon.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <fstream>
#include <future>
#include <latch>
#include <sstream>

#include "tests/backends/fixture.h"

namespace polaris {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// What grpc.health.v1.Health says.
bool Serving(const Daemon& daemon) {
  grpc::GenericStub stub(grpc::CreateChannel(
      daemon.address(), grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  const grpc::Slice nothing;
  const grpc::ByteBuffer request(&nothing, 1);
  grpc::ByteBuffer response;
  std::promise<bool> answered;
  stub.UnaryCall(
      &context, "/grpc.health.v1.Health/Check", {}, &request, &response,
      [&](const grpc::Status& status) { answered.set_value(status.ok()); });
  EXPECT_TRUE(answered.get_future().get());
  grpc::Slice bytes;
  EXPECT_TRUE(response.DumpToSingleSlice(&bytes).ok());
  return std::string(bytes.begin(), bytes.end()) == "\x08\x01";
}

class FaultsTest : public BackendFixture {
 protected:
  // The same fault on either back end. A reset also ends a hang.
  void Inject(Fault fault) {
    ModelCards* const cards = rig_.cards();
    if (cards == nullptr) return Client().OpenDevice().InjectFault(fault);
    if (fault == Fault::kHang) cards->Hang("krnl_arrayAdd");
    if (fault == Fault::kFailLoad) cards->FailNextLoads(++failing_loads_);
    if (fault == Fault::kReset) cards->Reset();
    if (fault == Fault::kUnplug) cards->Unplug();
    if (fault == Fault::kPlug) cards->Plug();
    if (fault == Fault::kPlug) cards->FailNextLoads(0);
  }
  bool Becomes(bool serving) {
    return Eventually([&] { return Serving(*daemon_) == serving; });
  }
  static auto Lost() { return ThrowsError(ErrorCode::kDataLost, "lost"); }

 private:
  uint32_t failing_loads_ = 0;
};
ON_BOTH_BACKENDS(FaultsTest);

TEST_P(FaultsTest, AfterAFailedLoadTheOldXclbinIsBack) {
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  Inject(Fault::kFailLoad);
  EXPECT_THAT([&] { adder.Adds("y"); }, Refused("failed to load xclbin y"));
  EXPECT_EQ(Info().loaded_xclbin, "x");
  EXPECT_TRUE(Serving(*daemon_));
  EXPECT_TRUE(adder.Adds("x"));
  EXPECT_TRUE(adder.Adds("y"));
}

TEST_P(FaultsTest, IfThatFailsTooTheDeviceIsUnhealthyAndBuffersStayReadable) {
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  for (int i = 0; i < 100; ++i) Inject(Fault::kFailLoad);
  EXPECT_THAT([&] { adder.Adds("y"); }, Refused("failed to load xclbin y"));
  EXPECT_FALSE(Serving(*daemon_));
  EXPECT_THAT(Info().problem, HasSubstr("failed to load xclbin x"));
  EXPECT_THAT([&] { adder.Adds("x"); }, Refused("out of service"));
  EXPECT_EQ(adder.Read(adder.a), adder.values);
  Inject(Fault::kPlug);
  ASSERT_TRUE(Becomes(true));
  EXPECT_TRUE(adder.Adds("y"));
}

TEST_P(FaultsTest, AHungUnitAndItsBuffersAreSetAsideUntilAReset) {
  rig_.Add("two", XclbinOf({"krnl_arrayAdd", "krnl_fill"}));
  Start({"--launch_timeout=2s"});
  std::optional<Adder> stuck(std::in_place, kMiB);
  Adder other;
  ASSERT_TRUE(stuck->Adds("two") && other.Adds("two"));
  Inject(Fault::kHang);
  EXPECT_THAT(
      [&] {
        stuck->Run({"two", {"krnl_arrayAdd_1"}});
      },
      ThrowsError(ErrorCode::kDeadlineExceeded, "time limit of 2s"));
  EXPECT_THAT([&] { stuck->Read(stuck->c); }, Refused("set aside"));
  stuck.reset();
  EXPECT_EQ(daemon_->Used(), 13 * kMiB);
  EXPECT_THAT(Info().hung_compute_units, ElementsAre("krnl_arrayAdd_1"));

  other.queue.Run("krnl_fill", {other.c, 0, 4, 1});
  EXPECT_EQ(other.Read(other.c)[0], 0x01010101);
  EXPECT_THAT([&] { other.Adds("y"); }, Refused("needs a reset"));
  EXPECT_TRUE(Serving(*daemon_));

  Inject(Fault::kReset);
  ASSERT_TRUE(Eventually([] {
    const DeviceInfo info = Info();
    return info.hung_compute_units.empty() && info.problem.empty();
  }));
  EXPECT_THAT([&] { other.Read(other.a); }, Lost());
  EXPECT_EQ(daemon_->Used(), 0);
  EXPECT_TRUE(Adder().Adds("y"));
}

TEST_P(FaultsTest, ACardThatVanishesTakesItsDataAndComesBack) {
  Start();
  Adder saved;
  ASSERT_TRUE(saved.Adds("y"));
  Adder resident(kMiB);
  ASSERT_TRUE(resident.Adds("x"));
  Inject(Fault::kUnplug);
  ASSERT_TRUE(Becomes(false));
  EXPECT_THAT([&] { resident.Read(resident.a); }, Lost());
  EXPECT_THAT([&] { saved.Adds("y"); }, Refused("out of service"));
  EXPECT_THAT([&] { saved.device.Malloc(4); }, Refused("out of service"));
  Inject(Fault::kPlug);
  ASSERT_TRUE(Becomes(true));
  EXPECT_THAT([&] { resident.Read(resident.a); }, Lost());
  EXPECT_THAT([&] { resident.Run({"x", {}}); }, Lost());
  EXPECT_THAT([&] { resident.queue.Fill(resident.b, 0, 1); }, Lost());
  EXPECT_TRUE(saved.Adds("x"));
}

class EmulatedFaultsTest : public BackendFixture {
 protected:
  EmulatedFaultsTest() : BackendFixture(Backend::kEmulated) { Start(); }
};

TEST_F(EmulatedFaultsTest, AResetCanStrikeAtAChosenLaunch) {
  Adder adder;
  adder.device.InjectFault(Fault::kReset, /*at_launch=*/2);
  EXPECT_TRUE(adder.Adds("x"));
  EXPECT_THAT([&] { adder.Adds("x"); },
              ThrowsError(ErrorCode::kDataLost, "while it ran krnl_arrayAdd"));
  EXPECT_TRUE(Adder().Adds("x"));
}

TEST_F(EmulatedFaultsTest, UnderRandomFaultsEachAnswerIsRightOrAnError) {
  std::atomic<bool> done = false;
  std::atomic<int> right = 0;
  std::atomic<int> lost = 0;
  const auto work = [&](uint64_t seed) {
    Random random(seed);
    while (!done) {
      try {
        Adder adder(1 + random.Skewed(500000));
        for (int i = 0; i < 5; ++i, ++right) {
          ASSERT_TRUE(adder.Adds(random.OneIn(2) ? "x" : "y"));
        }
      } catch (const Error& error) {
        lost += error.code() == ErrorCode::kDataLost;
        EXPECT_THAT(error.code(),
                    testing::AnyOf(ErrorCode::kDataLost,
                                   ErrorCode::kFailedPrecondition))
            << error.what();
      }
    }
  };
  std::jthread workers[] = {std::jthread(work, 1), std::jthread(work, 2),
                            std::jthread(work, 3)};
  Random random;
  const Device device = Client().OpenDevice();
  for (int i = 0; i < 40 / kSlowdown; ++i) {
    const int goal = right + random.Between(1, 8);
    EXPECT_TRUE(Eventually([&] { return right >= goal; }));
    if (random.OneIn(8)) {
      device.InjectFault(Fault::kFailLoad);
    } else {
      device.InjectFault(Fault::kReset, random.Between(0, 1));
    }
  }
  done = true;
  for (std::jthread& worker : workers) worker.join();
  EXPECT_GT(lost, 0);
  EXPECT_TRUE(
      Eventually([&] { return daemon_->Used() + Info().saved_bytes == 0; }));
}

using XrtFaultsTest = XrtFixture;

TEST_F(XrtFaultsTest, WithNoCardAtStartTheDaemonSaysSoAndWaitsForOne) {
  cards_.Unplug();
  Start();
  EXPECT_FALSE(Serving(*daemon_));
  EXPECT_THAT([] { Client().OpenDevice(); },
              testing::ThrowsMessage<Error>(HasSubstr("no Xilinx card")));
  cards_.Plug();
  ASSERT_TRUE(Eventually([&] { return Serving(*daemon_); }));
  EXPECT_TRUE(Adder().Adds("x"));
  EXPECT_THAT([] { Client().OpenDevice().InjectFault(Fault::kReset); },
              Refused("only on emulated devices"));
}

TEST_F(XrtFaultsTest, AResetSparesTheDaemonItsSessionsAndBuffersOnTheHost) {
  Start();
  Adder saved;
  ASSERT_TRUE(saved.Adds("y"));
  Adder resident(kMiB);
  ASSERT_TRUE(resident.Adds("x"));
  std::ostringstream maps;
  maps << std::ifstream(
              absl::StrCat("/proc/", daemon_->process().pid(), "/maps"))
              .rdbuf();
  EXPECT_THAT(maps.str(), testing::AllOf(HasSubstr("polarisd"),
                                         testing::Not(HasSubstr("libxrt"))));

  cards_.Reset(0, ModelCards::Node::kAnother);
  EXPECT_THAT([&] { resident.Read(resident.a); },
              ThrowsError(ErrorCode::kDataLost, ModelCards::Bdf()));
  ASSERT_TRUE(Eventually([&] { return Serving(*daemon_); }));
  EXPECT_TRUE(saved.Adds("x"));
}

TEST_F(XrtFaultsTest, ACardsProcessEndsWithTheDaemon) {
  Start();
  ASSERT_NE(cards_.UserOf(), 0);
  daemon_->Kill();
  EXPECT_TRUE(Eventually([&] { return cards_.UserOf() == 0; }));
}

TEST_F(XrtFaultsTest, ACardAddedLaterIsServedAndHoldsUpNoOtherCard) {
  rig_.Add("whole", XclbinOf({"krnl_arrayAdd"}, 1));
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  cards_.Plug(1);
  ASSERT_TRUE(Eventually([] { return Client().ListDevices().size() == 2; }));

  // More sessions than the daemon has threads. Each has a written buffer on
  // the second card, and then reads it, copies it, frees it or exits.
  constexpr int kSessions = 28;
  std::latch ready(kSessions + 1);
  std::latch frozen(1);
  std::atomic<int> copied = 0;
  const auto use_second_card = [&](int number) {
    const Client client;
    const Device device = client.OpenDevice(1);
    Queue queue = device.CreateQueue();
    std::vector<Buffer> buffers;
    const Buffer& buffer = buffers.emplace_back(device.Malloc(kMiB));
    queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, 1}, {"whole", {}});
    const Buffer on_first = client.OpenDevice(0).Malloc(kMiB);
    ready.count_down();
    frozen.wait();
    if (number % 4 == 0) copied += ReadAll(queue, buffer).size() == kMiB;
    if (number % 4 == 1) queue.Copy(on_first, buffer, kMiB);
    if (number % 4 == 2) queue.Free(std::move(buffers));
  };
  {
    std::vector<std::jthread> sessions(kSessions);
    for (int i = 0; i < kSessions; ++i) {
      sessions[i] = std::jthread(use_second_card, i);
    }
    ready.arrive_and_wait();
    cards_.SetFrozen(true, 1);
    frozen.count_down();
    for (int i = 0; i < 20; ++i) EXPECT_TRUE(Adder().Adds("x"));
    EXPECT_EQ(Client().ListDevices().at(1).problem, "");
    cards_.SetFrozen(false, 1);
  }
  EXPECT_EQ(copied, kSessions / 4);
}

}  // namespace
}  // namespace polaris
