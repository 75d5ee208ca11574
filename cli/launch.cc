// polarisctl launch
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/device_list.h"
#include "cli/files.h"
#include "polaris/client.h"
#include "xclbin/reader.h"

namespace polaris::cli {
namespace {

constexpr Option kLaunchOptions[] = {
    {"device", "ID", "As `devices` lists it (the best with the kernel)."},
    {"xclbin", "NAME|FILE", "One of the daemon's, or a file to send it."},
    {"compute_units", "A,B", "Those that may run it (any)."},
    {"timing", "", "Say where it ran, and for how long."}};

// One argument of the command line: a value, or a file.
struct Operand {
  std::optional<Argument> value;
  std::string path;
  uint64_t size = 0;
  bool sent = false;
  bool received = false;
  Buffer buffer;
};

absl::StatusOr<Argument> ParseNumber(const std::string& word) {
  const bool hex = absl::StartsWithIgnoreCase(word, "0x");
  if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return number;
  if (uint64_t number = 0; hex ? absl::SimpleHexAtoi(word, &number)
                               : absl::SimpleAtoi(word, &number)) {
    return number;
  }
  // An integer that is too large must not be rounded as a float.
  const bool integer = word.find_first_not_of("+-0123456789") == word.npos;
  if (double number = 0; !hex && !integer && absl::SimpleAtod(word, &number)) {
    return number;
  }
  return Invalid(
      "expected a 64-bit number, null, in:FILE, out:FILE:SIZE, inout:FILE or "
      "hex:BYTES");
}

absl::StatusOr<Argument> ParseHex(const std::string& digits) {
  if (digits.size() % 2 != 0 ||
      !std::all_of(digits.begin(), digits.end(), absl::ascii_isxdigit)) {
    return Invalid("expected pairs of hexadecimal digits");
  }
  const std::string bytes = absl::HexStringToBytes(digits);
  return Argument::Bytes(bytes.data(), bytes.size());
}

absl::StatusOr<Operand> ParseOperand(const std::string& word) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(word, absl::MaxSplits(':', 1));
  const std::string kind = absl::AsciiStrToLower(parts.first);
  Operand operand;
  operand.path = parts.second;
  operand.sent = kind == "in" || kind == "inout";
  operand.received = kind == "out" || kind == "inout";
  if (operand.sent) {
    ASSIGN_OR_RETURN(operand.size, InputSize(operand.path));
  } else if (operand.received) {
    const size_t colon = operand.path.rfind(':');
    if (colon == std::string::npos || colon == 0) {
      return Invalid("expected out:FILE:SIZE, as in out:c.bin:16KiB");
    }
    ASSIGN_OR_RETURN(operand.size,
                     ParseByteSize(operand.path.substr(colon + 1)));
    operand.path.resize(colon);
  } else if (kind == "hex") {
    ASSIGN_OR_RETURN(operand.value, ParseHex(parts.second));
  } else if (absl::EqualsIgnoreCase(word, "null")) {
    operand.value = nullptr;
  } else {
    ASSIGN_OR_RETURN(operand.value, ParseNumber(word));
  }
  if (operand.received) RETURN_IF_ERROR(CheckOutput(operand.path));
  return operand;
}

// Mistakes that are plain before any data moves. The daemon checks the rest.
absl::Status CheckEarly(const XclbinInfo& xclbin, const std::string& name,
                        const std::vector<Operand>& operands) {
  const KernelInfo* kernel = nullptr;
  for (const KernelInfo& each : xclbin.kernels) {
    if (each.name != name) continue;
    // Which of several is meant is for the daemon to say.
    if (kernel != nullptr) return absl::OkStatus();
    kernel = &each;
  }
  if (kernel == nullptr) return absl::OkStatus();
  if (kernel->parameters.size() != operands.size()) {
    return Invalid(name, " takes ", kernel->parameters.size(),
                   " arguments, not ", operands.size(),
                   "; `polarisctl devices` lists them");
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const ParameterInfo& parameter = kernel->parameters[i];
    if (parameter.read_only && !operands[i].sent && operands[i].received) {
      return Invalid(name, " only reads argument ", i, " (", parameter.name,
                     "), so out: would give a file of zeros");
    }
  }
  return absl::OkStatus();
}

// The name of an xclbin in the catalogue has neither a folder nor an extension.
bool NamesFile(const std::string& xclbin) {
  return absl::StrContains(xclbin, '/') ||
         absl::EndsWithIgnoreCase(xclbin, ".xclbin");
}

// The one that --device names, or else the first that suits.
absl::StatusOr<Device> ChooseDevice(
    const CommandLine& line, absl::FunctionRef<bool(const DeviceInfo&)> suits) {
  if (line.Has("device")) {
    ASSIGN_OR_RETURN(const int id, line.GetNumber("device"));
    ASSIGN_OR_RETURN(const DeviceList list, DeviceList::Take());
    return list.Open(id);
  }
  const Client client;
  // Listing first would fix the IDs, and keep a burst of launches together.
  Device first = client.OpenDevice();
  if (suits(first.info())) return first;
  for (const DeviceInfo& device : client.ListDevices()) {
    if (device.problem.empty() && suits(device)) {
      return client.OpenDevice(device.id);
    }
  }
  return first;
}

// Where a launch is to run.
struct Stage {
  Device device;
  // With no name, the daemon chooses among those that have the kernel.
  XclbinInfo xclbin;
};

absl::StatusOr<Stage> StageKernel(const CommandLine& line,
                                  const std::string& kernel,
                                  const std::string& name) {
  const auto xclbin_of = [&](const DeviceInfo& device) {
    XclbinInfo found{name, device.kernels};
    std::erase_if(found.kernels, [&](const KernelInfo& each) {
      return each.name != kernel || (!name.empty() && each.xclbin != name);
    });
    return found;
  };
  ASSIGN_OR_RETURN(const Device device,
                   ChooseDevice(line, [&](const DeviceInfo& each) {
                     return !xclbin_of(each).kernels.empty();
                   }));
  return Stage{device, xclbin_of(device.info())};
}

absl::StatusOr<Stage> StageFile(const CommandLine& line,
                                const std::string& path) {
  const absl::StatusOr<xclbin::Image> image = xclbin::ReadFile(path);
  if (!image.ok()) return Prefixed(image.status(), Quoted(path), ": ");
  ASSIGN_OR_RETURN(const Device device,
                   ChooseDevice(line, [&](const DeviceInfo& each) {
                     return image->metadata.packed_version > 0
                                ? each.name.starts_with("emulated")
                                : each.platform == image->metadata.platform;
                   }));
  return Stage{device,
               device.AddXclbin(image->bytes.data(), image->bytes.size())};
}

// On stderr, since an output file may be stdout.
void ReportTiming(const DeviceInfo& device, const LaunchInfo& launch) {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  absl::FPrintF(
      stderr, "Ran on %s of %s at %s: %.3f ms queued, %.3f ms on the device\n",
      Printable(launch.compute_unit), Printable(device.name),
      Printable(device.server), Milliseconds(launch.queue_time).count(),
      Milliseconds(launch.device_time).count());
}

absl::StatusOr<int> Launch(const CommandLine& line) {
  if (line.operands.empty()) {
    return Invalid("name a kernel; see `polarisctl launch --help`");
  }
  KernelOptions options{line.Get("xclbin"), {}};
  for (const absl::string_view unit :
       absl::StrSplit(line.Get("compute_units"), ',', absl::SkipWhitespace())) {
    options.compute_units.emplace_back(absl::StripAsciiWhitespace(unit));
  }
  const std::string& kernel = line.operands[0];
  std::vector<Operand> operands;
  for (const std::string& word : std::span(line.operands).subspan(1)) {
    absl::StatusOr<Operand> operand = ParseOperand(word);
    if (!operand.ok()) return Prefixed(operand.status(), Quoted(word), ": ");
    operands.push_back(*std::move(operand));
  }

  ASSIGN_OR_RETURN(const Stage stage,
                   NamesFile(options.xclbin)
                       ? StageFile(line, options.xclbin)
                       : StageKernel(line, kernel, options.xclbin));
  const Device& device = stage.device;
  options.xclbin = stage.xclbin.name;
  RETURN_IF_ERROR(CheckEarly(stage.xclbin, kernel, operands));
  std::vector<Argument> arguments;
  for (Operand& operand : operands) {
    if (!operand.value) {
      operand.buffer = device.MallocFor(
          operand.size, kernel, static_cast<int>(arguments.size()), options);
    }
    arguments.push_back(operand.value.value_or(operand.buffer));
  }
  Queue queue = device.CreateQueue();
  for (const Operand& each : operands) {
    if (each.sent) RETURN_IF_ERROR(SendFile(queue, each.path, each.buffer));
  }
  const LaunchInfo launch = queue.RunAsync(kernel, arguments, options).launch();
  for (const Operand& each : operands) {
    if (!each.received) continue;
    RETURN_IF_ERROR(ReceiveFile(queue, each.buffer, each.path));
  }
  if (line.Has("timing")) ReportTiming(device.info(), launch);
  return 0;
}

}  // namespace

const Command kLaunch = {"launch",
                         "Run a kernel on your own files.",
                         R"([OPTIONS] KERNEL ARGUMENT...

Runs a kernel on $POLARIS_SERVER. Each argument is one of:

  in:FILE          a buffer that holds the file
  out:FILE:SIZE    a buffer of zeros, saved to the file afterwards
  inout:FILE       a buffer that holds the file, and then replaces it
  4096, 0x10, 0.5  a number, converted to the type that the kernel declares
  null             the null pointer
  hex:0a0b0c0d     raw bytes, for a struct

For example:

  polarisctl launch krnl_arrayAdd in:a.bin in:b.bin out:c.bin:16KiB 4096
)",
                         kLaunchOptions,
                         Operands::kSome,
                         Launch};

}  // namespace polaris::cli
