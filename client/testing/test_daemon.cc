#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <map>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/mutex.h"
#include "base/text.h"
#include "client/boundary/errors.h"
#include "client/compat/runtime.h"
#include "subprocess/private_daemon.h"

namespace polaris {
namespace {

// Found as the library is loaded, since the loader's name for it may be
// relative to a working directory that tests then leave.
const std::filesystem::path& InstalledDaemon() {
  static const auto* const path = [] {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&InstalledDaemon), &library);
    std::error_code ignored;
    const std::filesystem::path file =
        std::filesystem::weakly_canonical(library.dli_fname, ignored);
    return new std::filesystem::path(file.parent_path().parent_path() /
                                     "bin/polarisd");
  }();
  return *path;
}

__attribute__((constructor)) void FindInstalledDaemon() { InstalledDaemon(); }

// Points the process's settings at the newest daemon, and puts them back when
// the last has gone. Daemons may go in any order.
class Redirection {
 public:
  static Redirection& Get() {
    static auto* const instance = new Redirection;
    return *instance;
  }

  void Add(const std::string& address) {
    MutexLock lock(mutex_);
    if (addresses_.empty()) {
      for (auto& [name, value] : original_) {
        const char* set = std::getenv(name.c_str());
        value = set ? std::optional<std::string>(set) : std::nullopt;
      }
    }
    addresses_.push_back(address);
    Apply();
  }

  void Remove(const std::string& address) {
    MutexLock lock(mutex_);
    const bool in_use = addresses_.back() == address;
    std::erase(addresses_, address);
    if (in_use) Apply();
  }

 private:
  void Apply() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (const auto& [name, value] : original_) {
      if (addresses_.empty() && value) {
        setenv(name.c_str(), value->c_str(), /*replace=*/1);
      } else {
        unsetenv(name.c_str());
      }
    }
    if (!addresses_.empty()) {
      setenv("POLARIS_SERVER", addresses_.back().c_str(), /*replace=*/1);
    }
    try {
      compat::Runtime::Get().Reset();
    } catch (const Error&) {
      // The library is unusable in this process, and each call will say why.
    }
  }

  Mutex mutex_;
  std::vector<std::string> addresses_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::optional<std::string>> original_ ABSL_GUARDED_BY(
      mutex_) = {{"POLARIS_RESERVATION", {}}, {"POLARIS_SERVER", {}},
                 {"POLARIS_TLS_CA", {}},      {"POLARIS_TLS_CERT", {}},
                 {"POLARIS_TLS_KEY", {}},     {"POLARIS_TOKEN_FILE", {}}};
};

}  // namespace

}  // namespace polaris

struct polaris_test_daemon_t {
  ~polaris_test_daemon_t() {
    daemon.reset();
    stopped.set_value();
  }

  const pid_t owner = getpid();
  std::unique_ptr<polaris::PrivateDaemon> daemon;
  bool redirects = false;
  std::promise<void> stopped;
  // A child is signalled when the thread that started it ends, and the caller's
  // may end first.
  std::jthread parent;
};

namespace polaris {
namespace {

std::unique_ptr<polaris_test_daemon_t> Start(std::vector<std::string> flags) {
  if (access(InstalledDaemon().c_str(), X_OK) != 0) {
    throw Error(ErrorCode::kUnavailable,
                "there is no " + Quoted(InstalledDaemon().string()) +
                    "; keep the package's bin/ beside its lib/, or under Bazel "
                    "depend on @polaris//:testing");
  }
  // With a --listen, other users may reach it.
  if (std::ranges::none_of(flags, [](const std::string& flag) {
        return absl::StrContains(flag, "-listen");
      })) {
    flags.insert(flags.begin(), {"--trust_kernels", "--private_devices"});
  }
  auto state = std::make_unique<polaris_test_daemon_t>();
  std::packaged_task start(
      [&] { return PrivateDaemon::Start(flags, InstalledDaemon()); });
  auto started = start.get_future();
  state->parent =
      std::jthread([start = std::move(start),
                    stopped = state->stopped.get_future()]() mutable {
        start();
        stopped.wait();
      });
  auto daemon = started.get();
  if (!daemon.ok()) {
    throw Error(ErrorCode::kUnavailable,
                std::string(daemon.status().message()) + "; see stderr");
  }
  state->daemon = *std::move(daemon);
  return state;
}

}  // namespace
}  // namespace polaris

using polaris::c_api::Catch;

polaris_error_t* polaris_test_daemon_start(const char* const* flags,
                                           size_t flag_count,
                                           polaris_test_daemon_t** daemon) {
  return polaris::c_api::Create(daemon, [&] {
    auto started =
        polaris::Start(polaris::c_api::Texts(flags, flag_count, "a flag"));
    polaris::Redirection::Get().Add(started->daemon->address());
    started->redirects = true;
    return started.release();
  });
}

polaris_error_t* polaris_test_daemon_start_aside(
    const char* const* flags, size_t flag_count,
    polaris_test_daemon_t** daemon) {
  return polaris::c_api::Create(daemon, [&] {
    return polaris::Start(polaris::c_api::Texts(flags, flag_count, "a flag"))
        .release();
  });
}

const char* polaris_test_daemon_address(const polaris_test_daemon_t* daemon) {
  return daemon == nullptr ? "" : daemon->daemon->address().c_str();
}

void polaris_test_daemon_kill(polaris_test_daemon_t* daemon) {
  if (daemon == nullptr) return;
  daemon->daemon->process().Signal(SIGKILL);
  daemon->daemon->process().Wait();
}

void polaris_test_daemon_destroy(polaris_test_daemon_t* daemon) {
  // A forked child, such as a death test, leaves its parent's daemon alone.
  if (daemon == nullptr || getpid() != daemon->owner) return;
  const std::unique_ptr<polaris_test_daemon_t> owned(daemon);
  if (!daemon->redirects) return;
  const std::string& address = daemon->daemon->address();
  // Queued calls might be behind a launch that hangs. This fails only if the
  // library is unusable in this process, and has nothing queued.
  polaris_error_destroy(Catch([&] {
    polaris::compat::Runtime::Get().pipelined_calls().Abandon(address);
  }));
  polaris_error_destroy(
      Catch([&] { polaris::Redirection::Get().Remove(address); }));
}
