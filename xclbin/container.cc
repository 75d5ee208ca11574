#include "xclbin/container.h"

#include <cstring>

#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/status.h"
#include "xclbin/limits.h"
#include "xclbin/records.h"

namespace polaris::xclbin {
namespace {

constexpr absl::string_view kMagic("xclbin2\0", 8);
constexpr size_t kHeaderSize = offsetof(axlf, m_sections);
// The field has a different name in each generation of xclbin.h.
constexpr size_t kShellUuidOffset =
    offsetof(axlf, m_header.m_platformVBNV) - sizeof(Container::shell_uuid);

absl::Status CheckMagic(absl::string_view bytes) {
  if (bytes.empty()) return Invalid("the file is empty");
  if (absl::StartsWith(bytes, "xclbin0") ||
      absl::StartsWith(bytes, "xclbin1")) {
    return Invalid("the file has the old ", bytes.substr(0, 7),
                   " format, which XRT cannot load; rebuild it with Vitis");
  }
  if (absl::StartsWith(bytes, "version https://git-lfs")) {
    return Invalid(
        "not an xclbin file, but a Git LFS pointer to one; run "
        "`git lfs pull`");
  }
  if (!absl::StartsWith(kMagic, bytes.substr(0, kMagic.size()))) {
    return Invalid("not an xclbin file: it does not begin with \"xclbin2\"");
  }
  return absl::OkStatus();
}

absl::Status Truncated(uint64_t size, uint64_t needed) {
  return Invalid("the file is truncated: it has ", size, " bytes and needs ",
                 needed, "; copy it again");
}

}  // namespace

absl::string_view Container::Find(uint32_t kind) const {
  for (const Section& section : sections) {
    if (section.kind == kind) return section.bytes;
  }
  return {};
}

absl::StatusOr<Container> Unpack(absl::string_view bytes) {
  RETURN_IF_ERROR(CheckMagic(bytes));
  RETURN_IF_ERROR(AtMost(kMaxFileSize, bytes.size(), "bytes"));
  if (bytes.size() < kHeaderSize) return Truncated(bytes.size(), kHeaderSize);
  axlf_header header;
  std::memcpy(&header, &bytes[offsetof(axlf, m_header)], sizeof header);
  const uint64_t length = header.m_length;
  if (length > bytes.size()) return Truncated(bytes.size(), length);
  RETURN_IF_ERROR(AtMost(kMaxSections, header.m_numSections, "sections"));
  if (kHeaderSize + header.m_numSections * sizeof(axlf_section_header) >
      length) {
    return Invalid("the header and its list of ", header.m_numSections,
                   " sections do not fit the stated length of ", length,
                   " bytes");
  }

  Container container;
  container.mode = header.m_mode;
  container.platform = std::string(FieldText(header.m_platformVBNV));
  container.rom_time = header.m_featureRomTimeStamp;
  std::memcpy(container.uuid.data(), header.uuid, container.uuid.size());
  std::memcpy(container.shell_uuid.data(), &bytes[kShellUuidOffset],
              container.shell_uuid.size());
  for (size_t i = 0; i < header.m_numSections; ++i) {
    axlf_section_header entry;
    std::memcpy(&entry, &bytes[kHeaderSize + i * sizeof entry], sizeof entry);
    const uint64_t offset = entry.m_sectionOffset;
    const uint64_t size = entry.m_sectionSize;
    if (offset > length || size > length - offset) {
      return Invalid("section ", i, " has ", size, " bytes at offset ", offset,
                     ", but the file ends at ", length);
    }
    container.sections.push_back({entry.m_sectionKind,
                                  bytes.substr(offset, size),
                                  std::string(FieldText(entry.m_sectionName))});
  }
  return container;
}

std::string Pack(const Container& container) {
  const size_t count = container.sections.size();
  // XRT reads a whole axlf, with its one entry, even if there are no sections.
  std::string bytes(
      kHeaderSize + std::max<size_t>(count, 1) * sizeof(axlf_section_header),
      '\0');
  for (size_t i = 0; i < count; ++i) {
    const Section& section = container.sections[i];
    bytes.resize(RoundUp(bytes.size(), 8));
    axlf_section_header entry;
    std::memset(&entry, 0, sizeof entry);
    entry.m_sectionKind = section.kind;
    SetField(entry.m_sectionName, section.name);
    entry.m_sectionOffset = bytes.size();
    entry.m_sectionSize = section.bytes.size();
    std::memcpy(&bytes[kHeaderSize + i * sizeof entry], &entry, sizeof entry);
    absl::StrAppend(&bytes, section.bytes);
  }

  axlf top;
  std::memset(&top, 0, sizeof top);
  SetField(top.m_magic, kMagic);
  top.m_signature_length = -1;
  axlf_header& header = top.m_header;
  header.m_length = bytes.size();
  header.m_featureRomTimeStamp = container.rom_time;
  header.m_versionMajor = 2;
  header.m_versionMinor = 1;
  header.m_mode = container.mode;
  SetField(header.m_platformVBNV, container.platform);
  std::memcpy(header.uuid, container.uuid.data(), container.uuid.size());
  header.m_numSections = count;
  std::memcpy(bytes.data(), &top, kHeaderSize);
  std::memcpy(&bytes[kShellUuidOffset], container.shell_uuid.data(),
              container.shell_uuid.size());
  return bytes;
}

}  // namespace polaris::xclbin
