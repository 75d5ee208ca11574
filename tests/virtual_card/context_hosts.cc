// Hosts for the classes that XRT 2.13 lacks.
#include "tests/virtual_card/hosts.h"

#if POLARIS_XRT_HAS_RUN_LISTS
#include <gmock/gmock.h>
#include <xrt/experimental/xrt_kernel.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

#include <chrono>
#include <condition_variable>
#include <string>
#include <thread>
#include <vector>

namespace polaris {
namespace {

// XRT cuts a list into chains of this many runs.
constexpr int kRunsInChain = 24;

struct ContextCard {
  explicit ContextCard(const std::string& file = "kernels.xclbin")
      : context(device, device.register_xclbin(xrt::xclbin(file))) {}

  xrt::kernel Kernel(const std::string& name) const { return {context, name}; }

  xrt::bo Holding(const std::vector<int>& values, int bank = 0) const {
    xrt::bo buffer(context, values.size() * sizeof(int), bank);
    buffer.write(values.data());
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    return buffer;
  }

  xrt::device device{0};
  xrt::hw_context context;
};

std::vector<int> Download(xrt::bo buffer) {
  buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  return ValuesAt(buffer.map(), buffer.size() / sizeof(int));
}

// A run that has not started.
template <typename... Arguments>
xrt::run Prepared(const xrt::kernel& kernel, Arguments... arguments) {
  xrt::run run(kernel);
  int index = 0;
  (run.set_arg(index++, arguments), ...);
  return run;
}

TEST(Context, KernelsAndBuffersOfAContextWork) {
  const ContextCard card;
  xrt::kernel add = card.Kernel("add:{add_2}");
  const xrt::bo sum = card.Holding(Ramp(0), add.group_id(2));
  add(card.Holding(Ramp(1), add.group_id(0)),
      card.Holding(Ramp(5), add.group_id(1)), sum, kCount)
      .wait2();
  EXPECT_EQ(Download(sum), Ramp(6, 2));
}

TEST(Context, TwoContextsShareAnXclbinAndEitherMayEndFirst) {
  const ContextCard card;
  xrt::kernel add = card.Kernel("add:{add_1}");
  const xrt::bo x = card.Holding(Ramp(1));
  {
    const xrt::hw_context other(card.device, card.context.get_xclbin_uuid());
    xrt::kernel(other, "add:{add_1}")(x, x, x, kCount).wait2();
  }
  add(x, x, x, kCount).wait2();
  EXPECT_EQ(Download(x), Ramp(4, 4));
}

TEST(Context, AnotherXclbinLoadsOnceTheFirstContextHasEnded) {
  { const ContextCard first; }
  const ContextCard card("vadd.xclbin");
  const xrt::bo x = card.Holding(Ramp(1));
  card.Kernel("vadd")(x, x, x, kCount).wait2();
  EXPECT_EQ(Download(x), Ramp(2, 2));
}

TEST(RunList, RunsGoInOrderAcrossUnitsAndChainsAndCanBeRepeated) {
  constexpr int kSteps = kRunsInChain + 1;
  const ContextCard card;
  const xrt::kernel on_1 = card.Kernel("add:{add_1}");
  xrt::kernel tally = card.Kernel("tally:{tally_1}");
  ASSERT_EQ(tally.group_id(0), 0);
  const xrt::bo number = card.Holding({0});
  const xrt::bo total = card.Holding({0});
  tally(number).wait2();
  const int first = Download(number)[0];
  xrt::runlist list(card.context);
  for (int i = 0; i < kSteps; ++i) {
    // Both overloads of add().
    const xrt::run count = Prepared(tally, number);
    list.add(count);
    list.add(Prepared(on_1, total, number, total, 1));
  }
  for (const int last : {kSteps, 2 * kSteps}) {
    list.execute();
    list.wait();
    EXPECT_EQ(Download(total)[0], last * first + last * (last + 1) / 2);
  }
}

TEST(RunList, AListRunsBesideTheHostAndOnlyItsOwnEndEndsAWait) {
  const ContextCard card;
  xrt::kernel meet = card.Kernel("meet");
  xrt::kernel add = card.Kernel("add:{add_1}");
  const xrt::bo flags = card.Holding(NewFlags(), meet.group_id(0));
  const xrt::bo x = card.Holding({1});
  xrt::runlist list(card.context);
  list.add(Prepared(meet, flags, 0));
  list.execute();
  const xrt::run other = add(x, x, x, 1);
  EXPECT_EQ(list.wait(std::chrono::milliseconds(100)), std::cv_status::timeout);
  other.wait2();
  meet(flags, 1).wait2();
  // These waits take the event of the list's end.
  for (int i = 0; i < 20; ++i) add(x, x, x, 1).wait2();
  list.wait();
  EXPECT_EQ(ValuesAt(Download(flags).data(), 2), Ramp(2, 0, 2));
}

TEST(RunList, ListsThatThreadsFillAtOnceKeepTheirOwnRuns) {
  constexpr int kRuns = 10 * kRunsInChain;
  const ContextCard card;
  const xrt::kernel add = card.Kernel("add:{add_1}");
  const xrt::bo one = card.Holding({1});
  const xrt::bo totals[] = {card.Holding({0}), card.Holding({0})};
  xrt::runlist lists[] = {xrt::runlist(card.context),
                          xrt::runlist(card.context)};
  const auto fill = [&](int list) {
    for (int i = 0; i < kRuns; ++i) {
      lists[list].add(Prepared(add, totals[list], one, totals[list], 1));
    }
  };
  std::thread second(fill, 1);
  fill(0);
  second.join();
  lists[0].execute();
  lists[0].wait();
  EXPECT_EQ(Download(totals[0])[0], kRuns);
  EXPECT_EQ(Download(totals[1])[0], 0);
}

TEST(Faulty, RunInAList) {
  constexpr int kGood = kRunsInChain + 3;
  const ContextCard card;
  const xrt::kernel add = card.Kernel("add:{add_1}");
  const xrt::bo one = card.Holding({1});
  const xrt::bo total = card.Holding({0});
  std::vector<xrt::run> runs;
  xrt::runlist list(card.context);
  for (int i = 0; i < 3 * kRunsInChain; ++i) {
    runs.push_back(Prepared(add, total, one, total, 1));
    list.add(runs.back());
  }
  const xrt::bo unreachable = card.Holding({1}, 2);
  runs[kGood].set_arg(1, unreachable.address());
  list.execute();
  try {
    list.wait();
    ADD_FAILURE() << "the list succeeded";
  } catch (const xrt::runlist::command_error& error) {
    EXPECT_EQ(error.get_run().get_handle(), runs[kGood].get_handle());
  }
  EXPECT_EQ(Download(total)[0], kGood);
  EXPECT_EQ(runs[kGood - 1].state(), ERT_CMD_STATE_COMPLETED);
  EXPECT_EQ(runs.back().state(), ERT_CMD_STATE_ABORT);
}

}  // namespace
}  // namespace polaris
#endif  // POLARIS_XRT_HAS_RUN_LISTS
