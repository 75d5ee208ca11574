#include "xclbin/kernel_xml.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <pugixml.hpp>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/status.h"
#include "xclbin/limits.h"
#include "xclbin/names.h"
#include "xclbin/scalar_kind.h"

namespace polaris::xclbin {
namespace {

using Kind = Parameter::Kind;

// Values of an argument's addressQualifier.
enum Qualifier : uint8_t { kScalar, kGlobal, kConstant, kLocal, kStream };

// In the order of enum Target.
constexpr const char* kTargets[] = {"bitstream", "hw_em", "csim"};

constexpr char kStringTable[] = "string_table";
constexpr char kFormatString[] = "format_string";
constexpr char kGroupSize[] = "compileWorkGroupSize";
constexpr const char* kAxes[] = {"x", "y", "z"};

absl::string_view Text(pugi::xml_node node, const char* attribute) {
  return node.attribute(attribute).value();
}

size_t Count(pugi::xml_node node, const char* child) {
  const auto children = node.children(child);
  return std::distance(children.begin(), children.end());
}

// Reads as XRT does: hex after 0x, octal after 0, and nothing as zero.
absl::StatusOr<uint64_t> Number(pugi::xml_node node, const char* attribute,
                                uint64_t limit) {
  absl::string_view digits = absl::StripAsciiWhitespace(Text(node, attribute));
  if (digits.empty()) return 0;
  int base = digits.front() == '0' ? 8 : 10;
  if (absl::ConsumePrefix(&digits, "0x") ||
      absl::ConsumePrefix(&digits, "0X")) {
    base = 16;
  }
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end() || value > limit) {
    return Invalid(attribute, " is ", Quoted(Ascii(Text(node, attribute))),
                   ", not a number from 0 to ", limit);
  }
  return value;
}

struct Argument {
  Parameter parameter;
  uint64_t qualifier = kScalar;
  bool hidden = false;
};

absl::StatusOr<Argument> ReadArgument(pugi::xml_node node) {
  Argument argument;
  Parameter& parameter = argument.parameter;
  parameter.type = Ascii(Text(node, "type"));
  argument.hidden = Text(node, "id").empty();
  ASSIGN_OR_RETURN(parameter.id, Number(node, "id", kMaxArguments - 1));
  ASSIGN_OR_RETURN(argument.qualifier,
                   Number(node, "addressQualifier", kStream));
  if (argument.qualifier == kStream) return argument;

  ASSIGN_OR_RETURN(const uint64_t size,
                   Number(node, "size", kMaxRegisterBytes));
  ASSIGN_OR_RETURN(parameter.offset,
                   Number(node, "offset", kMaxRegisterBytes - size));
  if (argument.qualifier == kGlobal || argument.qualifier == kConstant) {
    parameter.kind = Kind::kBuffer;
    return argument;
  }
  // A char has a 4-byte register, and only hostSize tells its own size.
  ASSIGN_OR_RETURN(const uint64_t host_size,
                   Number(node, "hostSize", UINT32_MAX));
  parameter.size = host_size > 0 ? std::min(host_size, size) : size;
  parameter.local = argument.qualifier == kLocal;
  if (argument.qualifier == kScalar) {
    parameter.kind = ScalarKind(parameter.type, parameter.size);
  }
  return argument;
}

// A vector or struct may be listed in parts, which share an id.
absl::Status Merge(const Argument& part, Argument& whole) {
  Parameter& parameter = whole.parameter;
  if (part.qualifier != kScalar || whole.qualifier != kScalar ||
      part.parameter.offset == parameter.offset) {
    return Invalid("arguments ", parameter.name, " and ", part.parameter.name,
                   " both have id ", parameter.id);
  }
  parameter.kind = Kind::kRaw;
  parameter.size += part.parameter.size;
  parameter.offset = std::min(parameter.offset, part.parameter.offset);
  return AtMost(kMaxRegisterBytes, parameter.offset + parameter.size,
                "bytes of registers");
}

absl::Status ReadArguments(pugi::xml_node node, Kernel& kernel) {
  RETURN_IF_ERROR(AtMost(kMaxArguments, Count(node, "arg"), "arguments"));
  std::map<uint32_t, Argument> by_id;
  for (const pugi::xml_node child : node.children("arg")) {
    ASSIGN_OR_RETURN(std::string name,
                     CheckedName(Text(child, "name"), "an argument"));
    absl::StatusOr<Argument> argument = ReadArgument(child);
    if (!argument.ok()) {
      return Prefixed(argument.status(), "argument ", name, ": ");
    }
    argument->parameter.name = std::move(name);
    if (argument->hidden) {
      kernel.hidden.push_back(argument->parameter);
    } else if (const auto [entry, added] =
                   by_id.emplace(argument->parameter.id, *argument);
               !added) {
      RETURN_IF_ERROR(Merge(*argument, entry->second));
    }
  }
  for (const auto& [id, argument] : by_id) {
    const size_t expected = kernel.parameters.size() + kernel.streams.size();
    if (id != expected) return Invalid("no argument has id ", expected);
    const Parameter& parameter = argument.parameter;
    if (argument.qualifier == kStream) {
      kernel.streams.push_back({parameter.name, parameter.type, id});
    } else {
      kernel.parameters.push_back(parameter);
    }
  }
  return absl::OkStatus();
}

absl::Status ReadKernel(pugi::xml_node node, Kernel& kernel) {
  const absl::string_view protocol = Text(node, "hwControlProtocol");
  kernel.free_running =
      protocol == "ap_ctrl_none" || protocol == "user_managed";
  kernel.prints = !node.child(kStringTable).child(kFormatString).empty();
  RETURN_IF_ERROR(ReadArguments(node, kernel));
  for (size_t i = 0; i < std::size(kAxes); ++i) {
    ASSIGN_OR_RETURN(kernel.group_size[i],
                     Number(node.child(kGroupSize), kAxes[i], UINT32_MAX));
  }
  RETURN_IF_ERROR(AtMost(kMaxUnits, Count(node, "instance"), "compute units"));
  for (const pugi::xml_node instance : node.children("instance")) {
    ComputeUnit& unit = kernel.units.emplace_back();
    ASSIGN_OR_RETURN(unit.name,
                     CheckedName(Text(instance, "name"), "a compute unit"));
    const pugi::xml_node registers = instance.child("addrRemap");
    unit.address = ComputeUnit::kNoAddress;
    if (!Text(registers, "base").empty()) {
      ASSIGN_OR_RETURN(unit.address, Number(registers, "base", UINT64_MAX));
    }
  }
  return absl::OkStatus();
}

// Joins the parts as the file's header does, to give a name such as
// xilinx_u55c_gen3x16_xdma_3_202210_1.
std::string PlatformName(pugi::xml_node platform) {
  if (Text(platform, "boardid").empty()) return "";
  const pugi::xml_node version = platform.child("version");
  std::string name;
  for (const absl::string_view part :
       {Text(platform, "vendor"), Text(platform, "boardid"),
        Text(platform, "name"), Text(version, "major"),
        Text(version, "minor")}) {
    if (!part.empty()) absl::StrAppend(&name, name.empty() ? "" : "_", part);
  }
  return Ascii(name);
}

std::string Hex(uint64_t value) { return absl::StrCat("0x", absl::Hex(value)); }

using Attributes = std::initializer_list<std::pair<const char*, std::string>>;

pugi::xml_node Add(pugi::xml_node parent, const char* name,
                   Attributes attributes = {}) {
  pugi::xml_node node = parent.append_child(name);
  for (const auto& [key, value] : attributes) {
    node.append_attribute(key).set_value(value.c_str());
  }
  return node;
}

// Only its type can tell a reader what kind of number a parameter is.
std::string TypeOf(const Parameter& parameter) {
  if (!parameter.type.empty()) return parameter.type;
  switch (parameter.kind) {
    case Kind::kInt:
      return absl::StrCat("int", 8 * parameter.size, "_t");
    case Kind::kUint:
      return absl::StrCat("uint", 8 * parameter.size, "_t");
    case Kind::kFloat:
      return parameter.size == 8 ? "double" : "float";
    default:
      return "";
  }
}

void AddParameter(pugi::xml_node kernel, const Parameter& parameter,
                  const std::string& id) {
  const bool buffer = parameter.kind == Kind::kBuffer;
  const Qualifier of_value = parameter.local ? kLocal : kScalar;
  Add(kernel, "arg",
      {{"name", parameter.name},
       {"addressQualifier", std::to_string(buffer ? kGlobal : of_value)},
       {"id", id},
       {"port", buffer ? kMemoryPort : kControlPort},
       {"size", Hex(RegisterSize(parameter))},
       {"offset", Hex(parameter.offset)},
       {"hostOffset", "0x0"},
       {"hostSize", Hex(buffer ? 8 : parameter.size)},
       {"type", TypeOf(parameter)}});
}

void AddStream(pugi::xml_node kernel, const Stream& stream) {
  Add(kernel, "arg",
      {{"name", stream.name},
       {"addressQualifier", std::to_string(kStream)},
       {"id", std::to_string(stream.id)},
       {"port", absl::AsciiStrToUpper(stream.name)},
       {"size", "0x0"},
       {"offset", "0x0"},
       {"hostOffset", "0x0"},
       {"hostSize", "0x8"},
       {"type", stream.type}});
}

void AddPort(pugi::xml_node kernel, const char* name, const char* mode,
             uint64_t range) {
  Add(kernel, "port",
      {{"name", name},
       {"mode", mode},
       {"range", Hex(range)},
       {"dataWidth", "32"},
       {"portType", "addressable"},
       {"base", "0x0"}});
}

void AddKernel(pugi::xml_node core, const Kernel& kernel) {
  const pugi::xml_node node =
      Add(core, "kernel",
          {{"name", kernel.name},
           {"language", kernel.IsOpenCl() ? "clc" : "c"},
           // PYNQ takes the kernel's name from the third field.
           {"vlnv", absl::StrCat("xilinx.com:hls:", kernel.name, ":1.0")},
           {"workGroupSize", "1"},
           {"interrupt", "true"},
           {"hwControlProtocol",
            kernel.free_running ? "ap_ctrl_none" : "ap_ctrl_hs"}});
  AddPort(node, kMemoryPort, "master", UINT32_MAX);
  AddPort(node, kControlPort, "slave", kMaxRegisterBytes);
  for (const Parameter& hidden : kernel.hidden) AddParameter(node, hidden, "");
  // In the order of the signature, which XRT's OpenCL relies on.
  auto stream = kernel.streams.begin();
  for (const Parameter& parameter : kernel.parameters) {
    while (stream != kernel.streams.end() && stream->id < parameter.id) {
      AddStream(node, *stream++);
    }
    AddParameter(node, parameter, std::to_string(parameter.id));
  }
  while (stream != kernel.streams.end()) AddStream(node, *stream++);
  if (kernel.group_size[0] > 0) {
    pugi::xml_node size = Add(node, kGroupSize);
    for (size_t i = 0; i < std::size(kAxes); ++i) {
      size.append_attribute(kAxes[i]).set_value(kernel.group_size[i]);
    }
  }
  if (kernel.prints) {
    Add(Add(node, kStringTable), kFormatString, {{"id", "1"}, {"value", ""}});
  }
  for (const ComputeUnit& unit : kernel.units) {
    const bool mapped = unit.address != ComputeUnit::kNoAddress;
    Add(Add(node, "instance", {{"name", unit.name}}), "addrRemap",
        {{"base", mapped ? Hex(unit.address) : ""},
         {"port", mapped ? kControlPort : ""}});
  }
}

}  // namespace

