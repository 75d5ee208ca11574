#include "pack/compile_cache.h"

#include <sys/stat.h>

#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/fields.h"
#include "base/files.h"

namespace polaris::pack {
namespace {

// Changes when a program is replaced. Empty if there is none.
std::string StampOf(const std::string& program) {
  struct stat facts {};
  if (stat(program.c_str(), &facts) != 0) return "";
  return absl::StrCat(facts.st_ino, " ", facts.st_size, " ",
                      facts.st_ctim.tv_sec, " ", facts.st_ctim.tv_nsec);
}

std::string StampOfCompiler() {
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(std::getenv("PATH")), ':')) {
    std::string stamp = StampOf(absl::StrCat(folder, "/g++"));
    if (!stamp.empty()) return stamp;
  }
  return "";
}

// A new header could hide one that was read from a later folder.
std::vector<std::string> HeadersIn(const std::string& folder) {
  std::set<std::string> names;
  std::error_code missing;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder, missing)) {
    if (entry.path().extension().string().starts_with(".h")) {
      names.insert(entry.path().filename());
    }
  }
  return {names.begin(), names.end()};
}

std::string DigestOfFile(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadWholeFile(path, kGiB);
  return text.ok() ? DigestOf(*text) : "";
}

}  // namespace

CompileCache::CompileCache(const std::vector<std::string>& command,
                           const std::set<std::string>& folders) {
  FieldWriter key;
  key.Texts(command);
  key.Texts({StampOf("/proc/self/exe"), StampOfCompiler(),
             std::filesystem::current_path()});
  for (const char* variable :
       {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"}) {
    key.Text(absl::NullSafeStringView(std::getenv(variable)));
  }
  for (const std::string& folder : folders) key.Texts(HeadersIn(folder));
  name_ = absl::BytesToHexString(DigestOf(key.bytes()));
}

std::optional<Compiled> CompileCache::Find() const {
  const std::optional<std::string> kept =
      folder_ ? folder_->Read(name_) : std::nullopt;
  if (!kept) return std::nullopt;
  FieldReader fields(*kept);
  for (uint32_t count = fields.Count(); count > 0; --count) {
    const std::string file = fields.Text();
    if (fields.View() != DigestOfFile(file)) return std::nullopt;
  }
  absl::StatusOr<Compiled> compiled = ReadObject(fields.View());
  if (!compiled.ok()) return std::nullopt;
  return *std::move(compiled);
}

void CompileCache::Keep(const Compiled& compiled,
                        const std::set<std::string>& files) const {
  if (!folder_) return;
  FieldWriter fields;
  fields.Number(files.size());
  for (const std::string& file : files) {
    fields.Text(file);
    fields.Text(DigestOfFile(file));
    // The compiler may have read what was there before.
    std::error_code missing;
    if (std::filesystem::last_write_time(file, missing) >= began_) return;
  }
  fields.Text(WriteObject(compiled));
  folder_->Write(name_, fields.bytes());
}

}  // namespace polaris::pack
