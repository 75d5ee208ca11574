// The driver library's entry points, and its state: the virtual cards of this
// process, and its descriptors of them.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/mutex.h"
#include "virtual_card/card_backend.h"
#include "virtual_card/card_file.h"
#include "virtual_card/card_name.h"
#include "virtual_card/driver_api.h"
#include "virtual_card/refusal.h"
#include "virtual_card/report.h"
#include "virtual_card/xocl.h"

namespace polaris::virtual_card {
namespace {

// For each of the cards' descriptors, the process that last used it; else 0.
// Every close() and poll() of the program asks this, in signal handlers and
// forked children too. Linux's default limit on descriptors is its size.
std::array<pid_t, 1 << 20> last_user_of;

// The process whose memory this is. A child of vfork() only borrows it.
std::atomic<pid_t> this_process = [] {
  pthread_atfork(nullptr, nullptr, [] { this_process = getpid(); });
  return getpid();
}();

bool InTable(int descriptor) {
  return descriptor >= 0 &&
         static_cast<size_t>(descriptor) < last_user_of.size();
}

struct Driver {
  Mutex cards_mutex;
  std::array<std::shared_ptr<VirtualCard>, kMaxCards> cards
      ABSL_GUARDED_BY(cards_mutex);

  Mutex files_mutex;
  std::map<int, std::shared_ptr<CardFile>> files ABSL_GUARDED_BY(files_mutex);
};

// Never destroyed: XRT closes its descriptors in static destructors.
Driver& TheDriver() {
  static auto* const driver = new Driver;
  return *driver;
}

// Returns the generation of the XRT in this process, which may not be the one
// that polarisctl found. A process with no XRT gets the older generation.
xocl::Generation LoadedGeneration() {
  const auto look = [](dl_phdr_info* library, size_t, void* out) {
    if (!absl::StrContains(library->dlpi_name, "libxrt_core")) return 0;
    const absl::StatusOr<xocl::Generation> generation = xocl::GenerationOf(
        server::xrt_backend::DescribeXrt(library->dlpi_name));
    if (!generation.ok()) EndProgram(generation.status().message());
    *static_cast<xocl::Generation*>(out) = *generation;
    return 1;
  };
  xocl::Generation generation = xocl::Generation::kUpTo2_14;
  dl_iterate_phdr(look, &generation);
  return generation;
}

// Returns the result of `call`. If that refuses, sets errno and returns
// `failure`.
template <typename Result, typename Call>
Result CatchRefusal(Result failure, Call call) {
  try {
    return call();
  } catch (const std::system_error& refusal) {
    errno = refusal.code().value();
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  return failure;
}

std::shared_ptr<VirtualCard> CurrentCard(const char* folder, int index) {
  Driver& driver = TheDriver();
  MutexLock lock(driver.cards_mutex);
  std::shared_ptr<VirtualCard>& card = driver.cards[index];
  if (card == nullptr || card->backend().unplugged()) {
    card = std::make_shared<VirtualCard>(OpenBackend(folder, index));
  }
  return card;
}

std::shared_ptr<CardFile> FindFile(int descriptor) {
  MutexLock lock(TheDriver().files_mutex);
  const auto found = TheDriver().files.find(descriptor);
  if (found == TheDriver().files.end()) Refuse(EBADF);
  return found->second;
}

// Each process loads xclbins of its own, so the attributes that show them are
// not in the shared folder.
std::optional<std::string> OwnAttribute(absl::string_view path) {
  const absl::string_view name = path.substr(path.rfind('/') + 1);
  if (std::ranges::count(kXclbinAttributes, name) == 0) return std::nullopt;
  MutexLock lock(TheDriver().cards_mutex);
  for (int index = 0; index < kMaxCards; ++index) {
    const std::shared_ptr<VirtualCard>& card = TheDriver().cards[index];
    if (card && !card->backend().unplugged() &&
        absl::StrContains(path, SysfsTree::Bdf(index))) {
      return card->AttributePath(name);
    }
  }
  return std::nullopt;
}

// An emulated device that has been given no platform takes that of the
// program's emconfig.json, which the build may have written since the card was
// plugged in.
std::optional<std::string> OwnName(const char* folder, absl::string_view path) {
  if (!absl::EndsWith(path, "/VBNV") ||
      ReadWholeFile(absl::StrCat(folder, path), kKiB).value_or("") !=
          absl::StrCat(xclbin::kEmulatedPlatform, "\n")) {
    return std::nullopt;
  }
  const std::string platform = PlatformInEmconfig(folder);
  if (platform.empty()) return std::nullopt;
  return CatchRefusal<std::optional<std::string>>(std::nullopt, [&] {
    static const MemoryFile& file = *new MemoryFile;
    file.Set(platform + "\n");
    return file.path();
  });
}

void Locate(const char* folder, const char* path, char* out, size_t room) {
  std::optional<std::string> own = OwnAttribute(path);
  if (!own) own = OwnName(folder, path);
  snprintf(out, room, "%s", own.value_or(absl::StrCat(folder, path)).c_str());
}

int OpenFile(const char* folder, int node) {
  return CatchRefusal(-1, [&] {
    std::shared_ptr<VirtualCard> card = CurrentCard(folder, node % kMaxCards);
    const xocl::Generation generation =
        card->backend().driver_generation().value_or(LoadedGeneration());
    auto file = std::make_shared<CardFile>(std::move(card), generation);
    const int descriptor = file->NewDescriptor();
    if (!InTable(descriptor)) {
      close(descriptor);
      Refuse(EMFILE);
    }
    MutexLock lock(TheDriver().files_mutex);
    TheDriver().files[descriptor] = std::move(file);
    std::atomic_ref(last_user_of[descriptor]).store(this_process);
    return descriptor;
  });
}

bool IsCardFile(int descriptor) {
  return InTable(descriptor) && std::atomic_ref(last_user_of[descriptor]) != 0;
}

// Set while this thread is in xrt::bo::copy.
thread_local std::optional<CopyAddresses> intended_copy;

int IoctlFile(int descriptor, uint64_t request, void* argument) {
  std::atomic_ref(last_user_of[descriptor]).store(this_process);
  return CatchRefusal(-1, [&] {
    return FindFile(descriptor)->Ioctl(request, argument, intended_copy);
  });
}

void* MapFile(int descriptor, uint64_t offset, uint64_t size) {
  return CatchRefusal(MAP_FAILED,
                      [&] { return FindFile(descriptor)->Map(offset, size); });
}

void OnFilePolled(int descriptor, bool readable) {
  CatchRefusal(0, [&] {
    FindFile(descriptor)->Polled(readable);
    return 0;
  });
}

void CloseFile(int descriptor) {
  // A child that closes what it inherited must leave the parent's card alone,
  // and may find any lock taken for good.
  if (getpid() != this_process ||
      std::atomic_ref(last_user_of[descriptor]).exchange(0) != this_process) {
    return;
  }
  // Destroyed outside the lock, because that closes descriptors too.
  std::shared_ptr<CardFile> file;
  MutexLock lock(TheDriver().files_mutex);
  if (const auto node = TheDriver().files.extract(descriptor)) {
    file = std::move(node.mapped());
  }
}

// XRT gives the driver a sub-buffer's parent, and forgets the offset.
void CopyWithAddresses(CopyFunction* copy, void* to, const void* from,
                       size_t size, size_t from_offset, size_t to_offset) {
  static const auto address = reinterpret_cast<uint64_t (*)(const void*)>(
      dlsym(dlopen(server::xrt_backend::kApiLibrary, RTLD_LAZY),
            POLARIS_XRT_ADDRESS));
  intended_copy = {address(from) + from_offset, address(to) + to_offset};
  const absl::Cleanup forget = [] { intended_copy.reset(); };
  copy(to, from, size, from_offset, to_offset);
}

}  // namespace

extern "C" const DriverApi polaris_card_entries = {
    Locate,
    OpenFile,
    IsCardFile,
    IoctlFile,
    MapFile,
    OnFilePolled,
    CloseFile,
    CopyWithAddresses,
    CardFile::AddToRunList,
    CardFile::ExecuteRunList,
    AddressWatch::NoteAddressAsked};

}  // namespace polaris::virtual_card
