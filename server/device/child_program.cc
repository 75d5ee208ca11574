#include "server/device/child_program.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/descriptors.h"

namespace polaris::server {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

}  // namespace

absl::StatusOr<std::string> FindChildProgram(const std::string& in_build) {
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  const std::string built = folder / in_build;
  const std::string installed = folder.parent_path() / "lib/polaris" /
                                std::filesystem::path(in_build).filename();
  for (const std::string& path : {installed, built}) {
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return absl::InternalError(
      absl::StrCat(installed, " is missing; install the whole package"));
}

absl::StatusOr<pid_t> StartChildProgram(std::vector<std::string> words,
                                        std::vector<std::string> environment,
                                        std::span<const int> files) {
  // Copies with high numbers keep posix_spawn from overwriting one descriptor
  // while it places another.
  std::vector<Descriptor> copies;
  for (const int file : files) {
    const int first_high = static_cast<int>(files.size()) + 1;
    if (!copies.emplace_back(fcntl(file, F_DUPFD_CLOEXEC, first_high))) {
      return CouldNot("start " + words[0]);
    }
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                   O_RDONLY, 0);
  int number = STDIN_FILENO;
  for (const Descriptor& copy : copies) {
    posix_spawn_file_actions_adddup2(&actions, copy.get(), ++number);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID |
                                            POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, words[0].c_str(), &actions, &attributes,
                  Pointers(words).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return CouldNot("start " + words[0], error);
  return pid;
}

}  // namespace polaris::server
