#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <gmock/gmock.h>

#include <CL/opencl.hpp>
#include <algorithm>
#include <chrono>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "base/files.h"
#include "tests/virtual_card/hosts.h"

namespace polaris {
namespace {

cl::Device FirstCard() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  EXPECT_EQ(platforms.at(0).getInfo<CL_PLATFORM_NAME>(), "Xilinx");
  EXPECT_GT(platforms.size(), 1) << "PoCL should still be there";
  std::vector<cl::Device> cards;
  platforms[0].getDevices(CL_DEVICE_TYPE_ACCELERATOR, &cards);
  return cards.at(0);
}

struct OpenClCard {
  explicit OpenClCard(const std::string& file = "kernels.xclbin",
                      cl_command_queue_properties properties = 0)
      : queue(context, device, properties) {
    const std::string bytes = ReadWholeFile(file, kGiB).value();
    program = cl::Program(context, {device},
                          cl::Program::Binaries{{bytes.begin(), bytes.end()}});
  }

  // XRT's threads hold a launch's kernel for a moment after it has ended, and
  // the next test can load no other xclbin until they let go.
  ~OpenClCard() {
    cl_uint holders = 0;
    while (clGetProgramInfo(program(), CL_PROGRAM_REFERENCE_COUNT,
                            sizeof(holders), &holders, nullptr) == CL_SUCCESS &&
           holders > 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  template <typename... Arguments>
  cl::Kernel Kernel(const char* name, const Arguments&... arguments) const {
    cl::Kernel kernel(program, name);
    int index = 0;
    (kernel.setArg(index++, arguments), ...);
    return kernel;
  }

  cl::Buffer Holding(std::vector<int> values) const {
    return {context, CL_MEM_COPY_HOST_PTR, values.size() * sizeof(int),
            values.data()};
  }

  std::vector<int> Read(const cl::Buffer& buffer) const {
    std::vector<int> values(buffer.getInfo<CL_MEM_SIZE>() / sizeof(int));
    queue.enqueueReadBuffer(buffer, CL_TRUE, 0, values.size() * sizeof(int),
                            values.data());
    return values;
  }

  cl::Device device = FirstCard();
  cl::Context context{device};
  cl::CommandQueue queue;
  cl::Program program;
};

TEST(OpenCl, HostPointerDeviceOnlyAndMappedBuffersWorkTogether) {
  const OpenClCard card;
  EXPECT_EQ(card.device.getInfo<CL_DEVICE_NAME>(), "polaris_emulated");
  EXPECT_EQ(card.device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(), 8 * kGiB);
  alignas(kPageSize) static int own[kCount];
  std::ranges::copy(Ramp(1), own);
  const cl::Buffer a(card.context, CL_MEM_USE_HOST_PTR, kBytes, own);
  const cl::Buffer hidden(card.context, CL_MEM_HOST_NO_ACCESS, kBytes);
  const cl::Buffer sum(card.context, CL_MEM_ALLOC_HOST_PTR, kBytes);
  card.queue.enqueueTask(card.Kernel("add:{add_1}", a, a, hidden, kCount));
  card.queue.enqueueTask(card.Kernel("add:{add_1}", a, hidden, sum, kCount));
  void* mapped =
      card.queue.enqueueMapBuffer(sum, CL_TRUE, CL_MAP_READ, 0, kBytes);
  EXPECT_EQ(ValuesAt(mapped), Ramp(3, 3));
  card.queue.enqueueUnmapMemObject(sum, mapped);
  card.queue.finish();
}

TEST(OpenCl, BankFlagsChooseTheUnitThatIsWiredSo) {
  // From XRT's cl_ext_xilinx.h, which needs its own copy of the CL headers.
  constexpr cl_mem_flags kExtendedPointer = 1U << 31;
  constexpr unsigned kByIndex = 1U << 31;
  struct Extension {
    unsigned flags;
    void* host;
    void* unused;
  };
  const OpenClCard card;
  const auto in_bank = [&](unsigned bank) {
    Extension where{kByIndex | bank, nullptr, nullptr};
    cl::Buffer buffer(card.context, kExtendedPointer, kBytes, &where);
    card.queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, kBytes,
                                  Ramp(bank).data());
    return buffer;
  };
  const cl::Buffer a = in_bank(1);
  const cl::Buffer b = in_bank(2);
  const cl::Buffer sum = in_bank(3);
  card.queue.enqueueTask(card.Kernel("add", a, b, sum, kCount));
  EXPECT_EQ(card.Read(sum), Ramp(3, 2));
}

TEST(OpenCl, SubBuffersKeepTheirOffsetsInLaunchesAndCopies) {
  constexpr int kPart = kPageSize / sizeof(int);
  const OpenClCard card("vadd.xclbin");
  cl::Buffer whole = card.Holding(Ramp(0, 1, 4 * kPart));
  const auto part = [&](size_t index) {
    const cl_buffer_region region{index * kPageSize, kPageSize};
    return whole.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &region);
  };
  const cl::Buffer parts[] = {part(1), part(2), part(3)};
  card.queue.enqueueTask(
      card.Kernel("vadd", parts[0], parts[0], parts[1], kPart));
  card.queue.enqueueCopyBuffer(parts[1], parts[2], 0, 0, kPageSize);
  EXPECT_EQ(card.Read(parts[2]), Ramp(2 * kPart, 2, kPart));
}

TEST(OpenCl, EventsOrderAnOutOfOrderQueueAndCallBack) {
  const OpenClCard card("kernels.xclbin",
                        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const cl::Buffer x = card.Holding(Ramp(0));
  const cl::Kernel twice = card.Kernel("add:{add_1}", x, x, x, kCount);
  cl::UserEvent gate(card.context);
  std::vector<cl::Event> last = {gate};
  for (int i = 0; i < 5; ++i) {
    cl::Event next;
    card.queue.enqueueTask(twice, &last, &next);
    last = {next};
  }
  std::promise<void> called;
  last[0].setCallback(
      CL_COMPLETE,
      [](cl_event, cl_int, void* promise) {
        static_cast<std::promise<void>*>(promise)->set_value();
      },
      &called);

  // These pass the five, and run side by side.
  const cl::Buffer flags = card.Holding(NewFlags());
  std::vector<cl::Event> met(2);
  std::vector<cl::Event> sent(1);
  const cl::Kernel meet[] = {card.Kernel("meet", flags, 0),
                             card.Kernel("meet", flags, 1)};
  card.queue.enqueueMigrateMemObjects({flags}, 0, nullptr, sent.data());
  for (const int i : {0, 1}) card.queue.enqueueTask(meet[i], &sent, &met[i]);
  cl::WaitForEvents(met);
  EXPECT_THAT(ValuesAt(card.Read(flags).data(), 2), testing::ElementsAre(2, 2));

  gate.setStatus(CL_COMPLETE);
  called.get_future().wait();
  EXPECT_EQ(card.Read(x), Ramp(0, 32));
  card.queue.finish();
}

TEST(OpenCl, WorkItemsKnowTheirIds) {
  const OpenClCard card("ids.xclbin");
  const cl::Buffer out = card.Holding(Ramp(0, 0, 6));
  card.queue.enqueueNDRangeKernel(card.Kernel("ids", out), {10, 5}, {3, 2},
                                  {3, 2});
  EXPECT_THAT(card.Read(out),
              testing::ElementsAre(510, 511, 512, 610, 611, 612));
}

// The outer test looks at what reached the card.
void RunSixWorkGroups(const std::string& xclbin, const cl::NDRange& offset) {
  const OpenClCard card(xclbin);
  const cl::Buffer x = card.Holding({1});
  card.queue.enqueueNDRangeKernel(card.Kernel("vadd", x, x, x, 1), offset,
                                  {8, 6}, {4, 2});
  EXPECT_THAT(card.Read(x), testing::ElementsAre(1 << 6));
}

TEST(Hardware, SixWorkGroups) { RunSixWorkGroups("hardware.xclbin", {0, 5}); }
TEST(Hardware, FewHiddenArguments) { RunSixWorkGroups("few.xclbin", {0, 0}); }
TEST(Hardware, RequiredGroupSize) {
  RunSixWorkGroups("required.xclbin", {0, 0});
}

// A host that uses no events and never waits, on a queue that is out of order.
// The outer test names its xclbin.
class Eventless : public testing::Test {
 protected:
  cl::Buffer NewBuffer() const {
    return {card_.context, CL_MEM_READ_WRITE, kBytes};
  }
  int* Map(const cl::Buffer& buffer, cl_map_flags flags) const {
    return static_cast<int*>(
        queue_.enqueueMapBuffer(buffer, CL_FALSE, flags, 0, kBytes));
  }
  void TearDown() override { queue_.finish(); }

  const OpenClCard card_{std::getenv("XCLBIN"),
                         CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
  const cl::CommandQueue& queue_ = card_.queue;
  const cl::Buffer in_ = NewBuffer();
  const cl::Buffer sum_ = NewBuffer();
  const cl::Kernel twice_ = card_.Kernel("vadd", in_, in_, sum_, kCount);
};

TEST_F(Eventless, AMappedResultIsThereOnceItsMigrationIsQueued) {
  int* const in = Map(in_, CL_MAP_WRITE);
  int* const sum = Map(sum_, CL_MAP_READ);
  for (int round = 1; round <= 5; ++round) {
    std::ranges::copy(Ramp(round), in);
    queue_.enqueueMigrateMemObjects({in_, sum_}, 0);
    queue_.enqueueTask(twice_);
    if (round % 2 == 0) queue_.finish();
    queue_.enqueueMigrateMemObjects({sum_}, CL_MIGRATE_MEM_OBJECT_HOST);
    EXPECT_EQ(ValuesAt(sum), Ramp(2 * round, 2));
  }
  queue_.enqueueUnmapMemObject(in_, in);
  queue_.enqueueUnmapMemObject(sum_, sum);
}

TEST_F(Eventless, WritesCopiesFillsReadsAndMapsEndBeforeTheirCallsReturn) {
  const cl::Buffer copy = NewBuffer();
  for (int round = 1; round <= 5; ++round) {
    std::vector<int> values = Ramp(round);
    queue_.enqueueWriteBuffer(in_, CL_FALSE, 0, kBytes, values.data());
    std::ranges::fill(values, -1);
    queue_.enqueueTask(twice_);
    queue_.enqueueCopyBuffer(sum_, copy, 0, 0, kBytes);
    queue_.enqueueReadBuffer(copy, CL_FALSE, 0, kBytes, values.data());
    EXPECT_EQ(values, Ramp(2 * round, 2));

    queue_.enqueueFillBuffer(in_, round, 0, kBytes);
    queue_.enqueueTask(twice_);
    int* const mapped = Map(sum_, CL_MAP_READ);
    EXPECT_EQ(ValuesAt(mapped), Ramp(2 * round, 0));
    queue_.enqueueUnmapMemObject(sum_, mapped);
  }
}

// These would hang if a transfer waited for what the host does next.
TEST(Patient, ATransferBehindAUserEventReturnsAtOnce) {
  for (const bool by_barrier : {false, true}) {
    const OpenClCard card(
        "vadd.xclbin", by_barrier ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    const cl::Buffer x = card.Holding(Ramp(1));
    cl::UserEvent gate(card.context);
    const std::vector<cl::Event> gates = {gate};
    if (by_barrier) {
      card.queue.enqueueBarrierWithWaitList(&gates);
    } else {
      card.queue.enqueueMarkerWithWaitList(&gates);
    }
    std::vector<int> values(kCount);
    card.queue.enqueueReadBuffer(x, CL_FALSE, 0, kBytes, values.data());
    EXPECT_EQ(values, Ramp(0, 0));
    gate.setStatus(CL_COMPLETE);
    card.queue.finish();
    EXPECT_EQ(values, Ramp(1));
  }
}

TEST(Partners, AReadBetweenTwoKernelsThatNeedEachOtherOnlyDelaysThem) {
  const OpenClCard card;
  const cl::CommandQueue other(card.context, card.device);
  const cl::Buffer flags = card.Holding(NewFlags());
  const cl::Kernel meet[] = {card.Kernel("meet", flags, 0),
                             card.Kernel("meet", flags, 1)};
  card.queue.enqueueMigrateMemObjects({flags}, 0);
  std::vector<int> met(2);
  card.queue.enqueueTask(meet[0]);
  card.queue.enqueueReadBuffer(flags, CL_FALSE, 0, sizeof(int), met.data());
  other.enqueueTask(meet[1]);
  other.enqueueReadBuffer(flags, CL_TRUE, sizeof(int), sizeof(int), &met[1]);
  card.queue.finish();
  EXPECT_THAT(met, testing::ElementsAre(2, 2));
}

// The daemon is stopped meanwhile, so that no transfer can end.
TEST(Patient, TransfersWithEventsStillOverlapTheHost) {
  const OpenClCard card("vadd.xclbin", CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const cl::Buffer x = card.Holding(Ramp(1));
  card.queue.enqueueTask(card.Kernel("vadd", x, x, x, kCount));
  card.queue.finish();
  SignalDaemon(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::vector<cl::Event> sent(1);
  std::vector<int> values(kCount);
  card.queue.enqueueWriteBuffer(x, CL_FALSE, 0, kBytes, values.data(), nullptr,
                                sent.data());
  card.queue.enqueueMigrateMemObjects({x}, CL_MIGRATE_MEM_OBJECT_HOST, &sent);
  EXPECT_NE(sent[0].getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>(), CL_COMPLETE);
  SignalDaemon(SIGCONT);
  card.queue.finish();
}

TEST(OpenCl, OtherPlatformsAreLeftAsTheyAre) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> cpus;
  platforms.at(1).getDevices(CL_DEVICE_TYPE_ALL, &cpus);
  const cl::Context context(cpus.at(0));
  const cl::CommandQueue queue(context, cpus[0]);
  const cl::Buffer x(context, CL_MEM_READ_WRITE, sizeof(int));
  queue.enqueueFillBuffer(x, 7, 0, sizeof(int));
  int value = 0;
  queue.enqueueReadBuffer(x, CL_TRUE, 0, sizeof(int), &value);
  EXPECT_EQ(value, 7);
}

TEST(OpenCl, LoadingAnXclbinAgainResetsItsKernelsAsOnACard) {
  for (int round = 0; round < 2; ++round) {
    { const OpenClCard other("vadd.xclbin"); }
    const OpenClCard card;
    const cl::Buffer out = card.Holding({0});
    for (int i = 0; i < 2; ++i)
      card.queue.enqueueTask(card.Kernel("tally:{tally_1}", out));
    EXPECT_THAT(card.Read(out), testing::ElementsAre(2));
  }
}

TEST(Faulty, KernelRunsPastTheEnd) {
  const OpenClCard card;
  const cl::Buffer in = card.Holding(Ramp(1, 1, kCount + 1));
  const cl::Buffer sum = card.Holding(Ramp(0));
  const cl::Kernel add = card.Kernel("add:{add_1}", in, in, sum, kCount + 1);
  for (int i = 0; i < 3; ++i) card.queue.enqueueTask(add);
  EXPECT_EQ(card.queue.finish(), CL_SUCCESS) << "XRT hides it";
}

TEST(Faulty, DaemonLostBeforeACopy) {
  const OpenClCard card;
  const cl::Buffer x = card.Holding(Ramp(0));
  card.queue.enqueueTask(card.Kernel("add:{add_1}", x, x, x, kCount));
  card.queue.finish();
  KillDaemon();
  card.Read(x);
}

}  // namespace
}  // namespace polaris
