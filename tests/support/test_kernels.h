// Kernels that let a test watch and hold the daemon.
//
//   gated(int* x)      waits at the Gate, then adds 1 to *x
//   increment(int* x)  adds 1 to *x
//   record(Recorded* out, int8_t i8, uint16_t u16, int64_t i64, uint64_t u64,
//          float f, double d, Pair pair)  stores its arguments
//   rampage(uint32_t* out, uint32_t own)  goes through the bank of `out`:
//          counts the words of other owners there, and overwrites all but its
//          own. It needs the driver model, whose banks are one mapping each.
//   poke(uint64_t address)  on the driver model, trips the card's firewall if
//          the address is in no bank
//   produce(const int* in, stream, int count)  sends `count` values
//   consume(int* out, stream, int count)  receives them as running totals
//
// The stream holds kStreamDepth values, so more get through only if both run at
// once. The total goes on from launch to launch, until the next load.
#ifndef TESTS_SUPPORT_TEST_KERNELS_H_
#define TESTS_SUPPORT_TEST_KERNELS_H_

#include <cstdint>
#include <vector>

#include "server/device/emulated/kernel.h"

namespace polaris::server {

inline constexpr size_t kStreamDepth = 16;

// For `rampage`: a word that belongs to an owner, from 1 to 255.
constexpr uint32_t MarkedWord(uint32_t owner, uint8_t value) {
  return 0xc0de0000 | owner << 8 | value;
}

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

// While one is closed, `gated` kernels of this process wait. The destructor
// opens it.
class Gate {
 public:
  Gate();
  ~Gate() { Open(); }

  void Open();
  // Whether exactly this many kernels come to wait.
  bool Holds(int kernels) const;
};

// The built-in kernels and those above, with a stream of their own.
std::vector<emulated::Kernel> TestKernels();

// Those of TestKernels() that have no stream.
std::vector<emulated::Kernel> StatelessKernels();

}  // namespace polaris::server

#endif  // TESTS_SUPPORT_TEST_KERNELS_H_
