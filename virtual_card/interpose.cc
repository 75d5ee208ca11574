// The C library functions through which XRT reaches the driver. Paths of PCI
// and DRM devices lead into the model's folder, and calls on a card's
// descriptor go to its Client. All else is passed on.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "virtual_card/driver.h"

// The definition that this library hides.
#define NEXT(function)                                                        \
  ([] {                                                                       \
    static const auto next =                                                  \
        reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
    return next;                                                              \
  }())

namespace polaris::virtual_card {
namespace {

// A path as the program gave it, or its stand-in.
class Path {
 public:
  explicit Path(const char* path) : path_(path) {
    for (const char* tree :
         {"/sys/bus/pci/", kDevicesFolder, "/dev/dri/", "/dev/xfpga/"}) {
      if (absl::StartsWith(absl::NullSafeStringView(path), tree)) {
        folder_ = getenv(kFolderVariable);
      }
    }
    if (folder_ != nullptr) stand_in_ = std::string(folder_) + path;
  }

  // Null unless the path is redirected.
  const char* folder() const { return folder_; }
  const char* get() const { return folder_ ? stand_in_.c_str() : path_; }

  // Which card's render node it is, or -1.
  int card() const {
    if (folder_ == nullptr) return -1;
    absl::string_view rest = path_;
    int node = 0;
    const bool found =
        absl::ConsumePrefix(&rest, "/dev/dri/renderD") &&
        absl::SimpleAtoi(rest, &node) && node >= kFirstRenderNode &&
        node < kFirstRenderNode + kMaxCards && access(get(), R_OK | W_OK) == 0;
    return found ? node - kFirstRenderNode : -1;
  }

 private:
  const char* path_;
  const char* folder_ = nullptr;
  std::string stand_in_;
};

// The result of `call`, or else `failure` with errno set.
template <typename Result, typename Call>
Result Answer(Result failure, Call call) {
  try {
    return call();
  } catch (const std::system_error& refusal) {
    errno = refusal.code().value();
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  return failure;
}

int Open(int folder, const char* name, int flags, mode_t mode) {
  const Path path(name);
  if (const int card = path.card(); card >= 0) {
    return Answer(-1, [&] { return OpenClient(path.folder(), card); });
  }
  return NEXT(openat)(folder, path.get(), flags, mode);
}

mode_t ModeIn(va_list rest, int flags) {
  const bool given = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return given ? va_arg(rest, mode_t) : 0;
}

}  // namespace

// The C library's headers give their parameters reserved names.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = ModeIn(rest, flags);
  va_end(rest);
  return Open(AT_FDCWD, path, flags, mode);
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = ModeIn(rest, flags);
  va_end(rest);
  return Open(folder, path, flags, mode);
}

int __open_2(const char* path, int flags) {
  return Open(AT_FDCWD, path, flags, 0);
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

// Recent XRT takes only cards whose links lead into /sys/devices.
char* realpath(const char* name, char* result) noexcept {
  const Path path(name);
  char* resolved = canonicalize_file_name(path.get());
  if (resolved == nullptr) return nullptr;
  const char* inside = strstr(resolved, kDevicesFolder);
  if (path.folder() != nullptr && inside != nullptr) {
    std::memmove(resolved, inside, strlen(inside) + 1);
  }
  if (result == nullptr) return resolved;
  snprintf(result, PATH_MAX, "%s", resolved);
  free(resolved);
  return result;
}

int close(int descriptor) {
  ForgetClient(descriptor);
  return NEXT(close)(descriptor);
}

int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const std::shared_ptr<Client> client = FindClient(descriptor);
  if (client == nullptr) return NEXT(ioctl)(descriptor, request, argument);
  return Answer(-1, [&] {
    client->Ioctl(request, argument);
    return 0;
  });
}

void* mmap(void* address, size_t size, int protection, int flags,
           int descriptor, off_t offset) noexcept {
  const std::shared_ptr<Client> client = FindClient(descriptor);
  if (client == nullptr) {
    return NEXT(mmap)(address, size, protection, flags, descriptor, offset);
  }
  return Answer(MAP_FAILED, [&] { return client->Map(offset, size); });
}

int poll(pollfd* watched, nfds_t count, int milliseconds) {
  const int ready = NEXT(poll)(watched, count, milliseconds);
  if (ready < 0) return ready;
  for (const pollfd& one : std::span(watched, count)) {
    if (const std::shared_ptr<Client> client = FindClient(one.fd)) {
      client->Polled((one.revents & POLLIN) != 0);
    }
  }
  return ready;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace polaris::virtual_card
