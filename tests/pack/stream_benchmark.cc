// Prints how fast two packed kernels pass words, beside two threads that pass
// them through a queue with a lock. See docs/performance.md.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/pack/fixture.h"

namespace polaris {
namespace {

constexpr int kWords = 20'000'000;
constexpr int kRepeats = 5;

constexpr char kKernels[] = R"(
#include <hls_stream.h>
void source(int n, hls::stream<unsigned>& out) {
  for (int i = 0; i < n; ++i) out.write(i);
}
void relay(hls::stream<unsigned>& in, hls::stream<unsigned>& out) {
#pragma HLS interface ap_ctrl_none port=return
  out.write(in.read());
}
void sink(int n, hls::stream<unsigned>& in, int* wrong) {
  int count = 0;
  for (int i = 0; i < n; ++i) count += in.read() != i;
  *wrong = count;
})";

// Each design has the units of its number.
constexpr char kLinks[] = R"(
nk=source:4
nk=sink:4
sc=source_1.out:sink_1.in
sc=source_2.out:sink_2.in:64
sc=source_3.out:sink_3.in:16
sc=source_4.out:relay_1.in
sc=relay_1.out:sink_4.in
)";
constexpr const char* kDesigns[] = {"a queue with a lock", "no depth given",
                                    "depth 64", "depth 16",
                                    "through a third kernel"};

double Seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

void PassThroughLockedQueue() {
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<int> words;
  const std::jthread source([&] {
    for (int i = 0; i < kWords; ++i) {
      const std::scoped_lock lock(mutex);
      words.push_back(i);
      filled.notify_one();
    }
  });
  for (int i = 0; i < kWords; ++i) {
    std::unique_lock lock(mutex);
    filled.wait(lock, [&] { return !words.empty(); });
    words.pop_front();
  }
}

TEST(Benchmark, Streams) {
  const TemporaryFolder folder;
  folder.Write("k.cpp", kKernels);
  folder.Write("k.cfg", kLinks);
  const std::vector<std::string> words = {"k.cpp", "--kernel=source,relay,sink",
                                          "--config=k.cfg"};
  std::string file;
  const double compiling = Seconds([&] { RunPack(words, folder); });
  folder.Write("k.cfg", std::string(kLinks) + "sp=sink_1.wrong:DDR[1]\n");
  const double linking = Seconds([&] { file = RunPack(words, folder).xclbin; });
  std::printf("packing: %.2f s, and %.2f s after a change of the link file\n",
              compiling, linking);

  const LoggedDaemon daemon;
  User user(file);
  Queue beside = user.device.CreateQueue();
  const Buffer wrong = user.device.Malloc(sizeof(int));
  std::vector<double> times[std::size(kDesigns)];
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    times[0].push_back(Seconds(PassThroughLockedQueue));
    for (size_t design = 1; design < std::size(kDesigns); ++design) {
      times[design].push_back(Seconds([&] {
        const Event sent =
            beside.RunAsync("source", {kWords}, user.On("source", design));
        user.Run("sink", {kWords, wrong}, design);
        sent.Wait();
      }));
      ASSERT_EQ(user.Values<int>(wrong)[0], 0);
    }
  }
  for (size_t design = 0; design < std::size(kDesigns); ++design) {
    std::ranges::sort(times[design]);
    const double median = times[design][kRepeats / 2];
    std::printf("%-24s %6.1f million words a second, %5.1f times the queue\n",
                kDesigns[design], kWords / median / 1e6,
                times[0][kRepeats / 2] / median);
  }
}

}  // namespace
}  // namespace polaris
