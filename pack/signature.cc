#include "pack/signature.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "pack/pragmas.h"
#include "xclbin/limits.h"
#include "xclbin/scalar_kind.h"

namespace polaris::pack {
namespace {

using ParameterShape = Function::Parameter::Shape;

// What the pragmas say of one argument.
struct Port {
  bool axis = false;
  bool m_axi = false;
  std::string bundle = "gmem";
};

Port PortOf(const std::string& name, const std::vector<Interface>& interfaces) {
  Port port;
  for (const Interface& interface : interfaces) {
    if (interface.port != name) continue;
    port.axis |= interface.mode == "axis";
    if (interface.mode != "m_axi") continue;
    port.m_axi = true;
    if (!interface.bundle.empty()) port.bundle = interface.bundle;
  }
  return port;
}

// A failure's message follows the argument's name.
absl::Status AddArgument(const Function::Parameter& given,
                         const std::string& name, const Port& port,
                         Kernel& kernel) {
  xclbin::Kernel& signature = kernel.signature;
  const uint32_t id = signature.parameters.size() + signature.streams.size();
  if (given.shape == ParameterShape::kStream) {
    signature.streams.push_back({name, given.type, id});
    kernel.word_sizes.push_back(given.size);
    return absl::OkStatus();
  }
  if (given.shape == ParameterShape::kOtherChannel || port.axis) {
    return Invalid("has the type ", given.type,
                   ", but only a reference to one hls::stream can join kernels "
                   "on the emulated device");
  }
  if (given.shape == ParameterShape::kIndirect) {
    return Invalid(
        "has the type ", given.type,
        ", which a host cannot pass; use a value or a plain pointer");
  }
  if (signature.free_running) {
    return Invalid(
        "is not a stream, but the kernel is free-running (ap_ctrl_none), so "
        "no launch can pass it");
  }
  xclbin::Parameter parameter{.name = name, .type = given.type, .id = id};
  std::vector<std::string>& ports = kernel.ports.emplace_back();
  if (given.shape == ParameterShape::kMemory ||
      (given.shape == ParameterShape::kReference && port.m_axi)) {
    parameter.kind = xclbin::Parameter::Kind::kBuffer;
    ports.push_back("m_axi_" + port.bundle);
  } else if (given.size == 0 || given.size > xclbin::kMaxRegisterBytes) {
    return Invalid("is a value of ", given.size,
                   " bytes, which no register holds; pass a pointer");
  } else {
    parameter.size = given.size;
    parameter.kind = xclbin::ScalarKind(given.type, parameter.size);
  }
  signature.parameters.push_back(std::move(parameter));
  return absl::OkStatus();
}

// If no pragma names a bundle, a setting of HLS may give each buffer a port of
// its own, and a link file then uses those names.
void AllowPortForEachBuffer(Kernel& kernel) {
  for (const std::vector<std::string>& names : kernel.ports) {
    if (!names.empty() && names.back() != "m_axi_gmem") return;
  }
  int buffers = 0;
  for (std::vector<std::string>& names : kernel.ports) {
    if (names.empty()) continue;
    names.insert(names.begin(), absl::StrCat("m_axi_gmem", buffers++));
  }
}

}  // namespace

absl::StatusOr<Kernel> DescribeFunction(const Function& function,
                                        const std::string& preprocessed,
                                        std::vector<std::string>& notes) {
  if (function.returns_value || function.variadic) {
    return Invalid("a kernel returns void and has a fixed list of arguments");
  }
  const std::vector<Interface> interfaces =
      ReadInterfaces(preprocessed, function);
  Kernel kernel;
  kernel.signature.name = function.name;
  kernel.source = absl::StrCat(function.file, ":", function.line);
  for (const Interface& interface : interfaces) {
    kernel.signature.free_running |= interface.mode == "ap_ctrl_none";
  }
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const Function::Parameter& given = function.parameters[i];
    const std::string name =
        given.name.empty() ? absl::StrCat("arg", i) : given.name;
    const std::string argument = absl::StrCat("argument ", i, " (", name, ") ");
    const Port port = PortOf(name, interfaces);
    if (const absl::Status added = AddArgument(given, name, port, kernel);
        !added.ok()) {
      return Prefixed(added, argument);
    }
    if (given.shape == ParameterShape::kReference && !port.m_axi &&
        !absl::StartsWith(given.type, "const ")) {
      notes.push_back(absl::StrCat(
          function.name, ": ", argument,
          "is a reference, so it is passed by value and the host cannot read "
          "it back; `#pragma HLS interface m_axi port=",
          name, "` makes it a buffer"));
    }
  }
  AllowPortForEachBuffer(kernel);
  return kernel;
}

}  // namespace polaris::pack
