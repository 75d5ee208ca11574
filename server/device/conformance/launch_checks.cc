#include <atomic>
#include <cstring>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/device/conformance/checks.h"

namespace polaris::server::conformance {
namespace {

constexpr uint64_t kSumsSize = 256 * kKiB;
// The argument of krnl_arrayAdd that it writes.
constexpr size_t kSums = 2;

absl::Status ReadsAndCopiesSeeWhatAKernelWrote(const Subject& it) {
  ASSIGN_OR_RETURN(const auto sums, it.AllocateFor(kSums, kSumsSize));
  ASSIGN_OR_RETURN(const auto copy, it.AllocateFor(0, kSumsSize));
  int sum = 0;
  for (const Rect& rect :
       {Rect::Flat(4, 8), Rect{0, 4, 3, 8}, Rect{0, 4, 20, 8192},
        Rect::Flat(4, kSumsSize - 8)}) {
    const Rect packed{rect.offset, rect.width, rect.height, rect.width};
    RETURN_IF_ERROR(it.WriteByKernel(sums, 0, kSumsSize / 4, sum++, 1));
    RETURN_IF_ERROR(
        CheckHolds(*sums, rect, BytesOf(std::vector(rect.size() / 4, sum))));
    RETURN_IF_ERROR(it.WriteByKernel(sums, 0, kSumsSize / 4, sum++, 1));
    RETURN_IF_ERROR(copy->Copy(packed, *sums, rect));
    RETURN_IF_ERROR(
        CheckHolds(*copy, packed, BytesOf(std::vector(rect.size() / 4, sum))));
  }
  return absl::OkStatus();
}

absl::Status RowsSpareWhatAKernelWritesBetweenThem(const Subject& it) {
  ASSIGN_OR_RETURN(const auto sums, it.AllocateFor(kSums, kPageSize));
  ASSIGN_OR_RETURN(const auto source, it.AllocateFor(0, kPageSize));
  const Rect rows{0, 4, 2, 8};
  std::atomic<bool> over = false;
  auto rewriter = std::async(std::launch::async, [&]() -> absl::Status {
    for (; !over; std::this_thread::yield()) {
      RETURN_IF_ERROR(WriteBytes(*sums, rows, "leftrite"));
      RETURN_IF_ERROR(sums->Copy(rows, *source, rows));
      RETURN_IF_ERROR(sums->Fill(1, 3, 0));
    }
    return absl::OkStatus();
  });
  absl::Status status;
  for (int i = 0; i < 50 && status.ok(); ++i) {
    status.Update(it.WriteByKernel(sums, 4, 1, i, 1));
    status.Update(WriteBytes(*sums, rows, "leftrite"));
    status.Update(CheckHolds(*sums, Rect::Flat(4, 4), BytesOf({i + 1})));
  }
  over = true;
  status.Update(rewriter.get());
  return status;
}

absl::Status APointerMayBeNullOrAtTheEndOfItsAllocation(const Subject& it) {
  ASSIGN_OR_RETURN(const size_t kernel, it.FindArrayAdd());
  ASSIGN_OR_RETURN(const auto sums, it.AllocateFor(kSums, kSumsSize));
  return Await(Start(it.device(),
                     {kernel, 0, {{}, {}, {sums, kSumsSize, {}}, Scalar(0)}}));
}

absl::Status DoneMayStartTheNextLaunch(const Subject& it) {
  ASSIGN_OR_RETURN(const size_t kernel, it.FindArrayAdd());
  const Launch launch{kernel, 0, {{}, {}, {}, Scalar(0)}};
  const auto both = std::make_shared<std::promise<absl::Status>>();
  it.device().Start(
      launch, [&device = it.device(), launch, both](absl::Status first) {
        device.Start(launch, [both, status = std::move(first)](
                                 const absl::Status& second) mutable {
          status.Update(second);
          both->set_value(status);
        });
      });
  return Await(both->get_future());
}

absl::Status NothingIsLeftOverToBlockTheNextLoad(const Subject& it) {
  for (int round = 0; round < 2; ++round) {
    ASSIGN_OR_RETURN(auto sums, it.AllocateFor(kSums, kSumsSize));
    RETURN_IF_ERROR(sums->Fill(0, kSumsSize, 0));
    RETURN_IF_ERROR(it.WriteByKernel(sums, 0, 1, round, 1));
    ASSIGN_OR_RETURN(const SharedBytes lent, sums->Read(Rect::Flat(0, 4)));
    sums.reset();
    RETURN_IF_ERROR(it.LoadAgain());
    RETURN_IF_ERROR(Require(
        std::memcmp(lent.bytes.data(), BytesOf({round + 1}).data(), 4) == 0,
        "what was read before the load is wrong after it"));
  }
  return absl::OkStatus();
}

absl::Status RunAllUnitsAtOnce(const Subject& it, bool brief) {
  constexpr int kCount = 1000;
  std::vector<int> addends(kCount + 2, 1);
  std::vector<int> sums(kCount + 2, -1);
  const std::string untouched = BytesOf(sums);
  for (int i = 1; i <= kCount; ++i) {
    addends[i] = i * i;
    sums[i] = 2 * addends[i];
  }
  const Rect all = Rect::Flat(0, untouched.size());
  ASSIGN_OR_RETURN(const size_t kernel, it.FindArrayAdd());
  std::vector<Subject::Memory> outputs;
  std::vector<std::future<absl::Status>> endings;
  for (size_t unit = 0; unit < it.loaded().kernels[kernel].units.size();
       ++unit) {
    Launch launch{kernel, unit, {}, brief};
    for (size_t i = 0; i <= kSums; ++i) {
      ASSIGN_OR_RETURN(auto memory, it.AllocateFor(i, all.size(), unit));
      RETURN_IF_ERROR(
          WriteBytes(*memory, all, i == kSums ? untouched : BytesOf(addends)));
      launch.arguments.push_back({std::move(memory), sizeof(int), {}});
    }
    launch.arguments.push_back(Scalar(kCount));
    outputs.push_back(launch.arguments[kSums].allocation);
    endings.push_back(Start(it.device(), std::move(launch)));
  }
  for (size_t unit = 0; unit < outputs.size(); ++unit) {
    RETURN_IF_ERROR(Await(std::move(endings[unit])));
    RETURN_IF_ERROR(Require(outputs[unit].use_count() == 1,
                            "a launch that has ended holds its memory"));
    RETURN_IF_ERROR(CheckHolds(*outputs[unit], all, BytesOf(sums)));
  }
  return absl::OkStatus();
}

absl::Status AllUnitsRunAtOnceOnPointersIntoAllocations(const Subject& it) {
  RETURN_IF_ERROR(RunAllUnitsAtOnce(it, /*brief=*/false));
  return RunAllUnitsAtOnce(it, /*brief=*/true);
}

// Each launch writes a sum of its own, so those tell which have run.
absl::Status ARunStopsWhereItSays(const Subject& it) {
  constexpr size_t kLaunches = 20;
  ASSIGN_OR_RETURN(const size_t kernel, it.FindArrayAdd());
  std::vector<Subject::Memory> memory;
  Launch launch{kernel, 0, {}, /*brief=*/true};
  for (size_t i = 0; i <= kSums; ++i) {
    ASSIGN_OR_RETURN(memory.emplace_back(), it.AllocateFor(i, kPageSize));
    RETURN_IF_ERROR(memory[i]->Fill(0, kPageSize, i == kSums ? 0 : 1));
    launch.arguments.push_back({memory[i], 0, {}});
  }
  launch.arguments.push_back(Scalar(1));
  if (!it.device().CanBeginRun(launch)) return absl::OkStatus();
  std::vector<Launch> run(kLaunches, std::exchange(launch, {}));
  for (size_t i = 0; i < kLaunches; ++i)
    run[i].arguments[kSums].offset = i * sizeof(int);

  struct Seen {
    std::atomic<size_t> started = 1;
    std::atomic<bool> settled = false;
  };
  const auto seen = std::make_shared<Seen>();
  const auto ended = std::make_shared<std::promise<absl::Status>>();
  it.device().StartRun(
      std::move(run),
      [seen](std::span<const Instant> starts, bool settled) {
        seen->started += starts.size() - 1;
        seen->settled = settled;
      },
      [ended](const absl::Status& status) { ended->set_value(status); });
  RETURN_IF_ERROR(Await(ended->get_future()));
  RETURN_IF_ERROR(Require(seen->settled, "a run ended before it had settled"));
  RETURN_IF_ERROR(Require(memory[kSums].use_count() == 1,
                          "a run that has ended holds its memory"));
  std::vector<int> sums(seen->started, 0x02020202);
  sums.resize(kLaunches);
  return CheckHolds(*memory[kSums], Rect::Flat(0, kLaunches * sizeof(int)),
                    BytesOf(sums));
}

}  // namespace

std::vector<Check> LaunchChecks() {
  return {
      POLARIS_CHECK(ReadsAndCopiesSeeWhatAKernelWrote),
      POLARIS_CHECK(RowsSpareWhatAKernelWritesBetweenThem),
      POLARIS_CHECK(APointerMayBeNullOrAtTheEndOfItsAllocation),
      POLARIS_CHECK(DoneMayStartTheNextLaunch),
      POLARIS_CHECK(ARunStopsWhereItSays),
      POLARIS_CHECK(NothingIsLeftOverToBlockTheNextLoad),
      POLARIS_CHECK(AllUnitsRunAtOnceOnPointersIntoAllocations),
  };
}

}  // namespace polaris::server::conformance
