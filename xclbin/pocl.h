// Builds the OpenCL C of a packed xclbin, in one way for the packer and for the
// worker that runs it.
#ifndef XCLBIN_POCL_H_
#define XCLBIN_POCL_H_

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "absl/status/statusor.h"
#include "base/status.h"

namespace polaris::xclbin {

// PoCL, opened at run time so that only those who use OpenCL C need it. No ICD
// loader is involved, since that would start every other vendor's driver too.
// PoCL's objects last as long as the process.
struct Pocl {
  // Kernels run on the thread that enqueues them. Compiled code is kept in
  // `cache_folder`. Sets environment variables.
  static absl::StatusOr<Pocl> Open(const std::string& cache_folder) {
    setenv("POCL_DEVICES", "basic", /*replace=*/1);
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
    Pocl pocl;
    // Each object of a driver begins with its table of functions.
    pocl.api = *reinterpret_cast<const cl_icd_dispatch* const*>(platform);
    RETURN_IF_ERROR(Check(pocl.api->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU,
                                                   1, &pocl.device, nullptr),
                          "find its CPU device"));
    cl_int error = CL_SUCCESS;
    pocl.context = pocl.api->clCreateContext(nullptr, 1, &pocl.device, nullptr,
                                             nullptr, &error);
    RETURN_IF_ERROR(Check(error, "make a context"));
    return pocl;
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
    const char* text = source.c_str();
    cl_int error = CL_SUCCESS;
    cl_program program =
        api->clCreateProgramWithSource(context, 1, &text, nullptr, &error);
    RETURN_IF_ERROR(Check(error, "read the source"));
    if (api->clBuildProgram(program, 1, &device,
                            "-cl-std=CL1.2 -cl-kernel-arg-info -w", nullptr,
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
