#include "server/device/emulated/worker/code.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/files.h"
#include "base/status.h"
#include "xclbin/pocl.h"

namespace polaris::server::emulated {
namespace {

using xclbin::Pocl;

// XRT lets a host ask for no more, and does not pass on how much it asked for.
constexpr size_t kLocalMemory = 16 * kKiB;

// The start-up code of every shared object has this much in .data and in .bss.
// Variables of a few bytes can lie in its padding, but no pointer can.
constexpr uint64_t kStartUpBytes = 8;

template <typename Record>
Record ReadAt(std::ifstream& file, uint64_t offset) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

// Returns a function that is false only while the static variables of a shared
// object are sure to have their present values. `library` is what dlopen() gave
// for `path`.
std::function<bool()> WatchStatics(const std::string& path, void* library) {
  // Variables of the kernel's own may point to memory elsewhere, so comparing
  // them would prove nothing.
  const auto may_have_changed = [] { return true; };
  std::vector<std::pair<std::string_view, std::string>> now_and_before;
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return may_have_changed;
  std::ifstream file(path, std::ios::binary);
  const auto header = ReadAt<Elf64_Ehdr>(file, 0);
  const auto section = [&](uint64_t index) {
    return ReadAt<Elf64_Shdr>(file,
                              header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const uint64_t names = section(header.e_shstrndx).sh_offset;
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr each = section(i);
    if ((each.sh_flags & SHF_TLS) != 0) return may_have_changed;
    std::string name;
    std::getline(file.seekg(static_cast<std::streamoff>(names + each.sh_name)),
                 name, '\0');
    if (name != ".data" && name != ".bss") continue;
    if (each.sh_size > kStartUpBytes) return may_have_changed;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* start = reinterpret_cast<char*>(loaded->l_addr + each.sh_addr);
    const std::string_view bytes(start, each.sh_size);
    now_and_before.emplace_back(bytes, bytes);
  }
  if (now_and_before.empty()) return may_have_changed;
  return [now_and_before] {
    return std::ranges::any_of(now_and_before, [](const auto& each) {
      return each.first != each.second;
    });
  };
}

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
      break;
  }
  // The kernel works in place, so the guards catch its stray accesses too.
  return pocl.api->clSetKernelArgSVMPointer(kernel, index, address);
}

}  // namespace

absl::StatusOr<KernelCode> LoadNative(const std::string& path,
                                      const std::string& symbol) {
  void* const library = dlopen(path.c_str(), RTLD_NOW);
  const auto entry = reinterpret_cast<void (*)(void* const*)>(
      library == nullptr ? nullptr : dlsym(library, symbol.c_str()));
  if (entry == nullptr) {
    return Invalid("its code does not load on the daemon's machine (",
                   absl::NullSafeStringView(dlerror()),
                   "); pack it there, or on one no newer");
  }
  const auto run = [entry](const wire::Request&,
                           std::span<const wire::Argument>,
                           void* const* addresses) {
    entry(addresses);
    return absl::OkStatus();
  };
  return KernelCode{run, WatchStatics(path, library)};
}

absl::StatusOr<KernelCode> LoadOpenCl(const std::string& path,
                                      const std::string& name,
                                      const std::string& cache_folder) {
  ASSIGN_OR_RETURN(const std::string source, ReadWholeFile(path, kGiB));
  ASSIGN_OR_RETURN(const Pocl pocl, Pocl::Open(cache_folder));
  ASSIGN_OR_RETURN(cl_program program, pocl.Build(source));
  cl_int error = CL_SUCCESS;
  cl_kernel kernel = pocl.api->clCreateKernel(program, name.c_str(), &error);
  RETURN_IF_ERROR(Pocl::Check(error, "find the kernel"));
  cl_command_queue queue = pocl.api->clCreateCommandQueueWithProperties(
      pocl.context, pocl.device, nullptr, &error);
  RETURN_IF_ERROR(Pocl::Check(error, "make a queue"));
  size_t most = 0;
  pocl.api->clGetDeviceInfo(pocl.device, CL_DEVICE_MAX_WORK_GROUP_SIZE,
                            sizeof most, &most, nullptr);

  const auto run = [=](const wire::Request& request,
                       std::span<const wire::Argument> arguments,
                       void* const* addresses) -> absl::Status {
    const auto& [x, y, z] = request.local_size;
    if (x > most || y > most || z > most || x * y * z > most) {
      return Invalid("a work-group of ", x, "x", y, "x", z,
                     " is past PoCL's limit of ", most, " work-items");
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      RETURN_IF_ERROR(
          Pocl::Check(SetArgument(pocl, kernel, i, arguments[i], addresses[i]),
                      "set an argument"));
    }
    RETURN_IF_ERROR(
        Pocl::Check(pocl.api->clEnqueueNDRangeKernel(
                        queue, kernel, request.dimensions,
                        request.global_offset.data(), request.local_size.data(),
                        request.local_size.data(), 0, nullptr, nullptr),
                    "start the kernel"));
    return Pocl::Check(pocl.api->clFinish(queue), "run the kernel");
  };
  // OpenCL C 1.2 has no variables that outlast a launch.
  return KernelCode{run, [] { return false; }};
}

}  // namespace polaris::server::emulated
