#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris {

absl::StatusOr<std::string> ReadWholeFile(const std::string& path,
                                          uint64_t limit) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return absl::ErrnoToStatus(errno, "cannot open it");
  const absl::Cleanup close_file = [file] { close(file); };
  struct stat facts {};
  if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return Invalid("it is not a regular file");
  }
  if (static_cast<uint64_t>(facts.st_size) > limit) {
    return Exhausted("it is larger than the limit of ", FormatByteSize(limit));
  }
  std::string bytes(facts.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file, &bytes[done], bytes.size() - done));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read it");
    if (count == 0) bytes.resize(done);
    done += count;
  }
  return bytes;
}

}  // namespace polaris
