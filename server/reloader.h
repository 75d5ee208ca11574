#ifndef SERVER_RELOADER_H_
#define SERVER_RELOADER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/alarm.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/inventory/file_watch.h"

namespace polaris::server {

// Has a file or a folder read again when it changes, or on request. It has a
// thread of its own, so a slow volume holds up nothing else.
class Reloader {
 public:
  // Whether a change to a file in place counts, or only its replacement.
  enum class Edits { kCount, kWaitForRequest };

  // Create it before the first reading, so that no change is missed.
  Reloader(std::string path, Edits edits)
      : path_(std::move(path)), edits_(edits), watch_(path_) {}

  // With an empty path, `reload` is never called.
  void Start(std::function<void()> reload) {
    if (path_.empty()) return;
    reload_ = std::move(reload);
    alarm_.RingBy(SteadyNow() + kInterval);
    alarm_.Start();
  }

  void Request() {
    requested_ = true;
    alarm_.RingBy(SteadyNow());
  }

  // Waits for a reading in progress.
  void Stop() { alarm_.Stop(); }

 private:
  static constexpr auto kInterval = std::chrono::seconds(1);

  void Look() {
    if (requested_.exchange(false)) {
      watch_.Reset();
      reload_();
    } else if (const FileWatch::Change change = watch_.Look();
               change == FileWatch::Change::kEdited &&
               edits_ == Edits::kWaitForRequest) {
      Log(LogLevel::kWarning,
          absl::StrCat(path_,
                       " was changed in place, and may be half written; send "
                       "SIGHUP to have it read"));
    } else if (change != FileWatch::Change::kNone) {
      reload_();
    }
    alarm_.RingBy(SteadyNow() + kInterval);
  }

  const std::string path_;
  const Edits edits_;
  FileWatch watch_;
  std::function<void()> reload_;
  std::atomic<bool> requested_ = false;
  Alarm alarm_{[this] { Look(); }};
};

}  // namespace polaris::server

#endif  // SERVER_RELOADER_H_
