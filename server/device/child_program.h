// Starting the programs that the package has for the daemon's own use.
#ifndef SERVER_DEVICE_CHILD_PROGRAM_H_
#define SERVER_DEVICE_CHILD_PROGRAM_H_

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris::server {

// Looks where the package has the program, and then where Bazel leaves it:
// `in_build`, which is relative to the running program's folder.
absl::StatusOr<std::string> FindChildProgram(const std::string& in_build);

// Starts `words[0]` in a session of its own, so that it has no terminal, with
// every signal unblocked and at its default. Its input is empty, and it gets
// `files` as its descriptors from 1 on.
absl::StatusOr<pid_t> StartChildProgram(std::vector<std::string> words,
                                        std::vector<std::string> environment,
                                        std::span<const int> files);

}  // namespace polaris::server

#endif  // SERVER_DEVICE_CHILD_PROGRAM_H_
