#include "xclbin/packed.h"

#include <sys/utsname.h>

#include <cstring>
#include <optional>
#include <set>

#include "base/status.h"
#include "xclbin/limits.h"
#include "xclbin/names.h"
#include "xclbin/records.h"
#include "xclbin/writer.h"

namespace polaris::xclbin {
namespace {

constexpr char kPackedSection[] = "polaris_pack";

void PutNumber(std::string& bytes, uint32_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void PutText(std::string& bytes, absl::string_view text) {
  PutNumber(bytes, text.size());
  absl::StrAppend(&bytes, text);
}

absl::StatusOr<absl::string_view> TakeBytes(absl::string_view& rest,
                                            size_t size) {
  if (size > rest.size()) return Invalid("the packed code is cut short");
  const absl::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

absl::StatusOr<uint32_t> TakeNumber(absl::string_view& rest) {
  uint32_t number = 0;
  ASSIGN_OR_RETURN(const auto bytes, TakeBytes(rest, sizeof number));
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

absl::StatusOr<absl::string_view> TakeText(absl::string_view& rest) {
  ASSIGN_OR_RETURN(const uint32_t size, TakeNumber(rest));
  return TakeBytes(rest, size);
}

absl::StatusOr<Module> TakeModule(absl::string_view& rest, bool with_code) {
  Module module;
  ASSIGN_OR_RETURN(const uint32_t language, TakeNumber(rest));
  module.language = static_cast<Module::Language>(language);
  if (module.language != Module::Language::kNative &&
      module.language != Module::Language::kOpenCl) {
    return Invalid("the packed code has the unknown language ", language);
  }
  ASSIGN_OR_RETURN(const absl::string_view machine, TakeText(rest));
  module.machine = Ascii(machine);
  ASSIGN_OR_RETURN(const uint32_t count, TakeNumber(rest));
  RETURN_IF_ERROR(AtMost(kMaxKernels, count, "packed kernels"));
  module.kernels.resize(count);
  for (std::string& kernel : module.kernels) {
    ASSIGN_OR_RETURN(const absl::string_view name, TakeText(rest));
    ASSIGN_OR_RETURN(kernel, CheckedName(name, "a packed kernel"));
  }
  ASSIGN_OR_RETURN(const absl::string_view code, TakeText(rest));
  if (with_code) module.code = std::string(code);
  return module;
}

struct Packing {
  uint32_t version = 0;
  // Only if the version is known.
  std::vector<Module> modules;
};

absl::StatusOr<Packing> ReadPacking(const Container& file, bool with_code) {
  std::optional<absl::string_view> rest;
  for (const Section& section : file.sections) {
    if (section.kind == kUserSection && section.name == kPackedSection) {
      rest = section.bytes;
    }
  }
  Packing packing;
  if (!rest) return packing;
  ASSIGN_OR_RETURN(packing.version, TakeNumber(*rest));
  if (packing.version == 0) return Invalid("the packed code has no version");
  if (packing.version > kPackedVersion) return packing;
  ASSIGN_OR_RETURN(const uint32_t count, TakeNumber(*rest));
  RETURN_IF_ERROR(AtMost(kMaxKernels, count, "packed modules"));
  packing.modules.resize(count);
  for (Module& module : packing.modules) {
    ASSIGN_OR_RETURN(module, TakeModule(*rest, with_code));
  }
  return packing;
}

}  // namespace

std::string ThisMachine() {
  utsname names{};
  uname(&names);
  return names.machine;
}

std::string WritePacked(const Metadata& metadata,
                        const std::vector<Module>& modules) {
  std::string section;
  PutNumber(section, kPackedVersion);
  PutNumber(section, modules.size());
  for (const Module& module : modules) {
    PutNumber(section, static_cast<uint32_t>(module.language));
    PutText(section, module.machine);
    PutNumber(section, module.kernels.size());
    for (const std::string& kernel : module.kernels) PutText(section, kernel);
    PutText(section, module.code);
  }
  const std::string plain = Write(metadata);
  Container file = Unpack(plain).value();
  const std::string build = WriteBuildSection(metadata);
  file.sections.push_back({kBuildSection, build});
  file.sections.push_back({kUserSection, section, kPackedSection});
  return Pack(file);
}

absl::StatusOr<std::vector<Module>> ReadModules(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const Container file, Unpack(bytes));
  ASSIGN_OR_RETURN(Packing packing, ReadPacking(file, /*with_code=*/true));
  return std::move(packing.modules);
}

absl::StatusOr<uint32_t> CheckPacking(const Container& file,
                                      const std::vector<Kernel>& kernels) {
  ASSIGN_OR_RETURN(const Packing packing,
                   ReadPacking(file, /*with_code=*/false));
  if (packing.version == 0 || packing.version > kPackedVersion) {
    return packing.version;
  }
  std::multiset<absl::string_view> names;
  for (const Module& module : packing.modules) {
    names.insert(module.kernels.begin(), module.kernels.end());
  }
  for (const Kernel& kernel : kernels) {
    if (const size_t count = names.count(kernel.name); count != 1) {
      return Invalid("the packed code has kernel ", kernel.name, " ", count,
                     " times, not once");
    }
  }
  return packing.version;
}

}  // namespace polaris::xclbin
