// The kernels that ship with polarisd. Vitis takes the same sources that the
// emulated device runs. Their size rules are in size_rules.txtpb.
#ifndef KERNELS_KERNELS_H_
#define KERNELS_KERNELS_H_

extern "C" {

// c[i] = a[i] + b[i], wrapping on overflow. c may be a or b.
void krnl_arrayAdd(const int* a, const int* b, int* c, int n_elements);

}  // extern "C"

#endif  // KERNELS_KERNELS_H_
