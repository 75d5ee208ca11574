// What polaris/c_api.h has that the tests of the C++ classes above it do not
// reach: its checks of what it is given, and ways to wait or not to.
#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/pipeline/fixture.h"
#include "tests/pipeline/queue_fixture.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;

void ExpectError(polaris_error_t* error, int code, const char* text) {
  EXPECT_EQ(polaris_error_code(error), code) << text;
  EXPECT_THAT(polaris_error_message(error), testing::HasSubstr(text));
  polaris_error_destroy(error);
}
void ExpectRefusal(polaris_error_t* error, const char* text) {
  ExpectError(error, POLARIS_ERROR_INVALID_ARGUMENT, text);
}

class CApiTest : public QueueTest {
 protected:
  const Device device_ = Open();
  const Buffer counter_ = Counter(device_);
  Queue queue_ = device_.CreateQueue();
};

TEST_F(CApiTest, BadInputIsRefusedAndTheOutputIsNull) {
  polaris_queue_t* const queue = queue_.c_handle();
  polaris_buffer_t* buffer = counter_.c_handle();
  ExpectRefusal(polaris_device_malloc(nullptr, 4, &buffer), "device is null");
  EXPECT_EQ(buffer, nullptr);
  ExpectRefusal(polaris_device_malloc(device_.c_handle(), 4, nullptr),
                "the place for the result is null");
  ExpectRefusal(polaris_queue_finish(nullptr, POLARIS_BLOCKING, nullptr),
                "queue is null");
  ExpectRefusal(polaris_queue_finish(queue, 7, nullptr), "mode 7");
  ExpectRefusal(polaris_event_notify(nullptr, nullptr, nullptr), "callback");
  ExpectRefusal(polaris_device_inject_fault(device_.c_handle(), 99, 0), "");
  void* array = nullptr;
  ExpectRefusal(polaris_array_create(POLARIS_MEMORY_HEAP, 1, 1, &array),
                "no memory of kind 0");

  const auto run = [&](const char* kernel, const polaris_argument_t* argument) {
    return polaris_queue_run(queue, kernel, argument, 1, nullptr,
                             POLARIS_QUEUED, nullptr);
  };
  polaris_argument_t argument{};
  ExpectRefusal(run(nullptr, &argument), "kernel's name is null");
  ExpectRefusal(run("krnl_fill", nullptr), "arguments is null");
  argument.kind = 42;
  ExpectRefusal(run("krnl_fill", &argument), "no kind of argument 42");
  argument = {POLARIS_ARGUMENT_BYTES, {.bytes = {nullptr, 4}}};
  ExpectRefusal(run("krnl_fill", &argument), "data is null");
  EXPECT_THAT([&] { queue_.Run(std::string("krnl_fill\0x", 11), {}); },
              ThrowsError(ErrorCode::kInvalidArgument, "NUL"));
  // None of them reached the queue.
  queue_.Finish();
}

TEST_F(CApiTest, StructsOfOlderAndNewerCallersWork) {
  struct {
    polaris_kernel_options_t known;
    uint64_t later;
  } options{};
  const auto malloc_with_size = [&](size_t size) {
    options.known.struct_size = size;
    polaris_buffer_t* buffer = nullptr;
    polaris_error_t* const error = polaris_device_malloc_for(
        device_.c_handle(), 4, "krnl_fill", 0, &options.known, &buffer);
    polaris_buffer_destroy(buffer);
    return error;
  };
  EXPECT_EQ(malloc_with_size(sizeof options), nullptr);
  options.later = 1;
  ExpectError(malloc_with_size(sizeof options), POLARIS_ERROR_NOT_SUPPORTED,
              "use a newer library");
  options.known.xclbin = "absent";
  ExpectError(malloc_with_size(sizeof options.known),
              POLARIS_ERROR_NOT_SUPPORTED, "absent");
  EXPECT_EQ(malloc_with_size(offsetof(polaris_kernel_options_t, xclbin)),
            nullptr);
  ExpectRefusal(malloc_with_size(0), "set it to the struct's sizeof");

  polaris_launch_info_t info = {
      offsetof(polaris_launch_info_t, device_nanoseconds), nullptr, -1, -1};
  const Event ran = Count(queue_, counter_);
  EXPECT_EQ(polaris_event_launch_info(ran.c_handle(), &info), nullptr);
  EXPECT_THAT(info.compute_unit, testing::HasSubstr("krnl_arrayAdd"));
  EXPECT_GE(info.queue_nanoseconds, 0);
  EXPECT_EQ(info.device_nanoseconds, -1);
}

