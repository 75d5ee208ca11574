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
constexpr size_t kHeaderSize = sizeof(FileHeader);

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
  FileHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  const uint64_t length = header.file_length;
  if (length > bytes.size()) return Truncated(bytes.size(), length);
  RETURN_IF_ERROR(AtMost(kMaxSections, header.section_count, "sections"));
  if (kHeaderSize + header.section_count * sizeof(SectionEntry) > length) {
    return Invalid("the header and its list of ", header.section_count,
                   " sections do not fit the stated length of ", length,
                   " bytes");
  }

  Container container;
  container.mode = header.mode;
  container.platform = std::string(FieldText(header.platform));
  container.rom_time = header.rom_time;
  container.uuid = header.uuid;
  container.shell_uuid = header.shell_uuid;
  for (size_t i = 0; i < header.section_count; ++i) {
    SectionEntry entry;
    std::memcpy(&entry, &bytes[kHeaderSize + i * sizeof entry], sizeof entry);
    const uint64_t offset = entry.offset;
    const uint64_t size = entry.size;
    if (offset > length || size > length - offset) {
      return Invalid("section ", i, " has ", size, " bytes at offset ", offset,
                     ", but the file ends at ", length);
    }
    container.sections.push_back({entry.kind, bytes.substr(offset, size),
                                  std::string(FieldText(entry.name))});
  }
  return container;
}

std::string Pack(const Container& container) {
  const size_t count = container.sections.size();
  // XRT reads one entry even if there are no sections.
  std::string bytes(
      kHeaderSize + std::max<size_t>(count, 1) * sizeof(SectionEntry), '\0');
  for (size_t i = 0; i < count; ++i) {
    const Section& section = container.sections[i];
    bytes.resize(RoundUp(bytes.size(), 8));
    SectionEntry entry{};
    entry.kind = section.kind;
    SetField(entry.name, section.name);
    entry.offset = bytes.size();
    entry.size = section.bytes.size();
    std::memcpy(&bytes[kHeaderSize + i * sizeof entry], &entry, sizeof entry);
    absl::StrAppend(&bytes, section.bytes);
  }

  FileHeader header{};
  SetField(header.magic, kMagic);
  header.signature_length = -1;
  header.file_length = bytes.size();
  header.rom_time = container.rom_time;
  header.major_version = 2;
  header.minor_version = 1;
  header.mode = container.mode;
  SetField(header.platform, container.platform);
  header.shell_uuid = container.shell_uuid;
  header.uuid = container.uuid;
  header.section_count = count;
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace polaris::xclbin
