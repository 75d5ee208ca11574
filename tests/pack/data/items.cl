#include "items.h"

#if __OPENCL_C_VERSION__ >= 120 && FLT_DIG == 6 && defined(M_PI_F)
kernel void cl_values(global float* out, Count count, Item item, int4 four,
                      constant float* table, local float* scratch) {
  scratch[4095] = table[1];
  out[0] = count + item.tag + item.weight + four.w + scratch[4095] + COUNT_BITS;
  out[0] += (int)M_PI_F - 3;
  printf("count is %d\n", count);
}
#endif

// Each item stores what its mirror image found, so the barrier matters.
kernel void cl_ids(global int* out) {
  local int ids[64];
  __attribute__((opencl_unroll_hint(2)))  // Only Vitis takes it here.
  const size_t items = get_local_size(0) * get_local_size(1);
  const size_t me = get_local_id(1) * get_local_size(0) + get_local_id(0);
  ids[me] = get_work_dim() * 10000 + get_global_id(1) * 100 + get_global_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  out[me] = ids[items - 1 - me];
}

kernel void cl_range(global int* out) {
  const size_t x = get_global_id(0) - get_global_offset(0);
  out[get_global_id(1) * get_global_size(0) + x] =
      get_num_groups(0) * 10000 + get_group_id(1) * 1000 +
      get_group_id(0) * 100 + get_global_id(0);
}

kernel void cl_fill(global int* out, int n) {
  for (int i = 0; i < n; ++i)
    out[i] = i;
}