TEST_F(CApiTest, AWaitWithALimitEndsAtTheLimitOrWithTheCommand) {
  std::optional<Frozen> frozen(std::in_place, daemon_);
  Count(queue_, counter_);
  polaris_event_t* all = nullptr;
  ASSERT_EQ(polaris_queue_finish(queue_.c_handle(), POLARIS_QUEUED, &all),
            nullptr);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(polaris_event_wait_for(all, 20'000'000));
  EXPECT_GE(std::chrono::steady_clock::now() - start, milliseconds(20));
  const std::jthread thaw([&] {
    std::this_thread::sleep_for(milliseconds(20));
    frozen.reset();
  });
  EXPECT_TRUE(polaris_event_wait_for(all, UINT64_MAX));
  EXPECT_EQ(polaris_event_wait(all), nullptr);
  polaris_event_destroy(all);
  EXPECT_EQ(IntAt(queue_, counter_), 1);
}

TEST_F(CApiTest, ABriefCallGivesItsOutcomeOrElseAnEventThatEndsByItself) {
  polaris_event_t* event = nullptr;
  const auto fill = [&](size_t size) {
    polaris_event_destroy(event);
    return polaris_queue_fill(queue_.c_handle(), counter_.At(0).c_value(), 7,
                              size, POLARIS_BLOCKING_BRIEFLY, &event);
  };
  // A busy machine may make any one of these slow.
  EXPECT_TRUE(
      Eventually([&] { return fill(1) == nullptr && event == nullptr; }));
  polaris_error_t* const refusal = fill(100);
  ExpectRefusal(refusal != nullptr ? refusal : polaris_event_wait(event), "");
  {
    const Frozen frozen(daemon_);
    ASSERT_EQ(fill(2), nullptr);
    EXPECT_EQ(polaris_event_state(event), POLARIS_EVENT_PENDING);
  }
  EXPECT_TRUE(Eventually(
      [&] { return polaris_event_state(event) == POLARIS_EVENT_SUCCEEDED; }));
  polaris_event_destroy(event);
  EXPECT_EQ(IntAt(queue_, counter_), 0x0707);
}

TEST_F(CApiTest, AWaitWithALimitSeesAStreamedCopyThroughAndReportsNoFailure) {
  const std::vector<char> bytes(16 * kMiB);
  const Buffer large = device_.Malloc(bytes.size());
  EXPECT_TRUE(
      queue_.WriteAsync(large, bytes.data(), bytes.size()).WaitFor(minutes(1)));
  EXPECT_TRUE(queue_.RunAsync("absent", {}).WaitFor(minutes(1)));
  EXPECT_THAT([&] { queue_.Finish(); },
              ThrowsError(ErrorCode::kNotSupported, "absent"));
}

TEST_F(CApiTest, EachNoticeComesOnceHoweverItsCommandEnds) {
  std::atomic<int> notices = 0;
  const auto count = [&] { ++notices; };
  {
    const Frozen frozen(daemon_);
    Count(queue_, counter_).Notify(count);
    queue_.RunAsync("absent", {}).Notify(count);
    Count(queue_, counter_).Notify(count);
    std::this_thread::sleep_for(milliseconds(50));
    EXPECT_EQ(notices, 0);
  }
  EXPECT_TRUE(Eventually([&] { return notices == 3; }));
  EXPECT_THROW(queue_.Finish(), Error);

  // One for an event that has ended, which uses the very queue.
  const Event ended = Count(queue_, counter_);
  ended.Wait();
  const auto seen = std::make_shared<std::promise<int>>();
  ended.Notify([this, seen] { seen->set_value(IntAt(queue_, counter_)); });
  EXPECT_EQ(seen->get_future().get(), 2);
  EXPECT_EQ(notices, 3);
}

TEST_F(CApiTest, AFreeThatDoesNotWaitComesAfterTheCommandsThatUseItsBuffer) {
  const uint64_t before = daemon_.Used();
  Buffer buffer = device_.Malloc(kMiB);
  char last = 0;
  {
    const Frozen frozen(daemon_);
    queue_.FillAsync(buffer, 7, kMiB);
    queue_.ReadAsync(&last, buffer.At(kMiB - 1), 1);
    buffer.FreeAsync();
    EXPECT_EQ(buffer.size(), 0);
  }
  queue_.Finish();
  EXPECT_EQ(last, 7);
  EXPECT_TRUE(Eventually([&] { return daemon_.Used() == before; }));
}

TEST_F(CApiTest, AnAllocationCountsOnFreesThatDoNotWait) {
  const Daemon small({"--emulated_memory=16MiB", "--log_level=error"});
  const Device device = Open(small.address());
  Queue queue = device.CreateQueue();
  for (int i = 0; i < 20; ++i) {
    Buffer whole = device.Malloc(16 * kMiB);
    queue.FillAsync(whole, 1, whole.size());
    whole.FreeAsync();
  }
  queue.Finish();
  EXPECT_TRUE(Eventually([&] { return small.Used() == 0; }));
}

}  // namespace
}  // namespace polaris
