#include "server/device/emulated/worker/source_lines.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>

#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace polaris::server::emulated {
namespace {

// In bytes of code.
constexpr Dwarf_Addr kFarthestLine = 256;

// The packer's own code, the HLS headers, and the system's.
bool IsLibraryFile(absl::string_view path) {
  const absl::string_view name = path.substr(path.rfind('/') + 1);
  const bool hls_header =
      absl::EndsWith(name, ".h") &&
      (absl::StartsWith(name, "ap_") || absl::StartsWith(name, "hls_"));
  return hls_header || absl::StartsWith(name, "<") ||
         absl::StrContains(path, "polaris_hls/") ||
         absl::StrContains(path, "/include/c++/") ||
         absl::StartsWith(path, "/usr/include/") ||
         absl::StartsWith(path, "/usr/lib/");
}

void AddPlace(const char* file, uint64_t line,
              std::vector<std::string>& places) {
  if (file == nullptr || line == 0 || IsLibraryFile(file)) return;
  const std::filesystem::path path = file;
  std::string place = absl::StrCat(path.lexically_normal().string(), ":", line);
  if (places.empty() || places.back() != place) places.push_back(place);
}

// Adds the calls under `parent` that were inlined at `address`.
void AddInlinedCalls(Dwarf_Die parent, Dwarf_Addr address, Dwarf_Files* files,
                     std::vector<std::string>& places) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0;
       end = dwarf_siblingof(&child, &child)) {
    const bool inlined = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    if (inlined && dwarf_haspc(&child, address) <= 0) continue;
    AddInlinedCalls(child, address, files, places);
    if (!inlined) continue;
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    dwarf_formudata(dwarf_attr(&child, DW_AT_call_file, &attribute), &file);
    dwarf_formudata(dwarf_attr(&child, DW_AT_call_line, &attribute), &line);
    AddPlace(dwarf_filesrc(files, file, nullptr, nullptr), line, places);
  }
}

void AddPlacesOf(Dwarf* dwarf, Dwarf_Addr address,
                 std::vector<std::string>& places) {
  Dwarf_Die unit;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) ==
       0;) {
    if (dwarf_haspc(&unit, address) <= 0) continue;
    // An instruction that an optimiser has merged has no line of its own.
    int line = 0;
    for (Dwarf_Addr back = 0; line == 0 && back < kFarthestLine; ++back) {
      Dwarf_Line* const row = dwarf_getsrc_die(&unit, address - back);
      if (row == nullptr) break;
      dwarf_lineno(row, &line);
      AddPlace(dwarf_linesrc(row, nullptr, nullptr), line, places);
    }
    Dwarf_Files* files = nullptr;
    if (dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
      AddInlinedCalls(unit, address, files, places);
    }
    return;
  }
}

// The debug information of a loaded library, or null. What is opened stays so.
Dwarf* DebugInformationOf(const link_map& library) {
  // libdw's objects are not thread-safe.
  thread_local auto& opened = *new std::map<const link_map*, Dwarf*>;
  const auto [entry, is_new] = opened.try_emplace(&library);
  if (is_new) {
    entry->second =
        dwarf_begin(open(library.l_name, O_RDONLY | O_CLOEXEC), DWARF_C_READ);
  }
  return entry->second;
}

}  // namespace

std::vector<std::string> SourceLinesOf(std::span<const uintptr_t> addresses) {
  std::vector<std::string> places;
  for (const uintptr_t address : addresses) {
    Dl_info symbol;
    link_map* library = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (dladdr1(reinterpret_cast<void*>(address), &symbol,
                reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) {
      continue;
    }
    // The worker itself has no name here. Libraries have a version in theirs.
    if (*library->l_name == '\0' || absl::StrContains(library->l_name, ".so."))
      continue;
    if (Dwarf* const dwarf = DebugInformationOf(*library)) {
      AddPlacesOf(dwarf, address - library->l_addr, places);
    }
  }
  return places;
}

std::string AtSourceLine(const void* return_address) {
  const uintptr_t call[] = {reinterpret_cast<uintptr_t>(return_address) - 1};
  const std::vector<std::string> places = SourceLinesOf(call);
  return places.empty() ? "" : " at " + places.front();
}

}  // namespace polaris::server::emulated
