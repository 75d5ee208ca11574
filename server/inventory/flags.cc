// The flags that say what the daemon serves.
#include "server/flags.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"
#include "base/memory_limit.h"
#include "base/text.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "server/device/xrt/xrt_device.h"
#include "server/inventory/inventory.h"
#include "xclbin/platforms.h"

ABSL_FLAG(std::string, device, "",
          "What to serve. Required. `xrt` is all Alveo cards; or list some by "
          "their BDFs, as in 0000:3b:00.1,0000:d8:00.1. `emulated` is a device "
          "made of this machine's memory and CPU.");
ABSL_FLAG(std::string, xclbin_dir, "",
          "The folder of xclbins to serve. NAME.xclbin may have size rules in "
          "NAME.txtpb, NAME.textproto or NAME.pbtxt. It is read again when it "
          "changes.");
ABSL_FLAG(std::string, launch_timeout, "10m",
          "How long a kernel may run before it counts as hung.");
ABSL_FLAG(std::string, host_memory, "",
          "The most that all buffers and uploaded xclbins together may hold, "
          "since each takes "
          "host memory. The default is half of the machine's for cards, and "
          "all the devices' when emulating; but never more than half of the "
          "control group's limit.");
ABSL_FLAG(
    std::string, kernel_memory, "",
    "The most that the heaps, stacks and statics of all packed kernels may "
    "hold. The default is a quarter of the machine's memory, or of the "
    "control group's limit.");
ABSL_FLAG(std::string, emulated_memory, "8GiB",
          "The memory of each emulated device. It costs nothing until used.");
ABSL_FLAG(int, emulated_banks, 1,
          "Into how many equal banks that memory is split.");
ABSL_FLAG(std::string, emulated_platform, "",
          "The platform that emulated devices report, such as u280 or "
          "xilinx_u280_gen3x16_xdma_1_202211_1. The default is "
          "polaris_emulated.");
ABSL_FLAG(std::string, stream_timeout, "10s",
          "How long packed kernels may wait on streams for a kernel that has "
          "not been launched. 0 means until --launch_timeout.");
ABSL_FLAG(bool, allow_overreads, false,
          "Packed kernels may read up to 256 MiB past the end of a buffer, as "
          "some do and ignore the result.");
ABSL_FLAG(bool, trust_kernels, false,
          "Packed kernels are not confined, run in their client's folder, and "
          "can be debugged and profiled. Only for a daemon whose clients are "
          "all its own user.");
ABSL_FLAG(bool, private_devices, false,
          "Every session may use the registers and addresses of the emulated "
          "devices, with no reservation.");
ABSL_FLAG(std::string, debugger_socket, "",
          "Where `polarisctl run --gdb` waits for workers. Needs "
          "--trust_kernels.");
ABSL_FLAG(int, emulated_devices, 1, "How many devices to emulate.");

