#include <array>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "pack/languages.h"
#include "xclbin/pocl.h"
#include "xclbin/scalar_kind.h"

namespace polaris::pack {
namespace {

using xclbin::Pocl;

// What OpenCL C defines. g++ needs it to decide a source's #if lines, where a
// real number can only be asked whether it is defined.
constexpr char kOpenClMacros[] = R"(
    __OPENCL_VERSION__=120 __OPENCL_C_VERSION__=120 __ENDIAN_LITTLE__=1
    CL_VERSION_1_0=100 CL_VERSION_1_1=110 CL_VERSION_1_2=120
    CHAR_BIT=8 CHAR_MAX=127 CHAR_MIN=(-128) SCHAR_MAX=127 SCHAR_MIN=(-128)
    UCHAR_MAX=255 SHRT_MAX=32767 SHRT_MIN=(-32768) USHRT_MAX=65535
    INT_MAX=2147483647 INT_MIN=(-2147483648) UINT_MAX=0xffffffff
    LONG_MAX=0x7fffffffffffffff LONG_MIN=(-LONG_MAX-1) ULONG_MAX=0xffffffffffffffffU
    FLT_DIG=6 FLT_MANT_DIG=24 FLT_MAX_10_EXP=38 FLT_MAX_EXP=128
    FLT_MIN_10_EXP=(-37) FLT_MIN_EXP=(-125) FLT_RADIX=2
    DBL_DIG=15 DBL_MANT_DIG=53 DBL_MAX_10_EXP=308 DBL_MAX_EXP=1024
    DBL_MIN_10_EXP=(-307) DBL_MIN_EXP=(-1021)
    FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON
    MAXFLOAT HUGE_VALF HUGE_VAL INFINITY NAN NULL
    M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI
    M_2_SQRTPI M_SQRT2 M_SQRT1_2
    M_E_F M_LOG2E_F M_LOG10E_F M_LN2_F M_LN10_F M_PI_F M_PI_2_F M_PI_4_F M_1_PI_F
    M_2_PI_F M_2_SQRTPI_F M_SQRT2_F M_SQRT1_2_F
    CLK_LOCAL_MEM_FENCE=1 CLK_GLOBAL_MEM_FENCE=2
    cl_khr_fp64 cl_khr_byte_addressable_store
    cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics
    cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics
    cl_khr_int64_base_atomics cl_khr_int64_extended_atomics)";

constexpr char kMacroFile[] = "-opencl-builtins.h";

// OpenCL C's numbers. A probe reports one by its place here, counted from 2.
constexpr const char* kNumberTypes[] = {"char",  "uchar", "short", "ushort",
                                        "int",   "uint",  "long",  "ulong",
                                        "float", "double"};

// The source with its headers and the user's -D in it. Macros are left for PoCL
// to expand, and line markers keep its messages right.
absl::StatusOr<std::string> Flatten(Compiler& compiler,
                                    const std::string& source) {
  std::string macros;
  for (const absl::string_view macro : absl::StrSplit(
           kOpenClMacros, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(macro, '=');
    absl::StrAppend(&macros, "#ifndef ", parts.first, "\n#define ", parts.first,
                    " ", parts.second.empty() ? "1" : parts.second,
                    "\n#endif\n");
  }
  ASSIGN_OR_RETURN(const std::string header,
                   compiler.WriteTemporary(kMacroFile, macros));
  // Vitis takes the unroll hint in places where PoCL's compiler does not.
  ASSIGN_OR_RETURN(
      const std::string text,
      compiler.Preprocess(
          source,
          {"-x", "c", "-undef", "-nostdinc", "-fdirectives-only", "-Wundef",
           "-Dopencl_unroll_hint=xcl_ignored", "-include", header}));
  // PoCL has the true definitions, so the lines from that header go.
  std::string flat;
  bool in_header = false;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "# ")) {
      in_header = absl::StrContains(line, kMacroFile);
    }
    // The marker that returns from the header must go with the one that enters.
    if (!in_header && line != R"(# 0 "<command-line>" 2)") {
      absl::StrAppend(&flat, line, "\n");
    }
  }
  return flat;
}

