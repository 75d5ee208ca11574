#include "server/device/emulated/builtin_kernels.h"

#include "kernels/kernels.h"
#include "kernels/size_rules.h"

namespace polaris::server::emulated {

std::vector<Kernel> BuiltinKernels() {
  std::vector<Kernel> all = {
      MakeKernel("krnl_arrayAdd", krnl_arrayAdd, "a", "b", "c", "n_elements"),
      MakeKernel("krnl_gemm", krnl_gemm, "a", "b", "c", "bias", "m", "n", "k",
                 "trans_a", "trans_b", "lda", "ldb", "ldc", "alpha", "beta",
                 "has_bias", "activation"),
      MakeKernel("krnl_activation", krnl_activation, "src", "dest", "length",
                 "type", "alpha", "beta"),
      MakeKernel("krnl_deactivation", krnl_deactivation, "src", "src_diff",
                 "dest", "dest_diff", "length", "type", "alpha", "beta"),
      MakeKernel("krnl_eltwise", krnl_eltwise, "a", "b", "c", "length", "op",
                 "alpha0", "alpha1", "beta"),
      MakeKernel("krnl_transpose", krnl_transpose, "src", "dest", "m", "n"),
      MakeKernel("krnl_fill", krnl_fill, "dest", "skip", "size", "value"),
      MakeKernel("krnl_copy2d", krnl_copy2d, "src", "dest", "src_skip",
                 "dest_skip", "src_pitch", "dest_pitch", "width", "height"),
  };
  for (Kernel& kernel : all) kernel.predictable = true;
  return all;
}

absl::string_view BuiltinSizeRules() { return kernels::kSizeRules; }

}  // namespace polaris::server::emulated
