// Kernels for the hosts in this folder.
#include <cstdint>
#include <cstdio>
#include <ctime>

extern "C" {

void add(const int* a, const int* b, int* sum, int count) {
  for (int i = 0; i < count; ++i) sum[i] = a[i] + b[i];
}

// How often this compute unit has run.
void tally(int* out) {
  static int runs = 0;
  *out = ++runs;
}

// Sets flags[own] to 2 if the other of two launches runs at the same time.
void meet(volatile int* flags, int own) {
  const std::time_t limit = std::time(nullptr) + 20;
  flags[own] = 1;
  while (flags[1 - own] == 0 && std::time(nullptr) < limit) {
  }
  if (flags[1 - own] != 0) flags[own] = 2;
}

void describe(const int* maybe, double* out, char small, double wide) {
  out[0] = maybe == nullptr ? -1 : *maybe;
  out[1] = small;
  out[2] = wide;
}

struct Word {
  int lanes[16];
};

void widen(Word* words) {
  for (int& lane : words->lanes) lane = 1;
}

// These three get addresses as data.
void bump(uint64_t address) { ++*reinterpret_cast<int*>(address); }

void bump_by_halves(uint32_t high, uint32_t low) {
  bump(uint64_t{high} << 32 | low);
}

void bump_all(const uint64_t* table, int count) {
  for (int i = 0; i < count; ++i) {
    if (table[i] != 0) bump(table[i]);
  }
}

void say(int number) { std::printf("the number is %d\n", number); }

}  // extern "C"
