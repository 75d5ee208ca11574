// Builds the OpenCL C of a packed xclbin, in one way for the packer and for the
// worker that runs it.
#ifndef XCLBIN_POCL_H_
#define XCLBIN_POCL_H_

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "xclbin/opencl_prelude.h"

namespace polaris::xclbin {

// PoCL, opened at run time so that only those who use OpenCL C need it. No ICD
// loader is involved, since that would start every other vendor's driver too.
// PoCL's objects last as long as the process.
struct Pocl {
  // These two are what the code of opencl_prelude.h expects.
  enum class PipeOperation { kRead, kWrite, kTryRead, kTryWrite, kCount };
  struct Range {
    std::array<uint64_t, 3> global_size;
    std::array<uint64_t, 3> global_offset;
    std::array<uint64_t, 3> group_id;
    int64_t (*use_pipe)(PipeOperation operation, const char* name, size_t depth,
                        void* word, size_t size);
  };

  // Vitis requires this attribute of each pipe.
  static bool DeclaresPipes(const std::string& source) {
    return absl::StrContains(source, "xcl_reqd_pipe_depth");
  }

  // Kernels run on the thread that enqueues them. Compiled code is kept in
  // `cache_folder`. Sets environment variables.
  static absl::StatusOr<Pocl> Open(const std::string& cache_folder) {
    ASSIGN_OR_RETURN(const auto devices, OpenSeveral(cache_folder, 1));
    return devices[0];
  }

  // As Open(), with devices that can run at the same time.
  static absl::StatusOr<std::vector<Pocl>> OpenSeveral(
      const std::string& cache_folder, size_t count) {
    setenv("POCL_DEVICES",
           absl::StrJoin(std::vector<std::string>(count, "basic"), " ").c_str(),
           /*replace=*/1);
    setenv("POCL_CACHE_DIR", cache_folder.c_str(), /*replace=*/1);
    void* const library = dlopen("libpocl.so.2", RTLD_NOW);
    if (library == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("OpenCL C needs PoCL (on Debian, `apt-get install "
                       "pocl-opencl-icd`): ",
                       dlerror()));
    }
    const auto find = reinterpret_cast<void* (*)(const char*)>(
        dlsym(library, "clGetExtensionFunctionAddress"));
    const auto list = reinterpret_cast<clIcdGetPlatformIDsKHR_fn>(
        find == nullptr ? nullptr : find("clIcdGetPlatformIDsKHR"));
    cl_platform_id platform = nullptr;
    if (list == nullptr || list(1, &platform, nullptr) != CL_SUCCESS) {
      return absl::FailedPreconditionError("libpocl.so.2 is no OpenCL driver");
    }
    // Each object of a driver begins with its table of functions.
    const auto* const api =
        *reinterpret_cast<const cl_icd_dispatch* const*>(platform);
    std::vector<cl_device_id> devices(count);
    RETURN_IF_ERROR(Check(api->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU,
                                              count, devices.data(), nullptr),
                          "find its CPU device"));
    std::vector<Pocl> opened;
    for (cl_device_id device : devices) {
      cl_int error = CL_SUCCESS;
      opened.push_back({api, device,
                        api->clCreateContext(nullptr, 1, &device, nullptr,
                                             nullptr, &error)});
      RETURN_IF_ERROR(Check(error, "make a context"));
    }
    return opened;
  }

  static absl::Status Check(cl_int error, absl::string_view action) {
    if (error == CL_SUCCESS) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("PoCL could not ", action, ": OpenCL error ", error));
  }

  // The text that `query(size, text, &needed)` gives.
  template <typename Query>
  static std::string Text(Query query) {
    size_t size = 0;
    query(0, nullptr, &size);
    std::string text(size + 1, '\0');
    query(size, text.data(), nullptr);
    text.resize(text.find('\0'));
    return text;
  }

  // On failure the message is the compiler's output. Warnings are off, since
  // each of Vitis's attributes would draw one.
  absl::StatusOr<cl_program> Build(const std::string& source) const {
    const std::string whole =
        absl::StrCat(kRangePrelude, DeclaresPipes(source) ? kPipePrelude : "",
                     "#line 1\n", source);
    const char* text = whole.c_str();
    cl_int error = CL_SUCCESS;
    cl_program program =
        api->clCreateProgramWithSource(context, 1, &text, nullptr, &error);
    RETURN_IF_ERROR(Check(error, "read the source"));
    if (api->clBuildProgram(program, 1, &device,
                            "-cl-std=CL1.2 -cl-kernel-arg-info -w -g", nullptr,
                            nullptr) == CL_SUCCESS) {
      return program;
    }
    return Invalid(Text([&](size_t size, char* log, size_t* needed) {
      api->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size,
                                 log, needed);
    }));
  }

  const cl_icd_dispatch* api = nullptr;
  cl_device_id device = nullptr;
  cl_context context = nullptr;
};

}  // namespace polaris::xclbin

#endif  // XCLBIN_POCL_H_
