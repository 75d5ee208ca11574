#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/files.h"
#include "base/status.h"
#include "base/user_folders.h"
#include "server/device/emulated/worker/code.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {
namespace {

// The start-up code of every shared object has this much in .data and in .bss.
// Variables of a few bytes can lie in its padding, but no pointer can.
constexpr uint64_t kStartUpBytes = 8;

// Loads all that the packer lets a module need, since a confined worker can
// open no file.
void LoadSystemLibraries() {
  for (const char* library : {"libm.so.6", "libgcc_s.so.1", "libpthread.so.0"})
    dlopen(library, RTLD_LAZY);
  void* const runtime = dlopen("libstdc++.so.6", RTLD_LAZY);
  if (runtime == nullptr) return;

  // Code from g++ 13 on leaves it to the library to set up std::cout, and an
  // older library leaves it to the code. So make a std::ios_base::Init there.
  const auto construct = reinterpret_cast<void (*)(void*)>(
      dlsym(runtime, "_ZNSt8ios_base4InitC1Ev"));
  static char empty_object = 0;
  if (construct != nullptr) construct(&empty_object);
}

template <typename Record>
Record ReadAt(std::ifstream& file, uint64_t offset) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

// Returns a function that is false only while the static variables of a shared
// object are sure to have their present values. `library` is what dlopen() gave
// for `path`.
std::function<bool()> WatchStatics(const std::string& path, void* library) {
  // Variables of the kernel's own may point to memory elsewhere, so comparing
  // them would prove nothing.
  const auto may_have_changed = [] { return true; };
  std::vector<std::pair<std::string_view, std::string>> now_and_before;
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    return may_have_changed;
  std::ifstream file(path, std::ios::binary);
  const auto header = ReadAt<Elf64_Ehdr>(file, 0);
  const auto section = [&](uint64_t index) {
    return ReadAt<Elf64_Shdr>(file,
                              header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const uint64_t names = section(header.e_shstrndx).sh_offset;
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr each = section(i);
    if ((each.sh_flags & SHF_TLS) != 0) return may_have_changed;
    std::string name;
    std::getline(file.seekg(static_cast<std::streamoff>(names + each.sh_name)),
                 name, '\0');
    if (name != ".data" && name != ".bss") continue;
    if (each.sh_size > kStartUpBytes) return may_have_changed;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* start = reinterpret_cast<char*>(loaded->l_addr + each.sh_addr);
    const std::string_view bytes(start, each.sh_size);
    now_and_before.emplace_back(bytes, bytes);
  }
  if (now_and_before.empty()) return may_have_changed;
  return [now_and_before] {
    return std::ranges::any_of(now_and_before, [](const auto& each) {
      return each.first != each.second;
    });
  };
}

// A debugger opens this path too, so it cannot go through /proc/self.
std::string PathOfDescriptor(int descriptor) {
  std::error_code missing;
  return std::filesystem::canonical("/proc/self/fd", missing) /
         absl::StrCat(descriptor);
}

// Returns the path of a lasting copy, in which a profiler finds the functions'
// names after the run. Returns nothing if there can be none.
std::string KeepInCache(const std::string& code, size_t copy) {
  const std::optional<CacheFolder> cache = CacheFolder::Open("code");
  const std::string file = absl::StrCat(
      "kernel-", absl::Hex(std::hash<std::string>()(code)), "-", copy, ".so");
  if (!cache || (cache->Read(file) != code && !cache->Write(file, code))) {
    return "";
  }
  struct statvfs mount {};
  statvfs(cache->path().c_str(), &mount);
  return (mount.f_flag & ST_NOEXEC) != 0 ? "" : cache->path() / file;
}

class NativeLoader final : public CodeLoader {
 public:
  explicit NativeLoader(const wire::Setup& setup) : setup_(setup) {}

  // Each unit has statics of its own. A file is loaded only once, so a module
  // that several units run is copied.
  absl::Status PlaceModules() {
    std::map<std::string, size_t> copies;
    for (size_t unit = 0; unit < setup_.units.size(); ++unit) {
      std::string& path = paths_.emplace_back();
      const std::string given = PathOfDescriptor(wire::CodeOf(unit));
      ASSIGN_OR_RETURN(const std::string code, ReadWholeFile(given, kGiB));
      const size_t copy = copies[code]++;
      if (setup_.trusted) path = KeepInCache(code, copy);
      if (!path.empty()) continue;
      path = given;
      if (copy == 0) continue;
      const Descriptor file(memfd_create("polaris-kernel", MFD_CLOEXEC));
      if (write(file.get(), code.data(), code.size()) != std::ssize(code) ||
          dup2(file.get(), wire::CodeOf(unit)) < 0) {
        return CouldNot("copy its code");
      }
    }
    return absl::OkStatus();
  }

  Allowances Needs() const override { return {}; }

  absl::StatusOr<KernelCode> Load(size_t unit) override {
    const std::string symbol = xclbin::kEntryPrefix + setup_.units[unit].kernel;
    void* const library = dlopen(paths_[unit].c_str(), RTLD_NOW);
    const auto entry = reinterpret_cast<void (*)(void* const*)>(
        library == nullptr ? nullptr : dlsym(library, symbol.c_str()));
    if (entry == nullptr) {
      return Invalid("its code does not load on the daemon's machine (",
                     absl::NullSafeStringView(dlerror()),
                     "); pack it there, or on one no newer");
    }
    const auto run = [entry](const wire::Request&,
                             std::span<const wire::Argument>,
                             void* const* addresses) {
      entry(addresses);
      return absl::OkStatus();
    };
    return KernelCode{run, WatchStatics(paths_[unit], library)};
  }

 private:
  const wire::Setup& setup_;
  std::vector<std::string> paths_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CodeLoader>> CodeLoader::ForNative(
    const wire::Setup& setup) {
  LoadSystemLibraries();
  auto loader = std::make_unique<NativeLoader>(setup);
  RETURN_IF_ERROR(loader->PlaceModules());
  return loader;
}

}  // namespace polaris::server::emulated
