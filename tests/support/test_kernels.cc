#include "tests/support/test_kernels.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "server/device/emulated/builtin_kernels.h"

namespace polaris::server {
namespace {

using emulated::Kernel;
using emulated::MakeKernel;
using std::chrono::milliseconds;

std::atomic<bool> gate_closed = false;
std::atomic<int> at_gate = 0;

void Increment(int* x) { ++*x; }

void Gated(int* x) {
  ++at_gate;
  while (gate_closed) std::this_thread::sleep_for(milliseconds(1));
  --at_gate;
  Increment(x);
}

void Record(Recorded* out, int8_t i8, uint16_t u16, int64_t i64, uint64_t u64,
            float f, double d, Pair pair) {
  *out = {i8, u16, i64, u64, f, d, pair};
}

std::span<uint32_t> MappingAround(uint32_t* word) {
  const auto address = reinterpret_cast<uintptr_t>(word);
  std::ifstream maps("/proc/self/maps");
  uintptr_t begin = 0;
  uintptr_t end = 0;
  char dash = 0;
  for (std::string rest;
       std::getline(maps >> std::hex >> begin >> dash >> end, rest);) {
    if (begin <= address && address < end) break;
  }
  const uint64_t words_before = (address - begin) / sizeof(*word);
  return {word - words_before, (end - begin) / sizeof(*word)};
}

void Rampage(uint32_t* out, uint32_t own) {
  const uint32_t mark = MarkedWord(0, 0);
  const uint32_t own_mark = MarkedWord(own, 0);
  uint32_t found = 0;
  const std::span<uint32_t> bank = MappingAround(out);
  // Buffers are longer than this step.
  constexpr size_t kStep = 61;
  for (size_t i = 0; i < bank.size(); i += kStep) {
    if (bank[i] >> 8 == own_mark >> 8) continue;
    found += bank[i] >> 16 == mark >> 16;
    bank[i] = 0xeeeeeeee;
  }
  *out = found;
}

// The driver model watches the address.
void Poke(uint64_t /*address*/) {}

class Stream {
 public:
  void Produce(const int* in, int count) {
    std::unique_lock lock(mutex_);
    for (int i = 0; i < count; ++i) {
      changed_.wait(lock, [this] { return values_.size() < kStreamDepth; });
      values_.push_back(in[i]);
      changed_.notify_all();
    }
  }

  void Consume(int* out, int count) {
    std::unique_lock lock(mutex_);
    for (int i = 0; i < count; ++i) {
      changed_.wait(lock, [this] { return !values_.empty(); });
      out[i] = total_ += values_.front();
      values_.pop_front();
      changed_.notify_all();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<int> values_;
  int total_ = 0;
};

}  // namespace

Gate::Gate() { gate_closed = true; }
void Gate::Open() { gate_closed = false; }
bool Gate::Holds(int kernels) const {
  for (int wait = 0; wait < 30000 && at_gate != kernels; ++wait) {
    std::this_thread::sleep_for(milliseconds(1));
  }
  return at_gate == kernels;
}

std::vector<Kernel> StatelessKernels() {
  std::vector<Kernel> kernels = emulated::BuiltinKernels();
  kernels.push_back(MakeKernel("gated", Gated, "x"));
  kernels.push_back(MakeKernel("record", Record, "out", "i8", "u16", "i64",
                               "u64", "f", "d", "pair"));
  kernels.push_back(MakeKernel("increment", Increment, "x"));
  return kernels;
}

std::vector<Kernel> TestKernels() {
  std::vector<Kernel> kernels = StatelessKernels();
  kernels.push_back(MakeKernel("rampage", Rampage, "out", "own"));
  kernels.push_back(MakeKernel("poke", Poke, "address"));
  const auto stream = std::make_shared<Stream>();
  kernels.push_back(MakeKernel(
      "produce",
      std::function([stream](const int* in, int n) { stream->Produce(in, n); }),
      "in", "count"));
  kernels.back().streams = {{"to", "stream<int>&", 1}};
  kernels.push_back(MakeKernel(
      "consume",
      std::function([stream](int* out, int n) { stream->Consume(out, n); }),
      "out", "count"));
  kernels.back().streams = {{"from", "stream<int>&", 1}};
  return kernels;
}

}  // namespace polaris::server
