// The preloaded library: the functions through which XRT reaches the driver.
// Once a process that has XRT looks for cards, this loads the driver library
// and hands it the cards' paths and descriptors. All else is passed on.
//
// It links only the C library. A program may bring its own C++ runtime, and one
// that has none should not pay for it.

// Fortified headers define some of these functions inline.
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "virtual_card/driver_api.h"

// The definition that this library hides.
#define NEXT(function) POLARIS_FIND_ONCE(function, dlsym(RTLD_NEXT, #function))
// As NEXT, for a function that recent glibc keeps only for old programs.
#define NEXT_OLD(function) \
  POLARIS_FIND_ONCE(function, dlvsym(RTLD_NEXT, #function, "GLIBC_2.2.5"))

namespace polaris::virtual_card {
namespace {

// Small enough for the stack of a signal handler.
constexpr size_t kLongestStandIn = 1024;

constinit std::atomic<const DriverApi*> loaded_driver = nullptr;

bool StartsWith(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool HasXrt() {
  const auto is_xrt = [](dl_phdr_info* library, size_t, void*) -> int {
    return strstr(library->dlpi_name, "libxrt_core") != nullptr;
  };
  return dl_iterate_phdr(is_xrt, nullptr) != 0;
}

// As the C library's getenv, which cannot be looked up this early: a sanitizer
// reads its options before dlsym works.
char* FindVariable(const char* name) {
  const size_t size = strlen(name);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (strncmp(*entry, name, size) == 0 && (*entry)[size] == '=') {
      return *entry + size + 1;
    }
  }
  return nullptr;
}

// Takes no lock, since XRT may get here while its thread holds the loader's.
const DriverApi* LoadDriver(const char* folder) {
  if (loaded_driver != nullptr || !HasXrt()) return loaded_driver;
  char link[kLongestStandIn];
  snprintf(link, sizeof(link), "%s/%s", folder, kDriverLink);
  // The library finds libpolaris from its real place.
  char* path = canonicalize_file_name(link);
  void* library = dlopen(path ? path : link, RTLD_NOW | RTLD_LOCAL);
  free(path);
  if (library == nullptr) {
    dprintf(STDERR_FILENO, "polarisctl: cannot load the virtual card: %s\n",
            dlerror());
    _exit(1);
  }
  loaded_driver =
      static_cast<const DriverApi*>(dlsym(library, kDriverApiSymbol));
  return loaded_driver;
}

// Returns the driver if this is a card's descriptor, and otherwise null.
const DriverApi* DriverOf(int descriptor) {
  const DriverApi* driver = loaded_driver;
  return driver != nullptr && driver->owns(descriptor) ? driver : nullptr;
}

// A path as the program gave it, or its stand-in.
class Path {
 public:
  explicit Path(const char* path) : path_(path) {
    if (path == nullptr) return;
    // Programs without XRT, such as lspci, keep the machine's own PCI devices.
    const bool of_driver = StartsWith(path, "/sys/bus/pci/drivers/xocl") ||
                           StartsWith(path, "/sys/module/xocl") ||
                           StartsWith(path, kRenderNodes);
    if (!of_driver && !StartsWith(path, "/sys/bus/pci/") &&
        !StartsWith(path, kDevicesFolder) && !StartsWith(path, "/dev/xfpga/")) {
      return;
    }
    folder_ = getenv(kFolderVariable);
    if (folder_ == nullptr) return;
    driver_ = LoadDriver(folder_);
    redirected_ = driver_ != nullptr || of_driver;
    if (driver_) {
      driver_->locate(folder_, path, stand_in_, sizeof(stand_in_));
    } else {
      snprintf(stand_in_, sizeof(stand_in_), "%s%s", folder_, path);
    }
  }

  bool redirected() const { return redirected_; }
  const char* get() const { return redirected_ ? stand_in_ : path_; }

  bool is_card() const {
    return driver_ && StartsWith(path_, kRenderNodes) &&
           access(stand_in_, R_OK | W_OK) == 0;
  }
  int OpenCard() const {
    const char* number = path_ + strlen(kRenderNodes);
    return driver_->open(folder_, strtol(number, nullptr, 10));
  }

 private:
  const char* path_;
  const char* folder_ = nullptr;
  const DriverApi* driver_ = nullptr;
  bool redirected_ = false;
  char stand_in_[kLongestStandIn];
};

mode_t ModeIn(va_list rest, int flags) {
  const bool given = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return given ? va_arg(rest, mode_t) : 0;
}

}  // namespace

const DriverApi* LoadedDriver() { return loaded_driver; }

// dladdr would do, but it searches the library's symbols.
bool IsInXrt(const void* code) {
  const auto look = [](dl_phdr_info* library, size_t, void* place) -> int {
    const char* const name = basename(library->dlpi_name);
    if (!StartsWith(name, "libxrt") && !StartsWith(name, "libxilinxopencl") &&
        !StartsWith(name, "libxdp")) {
      return 0;
    }
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(place) - library->dlpi_addr;
    for (int i = 0; i < library->dlpi_phnum; ++i) {
      const auto& segment = library->dlpi_phdr[i];
      if (offset - segment.p_vaddr < segment.p_memsz) return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(look, const_cast<void*>(code)) != 0;
}

void CopyBuffer(void* to, const void* from, size_t size, size_t from_offset,
                size_t to_offset) asm(POLARIS_XRT_COPY);

void CopyBuffer(void* to, const void* from, size_t size, size_t from_offset,
                size_t to_offset) {
  auto* const copy = POLARIS_IN_XRT(CopyBuffer, POLARIS_XRT_COPY);
  if (const DriverApi* driver = loaded_driver) {
    driver->copy(copy, to, from, size, from_offset, to_offset);
  } else {
    copy(to, from, size, from_offset, to_offset);
  }
}

// The C library's headers give their parameters reserved names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// With any value for this variable, XRT would pass the driver by. The program
// itself may go on reading it.
char* getenv(const char* name) noexcept {
  if (strcmp(name, "XCL_EMULATION_MODE") == 0 &&
      IsInXrt(__builtin_return_address(0)) && FindVariable(kFolderVariable)) {
    return nullptr;
  }
  return FindVariable(name);
}

// Recent XRT asks this way. The two differ only in a privileged program, into
// which this library is not preloaded.
char* secure_getenv(const char* name) noexcept __attribute__((alias("getenv")));

int open(const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = ModeIn(rest, flags);
  va_end(rest);
  const Path path(name);
  return path.is_card() ? path.OpenCard() : NEXT(open)(path.get(), flags, mode);
}

int openat(int folder, const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = ModeIn(rest, flags);
  va_end(rest);
  const Path path(name);
  return path.is_card() ? path.OpenCard()
                        : NEXT(openat)(folder, path.get(), flags, mode);
}

int __open_2(const char* name, int flags) {
  const Path path(name);
  return path.is_card() ? path.OpenCard() : NEXT(__open_2)(path.get(), flags);
}

int __openat_2(int folder, const char* name, int flags) {
  return openat(folder, name, flags);
}

// On a 64-bit machine these are other names for the four above.
int open64(const char*, int, ...) __attribute__((alias("open")));
int openat64(int, const char*, int, ...) __attribute__((alias("openat")));
int __open64_2(const char*, int) __attribute__((alias("__open_2")));
int __openat64_2(int, const char*, int) __attribute__((alias("__openat_2")));

FILE* fopen(const char* path, const char* mode) {
  return NEXT(fopen)(Path(path).get(), mode);
}

FILE* fopen64(const char* path, const char* mode) {
  return NEXT(fopen64)(Path(path).get(), mode);
}

DIR* opendir(const char* path) { return NEXT(opendir)(Path(path).get()); }

int access(const char* path, int mode) noexcept {
  return NEXT(access)(Path(path).get(), mode);
}

int stat(const char* path, struct stat* status) noexcept {
  return NEXT(stat)(Path(path).get(), status);
}

int stat64(const char* path, struct stat64* status) noexcept {
  return NEXT(stat64)(Path(path).get(), status);
}

int lstat(const char* path, struct stat* status) noexcept {
  return NEXT(lstat)(Path(path).get(), status);
}

int lstat64(const char* path, struct stat64* status) noexcept {
  return NEXT(lstat64)(Path(path).get(), status);
}

// What was built with glibc before 2.33 calls these in place of the four above.
int __xstat(int version, const char* path, struct stat* status) noexcept {
  return NEXT_OLD(__xstat)(version, Path(path).get(), status);
}

int __xstat64(int version, const char* path, struct stat64* status) noexcept {
  return NEXT_OLD(__xstat64)(version, Path(path).get(), status);
}

int __lxstat(int version, const char* path, struct stat* status) noexcept {
  return NEXT_OLD(__lxstat)(version, Path(path).get(), status);
}

int __lxstat64(int version, const char* path, struct stat64* status) noexcept {
  return NEXT_OLD(__lxstat64)(version, Path(path).get(), status);
}

int statx(int folder, const char* path, int flags, unsigned int mask,
          struct statx* status) noexcept {
  return NEXT(statx)(folder, Path(path).get(), flags, mask, status);
}

// Recent XRT takes only cards whose links lead into /sys/devices. There is no
// NEXT here, because dlsym may give an old version that cannot allocate.
char* realpath(const char* name, char* result) noexcept {
  const Path path(name);
  char* resolved = canonicalize_file_name(path.get());
  if (resolved == nullptr) return nullptr;
  const char* inside = strstr(resolved, kDevicesFolder);
  if (path.redirected() && inside != nullptr) {
    memmove(resolved, inside, strlen(inside) + 1);
  }
  if (result == nullptr) return resolved;
  snprintf(result, PATH_MAX, "%s", resolved);
  free(resolved);
  return result;
}

int close(int descriptor) {
  if (const DriverApi* driver = DriverOf(descriptor))
    driver->closing(descriptor);
  return NEXT(close)(descriptor);
}

int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const DriverApi* driver = DriverOf(descriptor);
  return driver ? driver->ioctl(descriptor, request, argument)
                : NEXT(ioctl)(descriptor, request, argument);
}

void* mmap(void* address, size_t size, int protection, int flags,
           int descriptor, off_t offset) noexcept {
  const DriverApi* driver = DriverOf(descriptor);
  return driver
             ? driver->map(descriptor, offset, size)
             : NEXT(mmap)(address, size, protection, flags, descriptor, offset);
}

int poll(pollfd* watched, nfds_t count, int milliseconds) {
  const int ready = NEXT(poll)(watched, count, milliseconds);
  if (ready < 0 || loaded_driver == nullptr) return ready;
  for (nfds_t i = 0; i < count; ++i) {
    if (const DriverApi* driver = DriverOf(watched[i].fd)) {
      driver->polled(watched[i].fd, (watched[i].revents & POLLIN) != 0);
    }
  }
  return ready;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace polaris::virtual_card
