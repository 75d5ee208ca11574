// polarisctl launch
#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "polaris/client.h"

namespace polaris::cli {
namespace {

constexpr Option kLaunchOptions[] = {
    {"device", "ID", "The device to run on (0)."},
    {"xclbin", "NAME", "The xclbin, if several hold the kernel."},
    {"compute_units", "A,B", "Those that may run it (any)."}};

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
absl::Status CheckEarly(const DeviceInfo& device, const std::string& name,
                        const std::string& xclbin,
                        const std::vector<Operand>& operands) {
  const KernelInfo* kernel = nullptr;
  for (const KernelInfo& each : device.kernels) {
    if (each.name != name || (!xclbin.empty() && each.xclbin != xclbin))
      continue;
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

absl::StatusOr<int> Launch(const CommandLine& line) {
  if (line.operands.empty()) {
    return Invalid("name a kernel; see `polarisctl launch --help`");
  }
  ASSIGN_OR_RETURN(const int id, line.GetNumber("device"));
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

  const Device device = Client().OpenDevice(id);
  RETURN_IF_ERROR(CheckEarly(device.info(), kernel, options.xclbin, operands));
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
  queue.Run(kernel, arguments, options);
  for (const Operand& each : operands) {
    if (!each.received) continue;
    RETURN_IF_ERROR(ReceiveFile(queue, each.buffer, each.path));
  }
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
                         /*wraps_program=*/false,
                         Launch};

}  // namespace polaris::cli
