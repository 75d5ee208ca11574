#include <dlfcn.h>
#include <gmock/gmock.h>
#include <linux/ioctl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "polaris/client.h"
#include "tests/virtual_card/hosts.h"
#include "tests/virtual_card/native_card.h"
#include "virtual_card/xocl.h"

namespace {

// Calls of the driver that move bytes between the host and a card.
std::atomic<int> syncs = 0;

}  // namespace

// A program's definition comes before that of a preloaded library, so XRT's
// calls of the driver pass through here.
extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
  namespace xocl = polaris::virtual_card::xocl;
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  // This call has the same number in both generations.
  if (xocl::CallNumbered(_IOC_NR(request), xocl::Generation::kUpTo2_14) ==
      xocl::Call::kSyncBuffer) {
    ++syncs;
  }
  static const auto next =
      reinterpret_cast<decltype(&ioctl)>(dlsym(RTLD_NEXT, "ioctl"));
  return next(descriptor, request, argument);
}

namespace polaris {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

uint64_t PeakMemory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKiB;
}

TEST(Native, HostPointersAndMappingsReachTheCardOnlyBySync) {
  const NativeCard card;
  alignas(kPageSize) static int own[kCount];
  xrt::bo a(card.device, own, kBytes, 0);
  xrt::bo sum(card.device, kBytes, xrt::bo::flags::cacheable, 0);
  std::ranges::copy(Ramp(1), own);
  a.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  own[0] = 1000;
  card.Kernel("add:{add_1}")(a, a, sum, kCount).wait();
  EXPECT_EQ(*sum.map<int*>(), 0);
  sum.sync(XCL_BO_SYNC_BO_FROM_DEVICE, 4, 8);
  EXPECT_THAT(ValuesAt(sum.map(), 4), ElementsAre(0, 0, 6, 0));
  EXPECT_EQ(Fetch(sum), Ramp(2, 2));
}

TEST(Native, CopiesOfAnyAlignmentStayOnTheDevice) {
  const NativeCard card;
  xrt::bo hidden(card.device, kBytes, xrt::bo::flags::device_only, 0);
  const xrt::bo source = card.Holding(Ramp(0), 1);
  xrt::bo result = card.Holding({0, 0, 0, 0}, 2);
  const int before = syncs;
  hidden.copy(source);
  card.Kernel("add:{add_1}")(hidden, hidden, hidden, kCount).wait();
  result.copy(hidden, 8, 20, 4);
  EXPECT_EQ(syncs, before);
  EXPECT_THAT(Fetch(result), ElementsAre(0, 10, 12, 0));
  EXPECT_GT(syncs, before);
}

TEST(Native, NoBufferHasASecondCopyInTheProgram) {
  constexpr size_t kSize = 64 * kMiB;
  const NativeCard card;
  const uint64_t before = PeakMemory();
  xrt::bo hidden(card.device, kSize, xrt::bo::flags::device_only, 0);
  xrt::bo shown(card.device, kSize, 0);
  std::memset(shown.map(), 1, kSize);
  shown.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  hidden.copy(shown);
  shown.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  EXPECT_LT(PeakMemory() - before, kSize * 3 / 2);
}

TEST(Native, SubBuffersKeepTheirOffsetsInLaunchesAndCopies) {
  const NativeCard card;
  const xrt::bo whole = card.Holding(Ramp(0, 1, 8));
  const auto part = [&](int first) { return xrt::bo(whole, 8, 4 * first); };
  card.Kernel("add:{add_1}")(part(1), part(3), part(5), 2).wait();
  EXPECT_THAT(Fetch(whole), ElementsAre(0, 1, 2, 3, 4, 4, 6, 7));
  part(1).copy(part(6));
  EXPECT_THAT(Fetch(whole), ElementsAre(0, 6, 7, 3, 4, 4, 6, 7));
}

