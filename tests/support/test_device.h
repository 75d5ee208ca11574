// An emulated device with kernels that let a test watch and hold the daemon.
//
//   krnl_arrayAdd  as shipped, with all other built-in kernels
//   gated(int* x)  waits at the Gate, then adds 1 to *x; two units
//   wired(int* x)  adds 1 to *x; it reaches only the last bank
//   record(Recorded* out, int8_t i8, uint16_t u16, int64_t i64, uint64_t u64,
//          float f, double d, Pair pair)  stores its arguments
#ifndef TESTS_SUPPORT_TEST_DEVICE_H_
#define TESTS_SUPPORT_TEST_DEVICE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "server/device/emulated/emulated_device.h"
#include "server/scheduler/cards.h"

namespace polaris::server {

struct Pair {
  int32_t first, second;
};

struct Recorded {
  int8_t i8;
  uint16_t u16;
  int64_t i64;
  uint64_t u64;
  float f;
  double d;
  Pair pair;
};

// While one is closed, `gated` kernels wait. The destructor opens it.
class Gate {
 public:
  Gate();
  ~Gate() { Open(); }

  void Open();
  // Whether exactly this many kernels come to wait.
  bool Holds(int kernels) const;
};

std::unique_ptr<Device> MakeDevice(uint64_t memory, int banks = 1);
std::shared_ptr<Cards> MakeCards(uint64_t memory, int banks = 1, int count = 1);

}  // namespace polaris::server

#endif  // TESTS_SUPPORT_TEST_DEVICE_H_