namespace polaris::server {
namespace {

constexpr int kMostEmulatedDevices = 16;
constexpr int kMostEmulatedBanks = 64;
constexpr uint64_t kMostEmulatedMemory = 4096 * kGiB;
// What compiling a kernel of OpenCL C can take.
constexpr uint64_t kRoomForPocl = 256 * kMiB;
constexpr absl::Duration kLongestTimeLimit = absl::Hours(24 * 365);
// Its milliseconds fit in 32 bits.
constexpr absl::Duration kLongestStreamTimeout = absl::Hours(24 * 30);

absl::StatusOr<int> Count(const absl::Flag<int>& flag, int most) {
  const int count = absl::GetFlag(flag);
  if (count >= 1 && count <= most) return count;
  return Invalid("--", absl::GetFlagReflectionHandle(flag).Name(), ": ", count,
                 " is not between 1 and ", most);
}

absl::StatusOr<Span> ParseTimeLimit(absl::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration limit, ParseDuration(text));
  if (limit <= kLongestTimeLimit) return absl::ToChronoNanoseconds(limit);
  return Invalid(Quoted(text), " is more than a year");
}

// Buffers get half, since one that is being moved takes its memory twice.
uint64_t BuffersWithin(uint64_t host_memory) { return host_memory / 2; }

uint64_t MachineMemory() {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

absl::StatusOr<uint64_t> KernelMemory() {
  if (!absl::GetFlag(FLAGS_kernel_memory).empty()) {
    return ParseFlag(FLAGS_kernel_memory, ParseByteSize);
  }
  // Buffers may take a half, and the daemon itself needs the rest.
  const uint64_t quarter = std::min(MachineMemory(), CgroupMemoryLimit()) / 4;
  if (absl::GetFlag(FLAGS_host_memory).empty()) return quarter;
  // An operator who bounds the buffers does not mean kernels to take far more.
  ASSIGN_OR_RETURN(const uint64_t buffers,
                   ParseFlag(FLAGS_host_memory, ParseByteSize));
  return std::min(quarter, std::max(buffers, kRoomForPocl));
}

absl::StatusOr<emulated::Options> EmulatedOptions(int devices) {
  emulated::Options options;
  if (!absl::GetFlag(FLAGS_emulated_platform).empty()) {
    ASSIGN_OR_RETURN(const xclbin::Platform platform,
                     ParseFlag(FLAGS_emulated_platform, xclbin::FindPlatform));
    options.platform = platform.name;
  }
  emulated::KernelPolicy& policy = options.packed_kernels;
  ASSIGN_OR_RETURN(policy.memory, KernelMemory());
  policy.memory /= devices;
  ASSIGN_OR_RETURN(const absl::Duration stream_timeout,
                   ParseFlag(FLAGS_stream_timeout, ParseDurationOrZero));
  policy.stream_timeout = absl::ToChronoNanoseconds(
      std::min(stream_timeout, kLongestStreamTimeout));
  policy.allow_overreads = absl::GetFlag(FLAGS_allow_overreads);
  policy.trusted = absl::GetFlag(FLAGS_trust_kernels);
  policy.debugger_socket = absl::GetFlag(FLAGS_debugger_socket);
  if (!policy.trusted && !policy.debugger_socket.empty()) {
    return Invalid("--debugger_socket needs --trust_kernels");
  }
  return options;
}

// ServeEmulated() and ServeCards() fill in the options. They return the default
// of --host_memory, outside a control group.
absl::StatusOr<uint64_t> ServeEmulated(Inventory::Options& options) {
  ASSIGN_OR_RETURN(const int count,
                   Count(FLAGS_emulated_devices, kMostEmulatedDevices));
  ASSIGN_OR_RETURN(const int banks,
                   Count(FLAGS_emulated_banks, kMostEmulatedBanks));
  ASSIGN_OR_RETURN(const uint64_t memory,
                   ParseFlag(FLAGS_emulated_memory, ParseByteSize));
  const uint64_t bank_size = memory / banks / kPageSize * kPageSize;
  if (bank_size == 0 || memory > kMostEmulatedMemory) {
    return Invalid(
        "--emulated_memory: a device needs at least 4 KiB for each bank and "
        "at most ",
        FormatByteSize(kMostEmulatedMemory), " in all, not ",
        FormatByteSize(memory));
  }
  ASSIGN_OR_RETURN(const emulated::Options device, EmulatedOptions(count));
  xclbin::Metadata builtin =
      emulated::Describe(emulated::BuiltinKernels(), banks, bank_size);
  builtin.platform = device.platform;
  ASSIGN_OR_RETURN(
      options.card.preload,
      ApprovedXclbin::Create("builtin",
                             std::make_shared<xclbin::Image>(
                                 xclbin::Image{std::move(builtin), ""}),
                             emulated::BuiltinSizeRules()));
  options.card.xclbins = {options.card.preload};
  options.card.allow_faults = true;
  options.card.is_private = absl::GetFlag(FLAGS_private_devices);
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i) names[i] = absl::StrCat("emulated:", i);
  options.find = [names] { return names; };
  options.opener = [device](const std::string&) {
    return [device] {
      return emulated::CreateDevice(emulated::BuiltinKernels, device);
    };
  };
  return memory * count;
}

absl::StatusOr<uint64_t> ServeCards(const std::string& which,
                                    Inventory::Options& options) {
  options.opener = [](const std::string& bdf) {
    return xrt_backend::CardOpener(bdf);
  };
  options.find = xrt_backend::FindCards;
  if (which != "xrt") {
    std::vector<std::string> names;
    for (const absl::string_view item :
         absl::StrSplit(which, ',', absl::SkipWhitespace())) {
      const absl::StatusOr<std::string> bdf = xrt_backend::ParseBdf(item);
      if (!bdf.ok()) {
        return Invalid("--device: ", Quoted(item),
                       " is not `emulated`, `xrt` or a BDF such as "
                       "0000:3b:00.1");
      }
      if (!absl::c_linear_search(names, *bdf)) names.push_back(*bdf);
    }
    if (names.empty() || names.size() > Cards::kMost) {
      return Invalid("--device: list 1 to ", Cards::kMost, " cards");
    }
    options.find = [names] { return names; };
  }
  if (const absl::Status xrt = xrt_backend::CheckXrtLoads(); !xrt.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("serving a card needs XRT, but ", xrt.message(),
                     ". With no card, use --device=emulated"));
  }
  return BuffersWithin(MachineMemory());
}

}  // namespace

std::string Inventory::FolderFromFlags() {
  return absl::GetFlag(FLAGS_xclbin_dir);
}

absl::StatusOr<std::unique_ptr<Inventory>> Inventory::FromFlags() {
  const std::string device = Normalized(absl::GetFlag(FLAGS_device));
  if (device.empty()) {
    return Invalid("say what to serve: --device=xrt or --device=emulated");
  }
  Options options;
  options.xclbin_folder = FolderFromFlags();
  ASSIGN_OR_RETURN(options.card.scheduler.time_limit,
                   ParseFlag(FLAGS_launch_timeout, ParseTimeLimit));
  ASSIGN_OR_RETURN(uint64_t host_memory, device == "emulated"
                                             ? ServeEmulated(options)
                                             : ServeCards(device, options));
  if (absl::GetFlag(FLAGS_host_memory).empty()) {
    host_memory = std::min(host_memory, BuffersWithin(CgroupMemoryLimit()));
  } else {
    ASSIGN_OR_RETURN(host_memory, ParseFlag(FLAGS_host_memory, ParseByteSize));
  }
  options.host_memory = host_memory;
  return Create(std::move(options));
}

}  // namespace polaris::server