TEST(Native, ScalarsAndTheNullPointerArriveAsTheyAre) {
  const NativeCard card;
  xrt::kernel describe = card.Kernel("describe");
  // A driver would put the first buffer of this bank at address 0.
  const xrt::bo first = card.Holding({9});
  xrt::bo out(card.device, 3 * sizeof(double), describe.group_id(1));
  const auto run = [&](uint64_t address) {
    describe(address, out, char{-3}, 0.25).wait();
    out.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    return std::vector(out.map<double*>(), out.map<double*>() + 3);
  };
  EXPECT_THAT(run(first.address()), ElementsAre(9, -3, 0.25));
  EXPECT_THAT(run(0), ElementsAre(-1, -3, 0.25));
}

TEST(Native, AWideKernelMayMoveAllOfTheLastWord) {
  const NativeCard card;
  const xrt::bo three = card.Holding({0, 0, 0}, 3);
  EXPECT_EQ(card.Kernel("widen")(three).wait(), ERT_CMD_STATE_COMPLETED);
  EXPECT_THAT(Fetch(three), ElementsAre(1, 1, 1));
}

TEST(Native, ANamedUnitIsTheOneThatRuns) {
  const NativeCard card;
  xrt::kernel one = card.Kernel("tally:{tally_1}");
  xrt::kernel two = card.Kernel("tally:{tally_2}");
  const xrt::bo out = card.Holding({0}, one.group_id(0));
  std::vector<int> tallies;
  for (xrt::kernel* unit : {&two, &two, &one, &two}) {
    (*unit)(out).wait();
    tallies.push_back(Fetch(out)[0]);
  }
  EXPECT_THAT(tallies, ElementsAre(1, 2, 1, 3));
  card.ExpectToAdd("add:{add_2}");
}

TEST(Native, RunsInFlightUseAllUnitsAtOnce) {
  const NativeCard card;
  xrt::kernel meet = card.Kernel("meet");
  std::vector<xrt::bo> flags(3);
  std::vector<xrt::run> runs;
  for (xrt::bo& pair : flags) {
    pair = card.Holding(NewFlags(), meet.group_id(0));
    runs.push_back(meet(pair, 0));
    runs.push_back(meet(pair, 1));
  }
  for (const xrt::run& run : runs)
    EXPECT_EQ(run.wait(), ERT_CMD_STATE_COMPLETED);
  for (const xrt::bo& pair : flags)
    EXPECT_THAT(ValuesAt(Fetch(pair).data(), 2), ElementsAre(2, 2));
}

TEST(Native, ASecondXclbinReplacesTheFirst) {
  NativeCard card;
  card.ExpectToAdd("add:{add_1}");
  card.xclbin = card.device.load_xclbin("vadd.xclbin");
  card.ExpectToAdd("vadd");
}

TEST(Native, EachDeviceIsACardAndTheProgramMayUseLibpolarisToo) {
  const Client client;
  ASSERT_EQ(client.device_count(), 2);
  const NativeCard second("vadd.xclbin", 1);
  EXPECT_EQ(second.device.get_info<xrt::info::device::name>(),
            client.OpenDevice(1).info().platform);
  EXPECT_EQ(
      second.device.get_info<xrt::info::device::max_clock_frequency_mhz>(),
      300);
  EXPECT_FALSE(second.device.get_info<xrt::info::device::interface_uuid>());
  const std::string before = client.ListDevices()[1].loaded_xclbin;
  second.ExpectToAdd("vadd");
  EXPECT_NE(client.ListDevices()[1].loaded_xclbin, before);
  EXPECT_ANY_THROW(xrt::device(2));
}

// Adds the answer to a query, if this XRT has that query.
template <int number>
void Ask(const xrt::device& device, std::vector<std::string>& answers) {
  constexpr auto kQuery = static_cast<xrt::info::device>(number);
  using Traits = xrt::info::param_traits<xrt::info::device, kQuery>;
  if constexpr (requires { typename Traits::return_type; }) {
    SCOPED_TRACE(testing::Message() << "query " << number);
    EXPECT_NO_THROW(
        answers.push_back(testing::PrintToString(device.get_info<kQuery>())));
  }
}

template <int... numbers>
std::vector<std::string> AskAll(const xrt::device& device,
                                std::integer_sequence<int, numbers...>) {
  std::vector<std::string> answers;
  (Ask<numbers>(device, answers), ...);
  return answers;
}

