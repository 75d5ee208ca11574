#include "cli/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/progress.h"

namespace polaris::cli {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// Pieces grow while they pass quickly, so the bar moves on a slow link and a
// fast one is not held up by round trips.
constexpr uint64_t kFirstPiece = 256 * kKiB;
constexpr uint64_t kLargestPiece = 16 * kMiB;
constexpr absl::Duration kQuickPiece = absl::Milliseconds(250);

absl::Status Failure(const char* verb, const std::string& path,
                     int error = errno) {
  return absl::ErrnoToStatus(error,
                             absl::StrCat("cannot ", verb, " ", Quoted(path)));
}

// Calls `move(staging, offset, size)` for each piece of `total` bytes.
template <typename Move>
absl::Status InPieces(const std::string& label, uint64_t total, Move move) {
  std::vector<char> staging(std::min(total, kLargestPiece));
  Progress progress(label, total);
  for (uint64_t done = 0, piece = kFirstPiece; done < total;) {
    const uint64_t size = std::min(piece, total - done);
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(move(staging.data(), done, size));
    if (absl::Now() - start < kQuickPiece) {
      piece = std::min(2 * piece, kLargestPiece);
    }
    done += size;
    progress.Update(done);
  }
  return absl::OkStatus();
}

using Writer = absl::FunctionRef<absl::Status(FILE*)>;

// `name` is the user's name for the file.
absl::Status WriteTo(const std::string& path, const char* mode,
                     const std::string& name, Writer write) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file) return Failure("write", name);
  RETURN_IF_ERROR(write(file.get()));
  return std::fclose(file.release()) == 0 ? absl::OkStatus()
                                          : Failure("write", name);
}

absl::Status Append(FILE* file, const std::string& name, const char* bytes,
                    size_t size) {
  return std::fwrite(bytes, 1, size, file) == size ? absl::OkStatus()
                                                   : Failure("write", name);
}

// A file that is removed unless it has been renamed, also when a signal ends
// the program. There is one at a time.
class PartialFile {
 public:
  explicit PartialFile(const fs::path& folder) {
    std::snprintf(path_, sizeof(path_), "%s/.polarisctl-%d.partial",
                  folder.c_str(), getpid());
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
      if (std::signal(signal, RemoveAndDie) == SIG_IGN)
        std::signal(signal, SIG_IGN);
    }
  }
  ~PartialFile() { unlink(path_); }

  const char* path() const { return path_; }

 private:
  static void RemoveAndDie(int signal) {
    unlink(path_);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline char path_[PATH_MAX];
};

// A pipe or a device, such as /dev/stdout, is written in place.
bool IsStream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path == "/dev/stdout";
}

absl::Status Replace(const std::string& path, Writer write) {
  if (IsStream(path)) return WriteTo(path, "ab", path, write);
  // Through a link, it is the file that is replaced.
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const PartialFile partial(target.parent_path());
  RETURN_IF_ERROR(WriteTo(partial.path(), "wbx", path, write));
  if (struct stat old{}; stat(target.c_str(), &old) == 0) {
    chmod(partial.path(), old.st_mode);
  }
  return std::rename(partial.path(), target.c_str()) == 0
             ? absl::OkStatus()
             : Failure("write", path);
}

}  // namespace

absl::StatusOr<uint64_t> InputSize(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0 || access(path.c_str(), R_OK) != 0) {
    return Failure("read", path);
  }
  if (!S_ISREG(facts.st_mode)) {
    return Invalid(Quoted(path), " is not a regular file, so it has no size");
  }
  return facts.st_size;
}

absl::Status SendFile(Queue& queue, const std::string& path,
                      const Buffer& buffer) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) return Failure("read", path);
  return InPieces("from " + path, buffer.size(),
                  [&](char* staging, uint64_t offset, uint64_t size) {
                    if (std::fread(staging, 1, size, file.get()) != size) {
                      return std::ferror(file.get())
                                 ? Failure("read", path)
                                 : Invalid(Quoted(path), " has shrunk");
                    }
                    queue.Write(buffer.At(offset), staging, size);
                    return absl::OkStatus();
                  });
}

absl::Status CheckOutput(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return Failure("write", path, EISDIR);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
    return Failure("write", path);
  }
  if (IsStream(path)) return absl::OkStatus();
  const fs::path folder =
      fs::weakly_canonical(fs::absolute(path)).parent_path();
  return access(folder.c_str(), W_OK) == 0 ? absl::OkStatus()
                                           : Failure("write", path);
}

absl::Status ReceiveFile(Queue& queue, const Buffer& buffer,
                         const std::string& path) {
  return Replace(path, [&](FILE* file) {
    return InPieces("to " + path, buffer.size(),
                    [&](char* staging, uint64_t offset, uint64_t size) {
                      queue.Read(staging, buffer.At(offset), size);
                      return Append(file, path, staging, size);
                    });
  });
}

absl::Status SaveFile(const std::string& path, const std::string& bytes) {
  return Replace(path, [&](FILE* file) {
    return Append(file, path, bytes.data(), bytes.size());
  });
}

}  // namespace polaris::cli
