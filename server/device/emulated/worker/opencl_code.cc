#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/files.h"
#include "base/status.h"
#include "pack/hls/polaris_hls/runtime.h"
#include "server/device/emulated/worker/code.h"
#include "server/device/emulated/worker/streams/design.h"
#include "xclbin/pocl.h"

namespace polaris::server::emulated {
namespace {

using xclbin::Pocl;

// XRT lets a host ask for no more, and does not pass on how much it asked for.
constexpr size_t kLocalMemory = 16 * kKiB;

cl_int SetArgument(const Pocl& pocl, cl_kernel kernel, cl_uint index,
                   const wire::Argument& argument, void* address) {
  using enum wire::Argument::Kind;
  switch (argument.kind) {
    case kValue:
      return pocl.api->clSetKernelArg(kernel, index, argument.size, address);
    case kLocal:
      return pocl.api->clSetKernelArg(kernel, index, kLocalMemory, nullptr);
    case kNull:
      return pocl.api->clSetKernelArg(kernel, index, sizeof(void*), nullptr);
    case kBuffer:
    case kAddress:
      break;
  }
  // The kernel works in place, so the guards catch its stray accesses too.
  return pocl.api->clSetKernelArgSVMPointer(kernel, index, address);
}

int64_t UsePipe(Pocl::PipeOperation operation, const char* name, size_t depth,
                void* word, size_t size) {
  using enum Pocl::PipeOperation;
  // A name's address is the same each time.
  thread_local std::map<const char*, polaris_stream*> known;
  polaris_stream*& pipe = known[name];
  if (pipe == nullptr) pipe = &Design::Get().FindPipe(name, depth, size);
  if (operation == kCount) return polaris_stream_size(pipe);
  if (operation == kTryRead && !polaris_stream_can_read(pipe)) return -1;
  if (operation == kTryWrite && !polaris_stream_can_write(pipe)) return -1;
  if (operation == kRead || operation == kTryRead) {
    polaris_stream_read(pipe, word, size);
  } else {
    polaris_stream_write(pipe, word, size);
  }
  return 0;
}

// When PoCL 3 reads a program back from its cache, it drops the source lines
// and complains on stderr. So kernels do not share an entry there, and the
// complaint is not taken for what a kernel printed.
absl::StatusOr<cl_program> BuildFor(const Pocl& pocl, const std::string& source,
                                    const std::string& kernel) {
  const Descriptor printed(dup(STDERR_FILENO));
  const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  dup2(nowhere.get(), STDERR_FILENO);
  absl::StatusOr<cl_program> program =
      pocl.Build(absl::StrCat(source, "\ntypedef int polaris_", kernel, "_t;"));
  dup2(printed.get(), STDERR_FILENO);
  return program;
}

absl::Status RunWorkGroup(const Pocl& pocl, cl_command_queue queue,
                          cl_kernel kernel, const wire::Request& request) {
  size_t most = 0;
  pocl.api->clGetDeviceInfo(pocl.device, CL_DEVICE_MAX_WORK_GROUP_SIZE,
                            sizeof most, &most, nullptr);
  const auto& [x, y, z] = request.local_size;
  if (x > most || y > most || z > most || x * y * z > most) {
    return Invalid("a work-group of ", x, "x", y, "x", z,
                   " is past PoCL's limit of ", most, " work-items");
  }
  const Pocl::Range range{request.global_size, request.global_offset,
                          request.group_id, UsePipe};
  const size_t offset[3] = {reinterpret_cast<uintptr_t>(&range)};
  RETURN_IF_ERROR(Pocl::Check(
      pocl.api->clEnqueueNDRangeKernel(
          queue, kernel, request.dimensions, offset, request.local_size.data(),
          request.local_size.data(), 0, nullptr, nullptr),
      "start the kernel"));
  return Pocl::Check(pocl.api->clFinish(queue), "run the kernel");
}

class OpenClLoader final : public CodeLoader {
 public:
  OpenClLoader(const wire::Setup& setup, std::vector<Pocl> devices)
      : setup_(setup), devices_(std::move(devices)) {}

  // PoCL compiles for each shape of work-group, and runs the system's linker.
  Allowances Needs() const override {
    Allowances needs{{"/etc/ld.so.cache", "/proc/cpuinfo"},
                     {setup_.pocl_folder, "/dev/null"},
                     /*compiles=*/true};
    Dl_info pocl{};
    dladdr(devices_[0].api, &pocl);
    const std::filesystem::path libraries =
        std::filesystem::path(pocl.dli_fname).parent_path();
    needs.readable.push_back(libraries);
    std::vector<std::filesystem::path> roots = {"/", "/usr"};
    if (libraries.filename() == "lib") roots.push_back(libraries.parent_path());
    for (const std::filesystem::path& root : roots) {
      for (const char* part :
           {"bin", "lib", "lib64", "libexec", "share/pocl"}) {
        needs.readable.push_back(root / part);
      }
    }
    return needs;
  }

  absl::StatusOr<KernelCode> Load(size_t unit) override {
    const Pocl& pocl = devices_[unit];
    ASSIGN_OR_RETURN(
        const std::string source,
        ReadWholeFile(absl::StrCat("/proc/self/fd/", wire::CodeOf(unit)),
                      kGiB));
    const std::string& name = setup_.units[unit].kernel;
    ASSIGN_OR_RETURN(cl_program program, BuildFor(pocl, source, name));
    cl_int error = CL_SUCCESS;
    cl_kernel kernel = pocl.api->clCreateKernel(program, name.c_str(), &error);
    RETURN_IF_ERROR(Pocl::Check(error, "find the kernel"));
    cl_command_queue queue = pocl.api->clCreateCommandQueueWithProperties(
        pocl.context, pocl.device, nullptr, &error);
    RETURN_IF_ERROR(Pocl::Check(error, "make a queue"));

    const auto run = [=](const wire::Request& request,
                         std::span<const wire::Argument> arguments,
                         void* const* addresses) -> absl::Status {
      for (size_t i = 0; i < arguments.size(); ++i) {
        RETURN_IF_ERROR(Pocl::Check(
            SetArgument(pocl, kernel, i, arguments[i], addresses[i]),
            "set an argument"));
      }
      return RunWorkGroup(pocl, queue, kernel, request);
    };
    // OpenCL C 1.2 has no variables that outlast a launch.
    return KernelCode{run, [] { return false; }};
  }

 private:
  const wire::Setup& setup_;
  // One for each unit, since a device runs one kernel at a time.
  const std::vector<Pocl> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CodeLoader>> CodeLoader::ForOpenCl(
    const wire::Setup& setup) {
  setenv("TMPDIR", setup.pocl_folder.c_str(), /*replace=*/1);
  ASSIGN_OR_RETURN(std::vector<Pocl> devices,
                   Pocl::OpenSeveral(setup.pocl_folder, setup.units.size()));
  return std::make_unique<OpenClLoader>(setup, std::move(devices));
}

}  // namespace polaris::server::emulated
