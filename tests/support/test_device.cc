#include "tests/support/test_device.h"

#include <atomic>

#include "server/device/emulated/builtin_kernels.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

std::atomic<bool> gate_closed = false;
std::atomic<int> at_gate = 0;

void Increment(int* x) { ++*x; }

void Gated(int* x) {
  ++at_gate;
  while (gate_closed) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  --at_gate;
  Increment(x);
}

void Record(Recorded* out, int8_t i8, uint16_t u16, int64_t i64, uint64_t u64,
            float f, double d, Pair pair) {
  *out = {i8, u16, i64, u64, f, d, pair};
}

}  // namespace

Gate::Gate() { gate_closed = true; }
void Gate::Open() { gate_closed = false; }
bool Gate::Holds(int kernels) const {
  return Eventually([kernels] { return at_gate == kernels; });
}

std::unique_ptr<Device> MakeDevice(uint64_t memory, int banks) {
  using emulated::MakeKernel;
  std::vector<emulated::Kernel> kernels = emulated::BuiltinKernels();
  kernels.push_back(MakeKernel("gated", Gated, "x"));
  kernels.push_back(MakeKernel("record", Record, "out", "i8", "u16", "i64",
                               "u64", "f", "d", "pair"));
  kernels.push_back(MakeKernel("wired", Increment, "x"));
  kernels.back().wiring[0] = {static_cast<uint32_t>(banks - 1)};
  return emulated::CreateDevice(
             {.memory = memory, .banks = banks, .kernels = kernels})
      .value();
}

std::shared_ptr<Cards> MakeCards(uint64_t memory, int banks, int count) {
  auto cards = std::make_shared<Cards>();
  for (int i = 0; i < count; ++i) {
    cards->Add(
        Card::Create(MakeDevice(memory, banks), emulated::BuiltinSizeRules())
            .value());
  }
  return cards;
}

}  // namespace polaris::server
