#include "tests/xrt/card_controls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace polaris {

uint64_t KernelKey(absl::string_view name) {
  return std::hash<std::string_view>()({name.data(), name.size()}) | 1;
}

absl::StatusOr<std::shared_ptr<Controls>> MapControls(
    const std::filesystem::path& folder) {
  const std::string path = folder / "controls";
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* mapping = MAP_FAILED;
  // Its blocks are taken now. On a full disk, a write to the mapping would
  // raise SIGBUS.
  int error = file < 0 ? errno : posix_fallocate(file, 0, sizeof(Controls));
  if (error == 0) {
    mapping = mmap(nullptr, sizeof(Controls), PROT_READ | PROT_WRITE,
                   MAP_SHARED, file, 0);
    error = errno;
  }
  if (file >= 0) close(file);
  if (mapping == MAP_FAILED) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot map ", path));
  }
  return std::shared_ptr<Controls>(
      static_cast<Controls*>(mapping),
      [](Controls* controls) { munmap(controls, sizeof(Controls)); });
}

}  // namespace polaris
