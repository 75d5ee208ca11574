// Whatever happens to a card or to XRT ends only that card's process.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "tests/xrt/card_test.h"

namespace polaris::server::xrt_backend {
namespace {

// Counts both mappings and descriptors, since either keeps a file's pages.
int HostSideFilesOf(pid_t process) {
  constexpr char kName[] = "memfd:polaris-card";
  const std::filesystem::path folder = absl::StrCat("/proc/", process);
  int count = 0;
  std::ifstream maps(folder / "maps");
  for (std::string line; std::getline(maps, line);) {
    count += absl::StrContains(line, kName);
  }
  for (const auto& each : std::filesystem::directory_iterator(folder / "fd")) {
    std::error_code closed;
    count += absl::StrContains(read_symlink(each, closed).string(), kName);
  }
  return count;
}

class Processes : public CardTest {
 protected:
  // Devices from one opener, as the daemon has them.
  void Reopen() {
    device_.reset();
    device_ = opener_().value();
    ASSERT_THAT(Load(With({"gated", "increment", "poke"})), IsOk());
  }
  void SetUp() override {
    Cards().Plug();
    Reopen();
  }
  void TearDown() override { Cards().Plug(); }

  absl::Status Increment() {
    return Start("increment", {{Allocate(), 0, {}}}).get();
  }

  DeviceOpener opener_ = ModelOpener(ModelCards::Bdf());
};

TEST_F(Processes, AResetEndsLaunchesAndTheCardReturnsUnderAnyNode) {
  for (const auto node : {ModelCards::Node::kSame, ModelCards::Node::kAnother,
                          ModelCards::Node::kAnother}) {
    const std::string before = RenderNode(ModelCards::Bdf());
    Cards().Hang("gated");
    auto hung = Start("gated", {{Allocate(), 0, {}}});
    Cards().Reset(0, node);
    EXPECT_THAT(hung.get(), IsUnavailable("was reset"));
    EXPECT_THAT(device_->Check(), IsUnavailable("was reset"));
    EXPECT_EQ(RenderNode(ModelCards::Bdf()) == before,
              node == ModelCards::Node::kSame);
    Reopen();
    EXPECT_THAT(Increment(), IsOk());
  }
}

TEST_F(Processes, AnAddressInNoBankTripsTheFirewall) {
  EXPECT_THAT(Start("poke", {Scalar(kBankSize)}).get(), IsOk());
  EXPECT_THAT(Start("poke", {Scalar(uint64_t{1} << 60)}).get(),
              IsUnavailable("firewall"));
  ASSERT_TRUE(Eventually([] { return CheckReady(ModelCards::Bdf()).ok(); }));
  Reopen();
  EXPECT_THAT(Increment(), IsOk());
}

TEST_F(Processes, ACrashIsNamed) {
  const auto memory = Allocate();
  ASSERT_GT(Cards().UserOf(), 0);
  kill(Cards().UserOf(), SIGABRT);
  EXPECT_TRUE(Eventually([&] { return Cards().UserOf() == 0; }));
  EXPECT_THAT(memory->Read(Rect::Flat(0, 1)), IsUnavailable("Aborted"));
}

TEST_F(Processes, OneThatHangsIsEndedWhereverItHangs) {
  opener_ = ModelOpener(ModelCards::Bdf(),
                        {{.call_limit = std::chrono::seconds(kSlowdown)}});
  const auto given_up = IsUnavailable("did not answer within");
  Reopen();
  auto memory = Allocate();
  Cards().SetFrozen(true);
  EXPECT_THAT(memory->Read(Rect::Flat(0, 1)), given_up);
  Cards().SetFrozen(false);
  memory.reset();

  Reopen();
  memory = Allocate();
  Cards().SetFrozen(true);
  auto launch = Start("increment", {{memory, 0, {}}});
  EXPECT_TRUE(Eventually([&] { return !device_->Check().ok(); }));
  EXPECT_THAT(launch.get(), given_up);
  EXPECT_TRUE(Eventually([&] { return Cards().UserOf() == 0; }));
}

TEST_F(Processes, EachXclbinGetsANewOneAndTheOldOneIsGone) {
  const pid_t first = Cards().UserOf();
  ASSERT_THAT(Load(NoHelpers()), IsOk());
  EXPECT_NE(Cards().UserOf(), first);
  EXPECT_FALSE(std::filesystem::exists(absl::StrCat("/proc/", first)));
  device_.reset();
  EXPECT_EQ(Cards().UserOf(), 0);
}

// The model's memory ends with its process, so this counts the bytes written.
TEST_F(Processes, WhatLostBuffersLeftIsWipedBeforeTheBankIsUsed) {
  const auto written_by_load = [&](const xclbin::Metadata& xclbin) {
    const uint64_t before = Cards().counts().bytes_to_device;
    EXPECT_THAT(Load(xclbin), IsOk());
    return Cards().counts().bytes_to_device - before;
  };
  const uint64_t usual = written_by_load(NoHelpers());
  constexpr uint64_t kSize = 20 * kMiB;
  auto memory = Allocate(kSize, 1);
  Cards().Reset();
  EXPECT_THAT(memory->Wipe(), IsUnavailable("was reset"));
  memory.reset();
  device_.reset();

  // An upload may only claim not to use a bank.
  device_ = opener_().value();
  xclbin::Metadata without_bank = NoHelpers();
  without_bank.banks[1].used = false;
  EXPECT_GE(written_by_load(without_bank), usual + kSize);
  EXPECT_EQ(written_by_load(NoHelpers()), usual);
}

TEST_F(Processes, MemoryThatCannotBeWipedGoesToNobody) {
  auto memory = Allocate(kMiB, 1);
  Cards().FailWrites(true);
  EXPECT_THAT(memory->Wipe(), Fails(absl::StatusCode::kInternal, "write"));
  memory.reset();
  Cards().FailWrites(false);
  EXPECT_THAT(device_->Allocate(1, kMiB), IsUnavailable("could not be wiped"));
}

TEST_F(Processes, BuffersShareMappingsAndNoBytes) {
  std::vector<std::shared_ptr<Allocation>> buffers(500);
  for (int i = 0; i < std::ssize(buffers); ++i) {
    buffers[i] = Allocate();
    Write(*buffers[i], Rect::Flat(0, 4), BytesOf({i}));
  }
  EXPECT_EQ(HostSideFilesOf(getpid()), 1);
  for (int i = 0; i < std::ssize(buffers); ++i) {
    EXPECT_EQ(Read(*buffers[i], Rect::Flat(0, 4)), BytesOf({i}));
  }
  buffers.clear();
  device_.reset();
  EXPECT_EQ(HostSideFilesOf(getpid()), 0);
}

TEST_F(Processes, NeitherProcessKeepsTheHostSideOfALargeBuffer) {
  const pid_t card = Cards().UserOf();
  const int here = HostSideFilesOf(getpid());
  const int there = HostSideFilesOf(card);
  for (int i = 0; i < 3; ++i) {
    auto memory = Allocate(20 * kMiB, 1);
    EXPECT_GT(HostSideFilesOf(getpid()), here);
    EXPECT_GT(HostSideFilesOf(card), there);
    EXPECT_THAT(memory->Wipe(), IsOk());
    memory.reset();
    EXPECT_EQ(HostSideFilesOf(getpid()), here);
    EXPECT_TRUE(Eventually([&] { return HostSideFilesOf(card) <= there; }));
  }
}

}  // namespace
}  // namespace polaris::server::xrt_backend