// XRT sets these for each work-group, if the xclbin has them.
std::vector<xclbin::Parameter> HiddenArguments() {
  const auto named = [](const char* name) {
    return xclbin::Parameter{name, xclbin::Parameter::Kind::kUint, 8, "size_t"};
  };
  std::vector<xclbin::Parameter> hidden = {named("work_dim")};
  for (const char* name : {"global_offset", "global_size", "local_size",
                           "num_groups", "global_id", "local_id", "group_id"}) {
    hidden.insert(hidden.end(), 3, named(name));
  }
  return hidden;
}

// A kernel of one work-item needs none if nothing in its file can ask for an ID
// or a size. PYNQ cannot read an xclbin that has any.
bool NeedsHiddenArguments(const xclbin::Kernel& kernel,
                          absl::string_view text) {
  // The last can paste the others together.
  constexpr absl::string_view kQueries[] = {
      "get_global", "get_group", "get_num_groups", "get_work_dim", "##"};
  return kernel.group_size != std::array<uint32_t, 3>{1, 1, 1} ||
         absl::c_any_of(kQueries, [&](absl::string_view query) {
           return absl::StrContains(text, query);
         });
}

// A built program.
class ClProgram {
 public:
  ClProgram(const Pocl& pocl, cl_program program)
      : pocl_(pocl), program_(program) {}

  Words KernelNames() const {
    return absl::StrSplit(
        Pocl::Text([&](size_t size, char* text, size_t* needed) {
          pocl_.api->clGetProgramInfo(program_, CL_PROGRAM_KERNEL_NAMES, size,
                                      text, needed);
        }),
        ';', absl::SkipEmpty());
  }

  // Zeros if the kernel requires none.
  absl::StatusOr<std::array<uint32_t, 3>> GroupSize(
      const std::string& name) const {
    ASSIGN_OR_RETURN(cl_kernel kernel, Find(name));
    size_t size[3] = {};
    RETURN_IF_ERROR(Pocl::Check(
        pocl_.api->clGetKernelWorkGroupInfo(kernel, pocl_.device,
                                            CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                            sizeof size, size, nullptr),
        "read a work-group size"));
    return std::array{static_cast<uint32_t>(size[0]),
                      static_cast<uint32_t>(size[1]),
                      static_cast<uint32_t>(size[2])};
  }

  // All but the sizes and kinds of values.
  absl::StatusOr<Kernel> Describe(const std::string& name) const {
    ASSIGN_OR_RETURN(cl_kernel handle, Find(name));
    Kernel kernel;
    kernel.signature.name = name;
    ASSIGN_OR_RETURN(kernel.signature.group_size, GroupSize(name));
    cl_uint count = 0;
    pocl_.api->clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof count, &count,
                               nullptr);
    for (cl_uint i = 0, buffers = 0; i < count; ++i) {
      xclbin::Parameter& parameter = kernel.signature.parameters.emplace_back();
      std::vector<std::string>& ports = kernel.ports.emplace_back();
      parameter.name = ArgumentText(handle, i, CL_KERNEL_ARG_NAME);
      parameter.type = ArgumentText(handle, i, CL_KERNEL_ARG_TYPE_NAME);
      if (parameter.type.starts_with("image") &&
          parameter.type.ends_with("_t")) {
        return Invalid(
            "cannot pack ", name, ": argument ", i, " (", parameter.name,
            ") is an image, which the emulated device does not have");
      }
      cl_kernel_arg_address_qualifier space = 0;
      pocl_.api->clGetKernelArgInfo(handle, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                    sizeof space, &space, nullptr);
      if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        parameter.local = true;
        parameter.size = sizeof(uint64_t);
      } else if (space != CL_KERNEL_ARG_ADDRESS_PRIVATE) {
        parameter.kind = xclbin::Parameter::Kind::kBuffer;
        // The first is what Vitis makes with --max_memory_ports.
        ports = {absl::StrCat("m_axi_gmem", buffers++), "m_axi_gmem"};
      }
    }
    return kernel;
  }

 private:
  absl::StatusOr<cl_kernel> Find(const std::string& name) const {
    cl_int error = CL_SUCCESS;
    cl_kernel kernel =
        pocl_.api->clCreateKernel(program_, name.c_str(), &error);
    RETURN_IF_ERROR(Pocl::Check(error, "find kernel " + name));
    return kernel;
  }

  std::string ArgumentText(cl_kernel kernel, cl_uint index,
                           cl_kernel_arg_info what) const {
    return Pocl::Text([&](size_t size, char* text, size_t* needed) {
      pocl_.api->clGetKernelArgInfo(kernel, index, what, size, text, needed);
    });
  }

  const Pocl& pocl_;
  cl_program program_;
};

