#include "xclbin/packed.h"

#include <sys/utsname.h>

#include <optional>
#include <set>

#include "base/fields.h"
#include "base/status.h"
#include "xclbin/limits.h"
#include "xclbin/names.h"
#include "xclbin/records.h"
#include "xclbin/writer.h"

namespace polaris::xclbin {
namespace {

constexpr char kPackedSection[] = "polaris_pack";

enum TraitBit : uint32_t { kDebugBit = 1, kSanitizedBit = 2, kPipesBit = 4 };

absl::Status CheckWhole(const FieldReader& fields) {
  return fields.cut_short() ? Invalid("the packed code is cut short")
                            : absl::OkStatus();
}

absl::StatusOr<std::string> TakeName(FieldReader& fields,
                                     absl::string_view owner) {
  const absl::string_view name = fields.View();
  RETURN_IF_ERROR(CheckWhole(fields));
  return CheckedName(name, owner);
}

absl::StatusOr<Module> TakeModule(FieldReader& fields, uint32_t version,
                                  bool with_code) {
  Module module;
  const uint32_t language = fields.Number();
  RETURN_IF_ERROR(CheckWhole(fields));
  module.language = static_cast<Module::Language>(language);
  if (module.language != Module::Language::kNative &&
      module.language != Module::Language::kOpenCl) {
    return Invalid("the packed code has the unknown language ", language);
  }
  module.machine = Ascii(fields.View());
  const uint32_t count = fields.Number();
  RETURN_IF_ERROR(AtMost(kMaxKernels, count, "packed kernels"));
  module.kernels.resize(count);
  for (std::string& kernel : module.kernels) {
    ASSIGN_OR_RETURN(kernel, TakeName(fields, "a packed kernel"));
  }
  const absl::string_view code = fields.View();
  if (with_code) module.code = std::string(code);
  const uint32_t bits = version >= 2 ? fields.Number() : 0;
  module.traits = {.debug = (bits & kDebugBit) != 0,
                   .sanitized = (bits & kSanitizedBit) != 0,
                   .pipes = (bits & kPipesBit) != 0};
  return module;
}

absl::StatusOr<std::vector<Link>> TakeLinks(FieldReader& fields) {
  const uint32_t count = fields.Number();
  RETURN_IF_ERROR(AtMost(kMaxLinks, count, "streams between kernels"));
  std::vector<Link> links(count);
  for (Link& link : links) {
    for (Link::End* end : {&link.from, &link.to}) {
      ASSIGN_OR_RETURN(end->unit, TakeName(fields, "a stream's compute unit"));
      end->stream = fields.Number();
    }
    link.depth = fields.Number();
    RETURN_IF_ERROR(AtMost(kMaxLinkDepth, link.depth, "words in a stream"));
  }
  return links;
}

struct Packing {
  // 0 if the file is not packed.
  uint32_t version = 0;
  // Only if the version is known.
  PackedCode code;
};

absl::StatusOr<Packing> ReadSection(const Container& file, bool with_code) {
  std::optional<FieldReader> fields;
  for (const Section& section : file.sections) {
    if (section.kind == kUserSection && section.name == kPackedSection) {
      fields.emplace(section.bytes);
    }
  }
  Packing packing;
  if (!fields) return packing;
  packing.version = fields->Number();
  RETURN_IF_ERROR(CheckWhole(*fields));
  if (packing.version == 0) return Invalid("the packed code has no version");
  if (packing.version > kPackedVersion) return packing;
  const uint32_t count = fields->Number();
  RETURN_IF_ERROR(AtMost(kMaxKernels, count, "packed modules"));
  packing.code.modules.resize(count);
  for (Module& module : packing.code.modules) {
    ASSIGN_OR_RETURN(module, TakeModule(*fields, packing.version, with_code));
  }
  if (packing.version >= 2) {
    ASSIGN_OR_RETURN(packing.code.links, TakeLinks(*fields));
  }
  RETURN_IF_ERROR(CheckWhole(*fields));
  return packing;
}

absl::Status CheckModules(const std::vector<Module>& modules,
                          const std::vector<Kernel>& kernels) {
  std::multiset<absl::string_view> names;
  for (const Module& module : modules) {
    names.insert(module.kernels.begin(), module.kernels.end());
  }
  for (const Kernel& kernel : kernels) {
    if (const size_t count = names.count(kernel.name); count != 1) {
      return Invalid("the packed code has kernel ", kernel.name, " ", count,
                     " times, not once");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLinks(const std::vector<Link>& links,
                        const std::vector<Kernel>& kernels) {
  if (links.empty()) return absl::OkStatus();
  std::multiset<std::pair<absl::string_view, uint32_t>> unjoined;
  for (const Kernel& kernel : kernels) {
    for (const ComputeUnit& unit : kernel.units) {
      for (const Stream& stream : kernel.streams) {
        unjoined.emplace(unit.name, stream.id);
      }
    }
  }
  for (const Link& link : links) {
    for (const Link::End* end : {&link.from, &link.to}) {
      if (unjoined.erase({end->unit, end->stream}) == 1) continue;
      return Invalid("the packed code joins argument ", end->stream, " of ",
                     end->unit, ", which is no stream or is joined twice");
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string ThisMachine() {
  utsname names{};
  uname(&names);
  return names.machine;
}

std::string WritePacked(const Metadata& metadata, const PackedCode& code) {
  FieldWriter fields;
  fields.Number(kPackedVersion);
  fields.Number(code.modules.size());
  for (const Module& module : code.modules) {
    fields.Number(static_cast<uint32_t>(module.language));
    fields.Text(module.machine);
    fields.Texts(module.kernels);
    fields.Text(module.code);
    fields.Number(module.traits.debug * kDebugBit |
                  module.traits.sanitized * kSanitizedBit |
                  module.traits.pipes * kPipesBit);
  }
  fields.Number(code.links.size());
  for (const Link& link : code.links) {
    for (const Link::End* end : {&link.from, &link.to}) {
      fields.Text(end->unit);
      fields.Number(end->stream);
    }
    fields.Number(link.depth);
  }
  const std::string plain = Write(metadata);
  Container file = Unpack(plain).value();
  const std::string build = WriteBuildSection(metadata);
  file.sections.push_back({kBuildSection, build});
  file.sections.push_back({kUserSection, fields.bytes(), kPackedSection});
  return Pack(file);
}

absl::StatusOr<PackedCode> ReadPackedCode(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const Container file, Unpack(bytes));
  ASSIGN_OR_RETURN(Packing packing, ReadSection(file, /*with_code=*/true));
  return std::move(packing.code);
}

absl::Status ReadPacking(const Container& file, Metadata& metadata) {
  ASSIGN_OR_RETURN(const Packing packing,
                   ReadSection(file, /*with_code=*/false));
  metadata.packed_version = packing.version;
  if (packing.version == 0 || packing.version > kPackedVersion) {
    return absl::OkStatus();
  }
  for (Bank& bank : metadata.banks) bank.emulated = true;
  CodeTraits& all = metadata.packed_traits;
  all = {.debug = true, .sanitized = true};
  for (const Module& module : packing.code.modules) {
    all.pipes |= module.traits.pipes;
    if (module.language != Module::Language::kNative) continue;
    all.debug &= module.traits.debug;
    all.sanitized &= module.traits.sanitized;
  }
  RETURN_IF_ERROR(CheckModules(packing.code.modules, metadata.kernels));
  return CheckLinks(packing.code.links, metadata.kernels);
}

}  // namespace polaris::xclbin
