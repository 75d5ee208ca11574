#ifndef SERVER_INVENTORY_FILE_WATCH_H_
#define SERVER_INVENTORY_FILE_WATCH_H_

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/catalogue/folder.h"

namespace polaris::server {

// Notices when a file, or the xclbins and size rules in a folder, have changed
// and come to rest. It follows links, and reads no content. Not thread-safe.
//
// It polls, since inotify sees neither the swap of a link further up the path
// nor what another machine writes to a shared volume.
class FileWatch {
 public:
  enum class Change {
    kNone,
    // The same files have other content. In a folder, a file that has been
    // replaced may look like this too.
    kEdited,
    // Some name leads to another file, or has come or gone.
    kReplaced
  };

  // A change is reported once so many further looks have found no other.
  static constexpr int kQuietLooks = 2;

  explicit FileWatch(std::filesystem::path path) : path_(std::move(path)) {
    Reset();
  }

  // Forgets all changes so far. Call it before the files are read.
  void Reset() { reported_ = seen_ = Snapshot(); }

  // Polls the files. Each change is reported once.
  Change Look() {
    if (const State before = std::exchange(seen_, Snapshot());
        before != seen_) {
      quiet_ = 0;
      return Change::kNone;
    }
    if (seen_ == reported_) {
      // In case the last look had no descriptor to spare.
      if (seen_.open_inode.use_count() > 0) {
        reported_.open_inode = seen_.open_inode;
      }
      return Change::kNone;
    }
    if (++quiet_ < kQuietLooks) return Change::kNone;
    const bool replaced = seen_.identities != reported_.identities;
    reported_ = seen_;
    return replaced ? Change::kReplaced : Change::kEdited;
  }

 private:
  struct State {
    bool operator==(const State& other) const {
      return identities == other.identities && versions == other.versions;
    }

    // By path: which file each name leads to, and which version of it.
    std::map<std::string, std::string> identities, versions;
    // Keeps the watched path's inode in use. Otherwise its number goes to the
    // next new file, and a replacement would pass for an edit. The pointer is
    // null: only its deleter matters, which closes a descriptor.
    std::shared_ptr<void> open_inode;
  };

  static void Add(const std::filesystem::path& file, State& state) {
    struct stat facts {};
    if (stat(file.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return;
    std::error_code ignored;
    state.identities[file] = absl::StrCat(
        facts.st_ino, " ", std::filesystem::canonical(file, ignored).string());
    // Unlike the time of modification, the time of change cannot be set back.
    state.versions[file] = absl::StrCat(
        facts.st_size, " ", facts.st_ctim.tv_sec, " ", facts.st_ctim.tv_nsec);
  }

  State Snapshot() const {
    State state;
    if (const int file = open(path_.c_str(), O_PATH | O_CLOEXEC); file >= 0) {
      state.open_inode = {nullptr, [file](void*) { close(file); }};
    }
    Add(path_, state);
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path_, error), end;
         !error && entry != end; entry.increment(error)) {
      // Skip other files: one that never rests, such as a log, would keep any
      // change from being reported.
      if (XclbinFolder::Concerns(entry->path())) Add(entry->path(), state);
    }
    return state;
  }

  const std::filesystem::path path_;
  State seen_, reported_;
  int quiet_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_INVENTORY_FILE_WATCH_H_
