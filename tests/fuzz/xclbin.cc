// The xclbin reader keeps the promises of reader.h, whatever the file.

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sample_xclbin.h"
#include "xclbin/container.h"
#include "xclbin/format.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris::fuzz {
namespace {

using xclbin::Parameter;

const xclbin::Container& SampleFile() {
  static const std::string bytes = xclbin::Write(xclbin::Sample());
  static const xclbin::Container file = xclbin::Unpack(bytes).value();
  return file;
}

// In a whole file, adding or removing a byte spoils every later section. So an
// input may also be a section kind and content, to put into the sample.
std::string FileFor(absl::string_view input) {
  if (input.empty() || input[0] == 'x') return "";
  xclbin::Container file = SampleFile();
  const uint32_t kind = static_cast<uint8_t>(input[0]);
  std::erase_if(file.sections,
                [kind](const auto& section) { return section.kind == kind; });
  file.sections.push_back({kind, input.substr(1)});
  return xclbin::Pack(file);
}

bool IsText(absl::string_view text) {
  return std::all_of(text.begin(), text.end(), absl::ascii_isprint);
}

void CheckKernel(const xclbin::Kernel& kernel, size_t banks) {
  FUZZ_CHECK(IsText(kernel.name));
  std::set<uint32_t> ids;
  for (const Parameter& each : kernel.parameters) {
    FUZZ_CHECK(IsText(each.name + each.type) && ids.insert(each.id).second);
    if (each.kind == Parameter::Kind::kBuffer) {
      FUZZ_CHECK(each.size == 0);
    } else if (each.kind != Parameter::Kind::kRaw) {
      FUZZ_CHECK(each.size > 0 && 8 % each.size == 0);
    }
  }
  for (const xclbin::Stream& each : kernel.streams) {
    FUZZ_CHECK(IsText(each.name + each.type) && ids.insert(each.id).second);
  }
  FUZZ_CHECK(ids.empty() || *ids.rbegin() == ids.size() - 1);
  for (const Parameter& each : kernel.hidden) {
    FUZZ_CHECK(IsText(each.name + each.type));
  }
  std::set<std::string> names;
  for (const xclbin::ComputeUnit& unit : kernel.units) {
    FUZZ_CHECK(IsText(unit.name) && names.insert(unit.name).second);
    FUZZ_CHECK(unit.banks.size() == kernel.parameters.size());
    for (size_t i = 0; i < unit.banks.size(); ++i) {
      for (const uint32_t bank : unit.banks[i]) {
        FUZZ_CHECK(bank < banks &&
                   kernel.parameters[i].kind == Parameter::Kind::kBuffer);
      }
    }
  }
}

bool Check(const absl::StatusOr<xclbin::Metadata>& read) {
  if (!read.ok()) {
    FUZZ_CHECK(absl::IsInvalidArgument(read.status()));
    FUZZ_CHECK(IsText(read.status().message()));
    return false;
  }
  FUZZ_CHECK(IsText(read->platform + read->interface_uuid));
  FUZZ_CHECK(read->interface_uuid.empty() || read->interface_uuid.size() == 32);
  for (const xclbin::Bank& bank : read->banks) {
    FUZZ_CHECK(IsText(bank.tag) && bank.size <= UINT64_MAX - bank.address);
    for (const uint32_t member : bank.members) {
      FUZZ_CHECK(read->banks.at(member).members.empty());
    }
  }
  std::set<std::string> names;
  for (const xclbin::Kernel& kernel : read->kernels) {
    FUZZ_CHECK(names.insert(kernel.name).second);
    CheckKernel(kernel, read->banks.size());
  }
  return true;
}

}  // namespace

std::vector<std::string> Seeds() {
  const auto section = [](char kind, absl::string_view bytes) {
    return absl::StrCat(std::string(1, kind), bytes);
  };
  std::vector<std::string> seeds = {
      xclbin::Pack(SampleFile()), xclbin::Pack({}),
      section(xclbin::kDeviceTreeSection,
              xclbin::SampleDeviceTree("interfaces", std::string(32, 'A')))};
  for (const xclbin::Section& each : SampleFile().sections) {
    seeds.push_back(section(each.kind, each.bytes));
  }
  return seeds;
}

bool Run(absl::string_view input) {
  const std::string built = FileFor(input);
  const auto read = xclbin::Read(built.empty() ? input : built);
  if (!Check(read)) return false;
  // What was read may not fit the format, so this need not come back equal.
  Check(xclbin::Read(xclbin::Write(*read)));
  return true;
}

}  // namespace polaris::fuzz
