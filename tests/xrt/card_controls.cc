#include "tests/xrt/card_controls.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace polaris {
namespace {

struct flock ByteLock(int16_t type, off_t byte) {
  struct flock lock = {};
  lock.l_type = type;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

}  // namespace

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

CardUsers::CardUsers(const std::filesystem::path& folder)
    : file_(open((folder / "users").c_str(), O_RDWR | O_CREAT | O_CLOEXEC,
                 0600)) {}

void CardUsers::NoteOpen(int card) const {
  struct flock lock = ByteLock(F_RDLCK, card);
  fcntl(file_.get(), F_SETLK, &lock);
}

bool CardUsers::TakeForXclbin(int card, uint32_t epoch) const {
  struct flock lock =
      ByteLock(F_WRLCK, (off_t{epoch} + 1) * virtual_card::kMaxCards + card);
  return fcntl(file_.get(), F_SETLK, &lock) == 0;
}

pid_t CardUsers::AnyOther(int card) const {
  struct flock lock = ByteLock(F_WRLCK, card);
  const bool held =
      fcntl(file_.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  return held ? std::max(lock.l_pid, 0) : 0;
}

}  // namespace polaris