TEST(Information, EveryQueryIsAnsweredBeforeAndAfterALoad) {
  constexpr std::make_integer_sequence<int, 32> kQueries;
  // XRT 2.13 has 19.
  EXPECT_GE(AskAll(xrt::device(0), kQueries).size(), 19);
  EXPECT_GE(AskAll(NativeCard().device, kQueries).size(), 19);
}

TEST(Information, ReportsDescribeTheCardAndItsXclbin) {
  using enum xrt::info::device;
  const NativeCard card;
  EXPECT_THAT(card.device.get_info<platform>(), HasSubstr("polaris_emulated"));
  // The last field, which XRT leaves out if it cannot read another.
  EXPECT_THAT(card.device.get_info<pcie_info>(),
              HasSubstr("\"shared_host_mem_size_bytes"));
  EXPECT_THAT(card.device.get_info<dynamic_regions>(),
              HasSubstr("tally:tally_2"));

  const auto has_buffer = HasSubstr(R"("allocated_bytes": "12288")");
  EXPECT_THAT(card.device.get_info<memory>(),
              AllOf(HasSubstr("DDR[3]"), Not(has_buffer)));
  const xrt::bo buffer(card.device, kBytes, 3);
  EXPECT_THAT(card.device.get_info<memory>(), has_buffer);
}

// They share a card, and each has an xclbin of its own.
TEST(Forked, ProgramsRunAtOnce) {
  // XRT has looked for cards before the fork.
  EXPECT_ANY_THROW(xrt::device(9));
  const pid_t child = fork();
  if (child == 0) {
    NativeCard("vadd.xclbin").ExpectToAdd("vadd", 10);
    _exit(HasFailure());
  }
  NativeCard().ExpectToAdd("add:{add_2}", 10);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Native, AChildThatClosesItsDescriptorsLeavesTheCardAlone) {
  const NativeCard card;
  const xrt::bo kept = card.Holding({7});
  // Like vfork(), which is how Python starts programs.
  std::vector<char> stack(256 * kKiB);
  const auto close_all = [](void*) {
    for (int descriptor = 3; descriptor < 256; ++descriptor) close(descriptor);
    return 0;
  };
  waitpid(clone(close_all, stack.data() + stack.size(),
                CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr),
          nullptr, 0);
  EXPECT_THAT(Fetch(kept), ElementsAre(7));
}

TEST(Noticed, ExitWhileAKernelRuns) {
  const NativeCard card;
  xrt::kernel meet = card.Kernel("meet");
  const xrt::bo flags = card.Holding(NewFlags(), meet.group_id(0));
  const xrt::run alone = meet(flags, 0);
  std::exit(5);
}

TEST(Printing, Kernel) { NativeCard().Kernel("say")(42).wait(); }

TEST(Refused, Xclbin) { EXPECT_ANY_THROW(NativeCard("hardware.xclbin")); }

TEST(Faulty, WrongBank) {
  const NativeCard card;
  const xrt::bo x = card.Holding({1}, 1);
  EXPECT_EQ(card.Kernel("add:{add_1}")(x.address(), x.address(), x.address(), 1)
                .wait(),
            ERT_CMD_STATE_ERROR);
}

TEST(Faulty, Unsupported) {
  const NativeCard card;
  EXPECT_ANY_THROW(xrt::bo(card.device, kBytes, xrt::bo::flags::p2p, 0));
  EXPECT_ANY_THROW(card.Holding({1}).export_buffer());
}

TEST(Faulty, HostOnlyBufferOnACard) {
  const NativeCard card("hardware.xclbin");
  EXPECT_ANY_THROW(xrt::bo(card.device, kBytes, xrt::bo::flags::host_only, 0));
}

TEST(Faulty, ForkAfterALoad) {
  const NativeCard card;
  xrt::kernel say = card.Kernel("say");
  EXPECT_EXIT(say(1).wait(), testing::ExitedWithCode(1), "");
}

TEST(Faulty, DaemonLostInALaunch) {
  const NativeCard card;
  xrt::kernel meet = card.Kernel("meet");
  const xrt::bo flags = card.Holding(NewFlags(), meet.group_id(0));
  const xrt::run alone = meet(flags, 0);
  KillDaemon();
  alone.wait();
}

}  // namespace
}  // namespace polaris
