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
// no pointers to functions, so one instruction jumps to the last argument.
inline constexpr char kPipePrelude[] = R"(
__attribute__((naked, noinline))
long polaris_use_pipe(int operation, ulong name, ulong depth, ulong word, ulong size, ulong function) {
#ifdef __aarch64__
  __asm__("br x5");
#else
  __asm__("jmp *%r9");
#endif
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