uint32_t RegisterSize(const Parameter& parameter) {
  return parameter.kind == Kind::kBuffer ? 8 : RoundUp(parameter.size, 4);
}

absl::StatusOr<KernelXml> ReadKernelXml(absl::string_view section) {
  KernelXml xml;
  if (section.empty()) return xml;
  RETURN_IF_ERROR(AtMost(kMaxXmlSize, section.size(), "bytes of kernel XML"));
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(
      section.data(), section.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    return Invalid("the kernel XML is damaged at byte ", parsed.offset, ": ",
                   parsed.description());
  }
  const pugi::xml_node platform = document.child("project").child("platform");
  xml.platform = PlatformName(platform);
  const pugi::xml_node core = platform.child("device").child("core");
  if (!core) {
    return Invalid("the kernel XML has no project/platform/device/core");
  }
  for (size_t i = 0; i < std::size(kTargets); ++i) {
    if (Text(core, "target") == kTargets[i])
      xml.target = static_cast<Target>(i);
  }
  RETURN_IF_ERROR(AtMost(kMaxKernels, Count(core, "kernel"), "kernels"));
  for (const pugi::xml_node node : core.children("kernel")) {
    Kernel& kernel = xml.kernels.emplace_back();
    ASSIGN_OR_RETURN(kernel.name, CheckedName(Text(node, "name"), "a kernel"));
    if (const absl::Status read = ReadKernel(node, kernel); !read.ok()) {
      return Prefixed(read, "kernel ", kernel.name, ": ");
    }
  }
  return xml;
}

std::string WriteKernelXml(const KernelXml& xml) {
  pugi::xml_document document;
  const pugi::xml_node project = Add(document, "project", {{"name", "xclbin"}});
  const pugi::xml_node core =
      Add(Add(Add(project, "platform"), "device", {{"name", "fpga0"}}), "core",
          {{"name", "OCL_REGION_0"},
           {"target", kTargets[static_cast<int>(xml.target)]},
           {"type", "clc_region"}});
  for (const Kernel& kernel : xml.kernels) AddKernel(core, kernel);
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace polaris::xclbin
