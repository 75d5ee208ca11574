#include "server/device/emulated/worker/statics.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace polaris::server::emulated {
namespace {

// The start-up code of every shared object has this much in .data and in .bss.
// Variables of a few bytes can lie in its padding, but no pointer can.
constexpr uint64_t kStartUpBytes = 8;

template <typename Record>
Record ReadAt(std::ifstream& file, uint64_t offset) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

}  // namespace

Statics::Statics(const std::string& path, void* library) {
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return;
  std::ifstream file(path, std::ios::binary);
  const auto header = ReadAt<Elf64_Ehdr>(file, 0);
  const auto section = [&](uint64_t index) {
    return ReadAt<Elf64_Shdr>(file,
                              header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const uint64_t names = section(header.e_shstrndx).sh_offset;
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr each = section(i);
    if ((each.sh_flags & SHF_TLS) != 0) return;
    std::string name;
    std::getline(file.seekg(static_cast<std::streamoff>(names + each.sh_name)),
                 name, '\0');
    if (name != ".data" && name != ".bss") continue;
    if (each.sh_size > kStartUpBytes) return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* start = reinterpret_cast<char*>(loaded->l_addr + each.sh_addr);
    const std::string_view bytes(start, each.sh_size);
    sections_.push_back({bytes, std::string(bytes)});
  }
  untracked_ = sections_.empty();
}

bool Statics::MayHaveChanged() const {
  return untracked_ || std::ranges::any_of(sections_, [](const Section& each) {
           return each.now != each.at_first;
         });
}

}  // namespace polaris::server::emulated
