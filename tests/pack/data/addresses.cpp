// Kernels that are started through registers, or given addresses as data.
#include <cstdint>

extern "C" {

void scale(int* x, int factor, int count) {
  for (int i = 0; i < count; ++i) x[i] *= factor;
}

// Each entry of the table is the address of an int.
void gather(const uint64_t* table, int* out, int count) {
  for (int i = 0; i < count; ++i) out[i] = *reinterpret_cast<int*>(table[i]);
}

void bump(uint64_t address) { ++*reinterpret_cast<int*>(address); }

}  // extern "C"
