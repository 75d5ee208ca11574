// The OpenCL C that goes before each packed source.
#ifndef XCLBIN_OPENCL_PRELUDE_H_
#define XCLBIN_OPENCL_PRELUDE_H_

namespace polaris::xclbin {

// A launch is one work-group of a range, as on a card, but PoCL can run only
// whole ranges. So PoCL gets a range of one group, whose offset is the address
// of a Pocl::Range that describes the true one.
inline constexpr char kRangePrelude[] = R"(
#line 1 "<prelude>"
static ulong polaris_range(uint field) {
  return ((global const ulong*)get_global_offset(0))[field];
}
static size_t polaris_global_size(uint d) { return d < 3 ? polaris_range(d) : 1; }
static size_t polaris_global_offset(uint d) { return d < 3 ? polaris_range(3 + d) : 0; }
static size_t polaris_group_id(uint d) { return d < 3 ? polaris_range(6 + d) : 0; }
static size_t polaris_num_groups(uint d) {
  return d < 3 ? polaris_range(d) / get_local_size(d) : 1;
}
static size_t polaris_global_id(uint d) {
  return polaris_global_offset(d) + polaris_group_id(d) * get_local_size(d) + get_local_id(d);
}
#undef get_global_size
#undef get_global_offset
#undef get_group_id
#undef get_num_groups
#undef get_global_id
#define get_global_size polaris_global_size
#define get_global_offset polaris_global_offset
#define get_group_id polaris_group_id
#define get_num_groups polaris_num_groups
#define get_global_id polaris_global_id
)";

// A pipe's declaration becomes that of a type, whose size is a word's and whose
// alignment is the depth. The worker finds the pipe by its name. OpenCL C has
// no pointers to functions, so assembly makes the call. PoCL 7 inlines every
// function, so that must name all registers that a call may change. On x86-64
// it also steps over the red zone, with a frame pointer for backtraces.
inline constexpr char kPipePrelude[] = R"(
#define POLARIS_TEN(r) r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9"
#define POLARIS_32(r) POLARIS_TEN(r), POLARIS_TEN(r "1"), POLARIS_TEN(r "2"), r "30", r "31"
static long polaris_use_pipe(long operation, ulong name, ulong depth, ulong word, ulong size, ulong function) {
#ifdef __aarch64__
  __asm__ volatile("mov x0, %1; mov x1, %2; mov x2, %3; mov x3, %4; mov x4, %5; blr %0; mov %0, x0"
                   : "+r"(function)
                   : "r"(operation), "r"(name), "r"(depth), "r"(word), "r"(size)
                   : "memory", "cc", POLARIS_TEN("x"), POLARIS_TEN("x1"), "x30", POLARIS_32("v"));
#else
  __asm__ volatile("mov %%rbx, %%r8; mov %%rsp, %%rbx; sub $128, %%rsp; and $-16, %%rsp; call *%%rax; mov %%rbx, %%rsp"
                   : "+a"(function), "+D"(operation), "+S"(name), "+d"(depth), "+c"(word), "+b"(size)
                   : "r"((ulong)__builtin_frame_address(0))
                   : "memory", "cc", "r8", "r9", "r10", "r11", POLARIS_32("xmm"),
                     "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7");
#endif
  return function;
}
#define POLARIS_PIPE(operation, p, word)                                            \
  ((int)polaris_use_pipe(operation, (ulong)(constant char*)#p, __alignof__(p), \
                         (ulong)(word), sizeof(p), polaris_range(9)))
#define pipe typedef
#define xcl_reqd_pipe_depth(depth) aligned(depth)
#define read_pipe_block(p, word) POLARIS_PIPE(0, p, word)
#define write_pipe_block(p, word) POLARIS_PIPE(1, p, word)
#define read_pipe(p, word) POLARIS_PIPE(2, p, word)
#define write_pipe(p, word) POLARIS_PIPE(3, p, word)
#define get_pipe_num_packets(p) ((uint)POLARIS_PIPE(4, p, 0))
#define get_pipe_max_packets(p) ((uint)__alignof__(p))
)";

}  // namespace polaris::xclbin

#endif  // XCLBIN_OPENCL_PRELUDE_H_
