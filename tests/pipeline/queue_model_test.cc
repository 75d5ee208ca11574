// Random queued commands against a model, on good links and bad.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "tests/chaos/proxy.h"
#include "tests/pipeline/queue_fixture.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;

// Random commands on several queues, ordered only by events, against a model.
// Launches add, so one that ran twice or never would show.
void ExpectModelHolds(const Device& device, uint64_t seed, int rounds) {
  constexpr size_t kSize = 600 * kKiB;
  struct Block {
    Buffer buffer;
    std::string model = std::string(kSize, 0);
    Event last{};
  };
  struct Reading {
    std::string bytes, expected;
    Event event{};
  };
  Random random(seed);
  std::deque<std::string> sources;
  std::deque<Reading> readings;
  std::vector<Block> blocks;
  std::vector<Queue> queues;
  for (int i = 0; i < 3; ++i) {
    blocks.push_back({device.Malloc(kSize)});
    queues.push_back(device.CreateQueue());
  }
  for (int round = 0; round < rounds; ++round) {
    Queue& queue = queues[random.Between(0, 2)];
    Block& block = blocks[random.Between(0, 2)];
    Block& other = blocks[random.Between(0, 2)];
    const size_t size =
        random.OneIn(20) ? random.Between(0, kSize) : random.Skewed(4096);
    const size_t at = random.Between(0, kSize - size) / 4 * 4;
    const size_t from = random.Between(0, kSize - size) / 4 * 4;
    const Location place = block.buffer.At(at);
    queue.WaitFor(block.last);
    switch (random.Between(0, 7)) {
      case 0:
        block.last = queue.WriteAsync(
            place, sources.emplace_back(random.Bytes(size)).data(), size);
        block.model.replace(at, size, sources.back());
        break;
      case 1: {
        // Every other byte of the source, to every third of the block.
        const std::string& source = sources.emplace_back(random.Bytes(size));
        block.last =
            queue.Write2DAsync(place, 3, source.data(), 2, 1, size / 3);
        for (size_t i = 0; i < size / 3; ++i)
          block.model[at + 3 * i] = source[2 * i];
        break;
      }
      case 2:
        block.last = queue.FillAsync(place, round, size);
        block.model.replace(at, size, size, static_cast<char>(round));
        break;
      case 3:
        queue.WaitFor(other.last);
        block.last = other.last =
            queue.CopyAsync(place, other.buffer.At(from), size);
        block.model.replace(at, size, other.model.substr(from, size));
        break;
      case 4:
      case 5: {
        const size_t count = std::min<size_t>(size / 4, 64);
        queue.WaitFor(other.last);
        block.last = other.last = queue.RunAsync(
            "krnl_arrayAdd", {place, other.buffer.At(at), place, count});
        for (size_t i = at; i < at + 4 * count; i += 4) {
          uint32_t sum[2];
          std::memcpy(&sum[0], &block.model[i], 4);
          std::memcpy(&sum[1], &other.model[i], 4);
          sum[0] += sum[1];
          std::memcpy(&block.model[i], sum, 4);
        }
        break;
      }
      case 6: {
        Reading& reading = readings.emplace_back(
            Reading{std::string(size, '?'), block.model.substr(at, size)});
        block.last = reading.event =
            queue.ReadAsync(reading.bytes.data(), place, size);
        break;
      }
      default:
        if (random.OneIn(8)) {
          // What follows a failure must never run.
          queue.FillAsync(block.buffer.At(kSize), 0, 1);
          queue.FillAsync(place, 0xff, size);
          ASSERT_THAT([&] { queue.Finish(); },
                      ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
        } else if (random.OneIn(8)) {
          queue = device.CreateQueue();
        }
    }
  }
  for (const Reading& reading : readings) {
    reading.event.Wait();
    ASSERT_TRUE(reading.bytes == reading.expected);
  }
  for (const Block& block : blocks) {
    queues[0].WaitFor(block.last);
    ASSERT_TRUE(ReadAll(queues[0], block.buffer) == block.model);
  }
}

TEST_F(QueueTest, QueuesAndEventsAgreeWithAModel) {
  const Device device = Open();
  std::vector<std::jthread> threads;
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back(ExpectModelHolds, device, seed, 1500 / kSlowdown);
  }
}

TEST_F(QueueTest, EachCommandRunsOnceThoughConnectionsAreCut) {
  Random random;
  Proxy proxy(daemon_.address(), [&](int connection) {
    return Plan{
        .mishap = random.OneIn(3) ? Plan::kLate : Plan::kCut,
        .direction = random.OneIn(2) ? Plan::kToDaemon : Plan::kToClient,
        .at = random.Between(2 * kKiB, 900 * kKiB),
        .pause = milliseconds(3),
        .latency = milliseconds(connection % 3 == 0),
        .burst = kMiB,
        .in_burst = random.Between(12, 60)};
  });
  const Device device = Open(proxy.address());
  ExpectModelHolds(device, 4, 600);
  Queue queue = device.CreateQueue();
  const Buffer counter = Counter(device);
  for (int i = 0; i < 3000; ++i) {
    Count(queue, counter);
    if (i % 500 == 499) proxy.CutAll();
  }
  EXPECT_EQ(IntAt(queue, counter), 3000);
  EXPECT_GE(proxy.connections(), 8);
}

}  // namespace
}  // namespace polaris