absl::StatusOr<ClProgram> BuildProgram(const Pocl& pocl,
                                       const std::string& source,
                                       const std::string& text) {
  const absl::StatusOr<cl_program> program = pocl.Build(text);
  if (program.ok()) return ClProgram(pocl, *program);
  if (!absl::IsInvalidArgument(program.status())) return program.status();
  std::fputs(std::string(program.status().message()).c_str(), stderr);
  return Invalid(source, " does not build as OpenCL C 1.2");
}

// OpenCL names an argument's type, but tells neither its size nor what a
// typedef stands for. The compiler knows, and a kernel's attribute can carry
// the answer.
absl::Status MeasureValues(const Pocl& pocl, const std::string& source,
                           std::string text, std::vector<Kernel>& kernels) {
  std::vector<xclbin::Parameter*> values;
  for (Kernel& kernel : kernels) {
    for (xclbin::Parameter& parameter : kernel.signature.parameters) {
      if (parameter.kind == xclbin::Parameter::Kind::kBuffer ||
          parameter.local) {
        continue;
      }
      absl::StrAppend(&text,
                      "\nkernel __attribute__((reqd_work_group_size(sizeof(",
                      parameter.type, "), 1");
      for (size_t i = 0; i < std::size(kNumberTypes); ++i) {
        absl::StrAppend(&text, " + ", i + 1, " * __builtin_types_compatible_p(",
                        parameter.type, ", ", kNumberTypes[i], ")");
      }
      absl::StrAppend(&text, ", 1))) void polaris_probe_", values.size(),
                      "(void) {}");
      values.push_back(&parameter);
    }
  }
  if (values.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const ClProgram probes, BuildProgram(pocl, source, text));
  for (size_t i = 0; i < values.size(); ++i) {
    ASSIGN_OR_RETURN(const auto answer,
                     probes.GroupSize(absl::StrCat("polaris_probe_", i)));
    xclbin::Parameter& value = *values[i];
    value.size = answer[0];
    if (const size_t index = answer[1] - 2; index < std::size(kNumberTypes)) {
      value.type = kNumberTypes[index];
    }
    value.kind = xclbin::ScalarKind(value.type, value.size);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompileOpenCl(Compiler& compiler, const Words& sources,
                           const CompileOptions& options, Compiled& compiled) {
  if (sources.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Pocl pocl, Pocl::Open(compiler.Temporary("-pocl")));
  for (const std::string& source : sources) {
    ASSIGN_OR_RETURN(const std::string text, Flatten(compiler, source));
    ASSIGN_OR_RETURN(const ClProgram program, BuildProgram(pocl, source, text));
    xclbin::Module module{xclbin::Module::Language::kOpenCl, "", {}, text};
    module.traits.pipes = Pocl::DeclaresPipes(text);
    std::vector<Kernel> kernels;
    for (const std::string& name : program.KernelNames()) {
      if (!absl::c_linear_search(options.kernels, name) &&
          !(options.kernels.empty() && options.all_opencl_kernels)) {
        compiled.others.push_back(name);
        continue;
      }
      ASSIGN_OR_RETURN(kernels.emplace_back(), program.Describe(name));
      kernels.back().source = source;
      xclbin::Kernel& signature = kernels.back().signature;
      if (NeedsHiddenArguments(signature, text))
        signature.hidden = HiddenArguments();
      module.kernels.push_back(name);
    }
    if (kernels.empty()) continue;
    RETURN_IF_ERROR(MeasureValues(pocl, source, text, kernels));
    compiled.kernels.insert(compiled.kernels.end(), kernels.begin(),
                            kernels.end());
    compiled.modules.push_back(std::move(module));
  }
  return absl::OkStatus();
}

}  // namespace polaris::pack
