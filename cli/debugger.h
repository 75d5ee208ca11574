#ifndef CLI_DEBUGGER_H_
#define CLI_DEBUGGER_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "subprocess/child.h"

namespace polaris::cli {

// Attaches gdb to the first worker of a private daemon that has a given kernel,
// before that runs. gdb has the terminal until it ends. Not thread-safe.
class Debugger {
 public:
  // `kernel` is the name of a kernel or of a compute unit.
  static absl::StatusOr<std::unique_ptr<Debugger>> Create(
      const std::filesystem::path& folder, const std::string& kernel);

  // For the daemon's --debugger_socket.
  const std::string& socket_path() const { return socket_path_; }
  // Readable when Attend() has a worker to answer.
  int descriptor() const { return listener_.get(); }

  // Answers a worker if one waits, and takes the terminal back if gdb has
  // ended.
  void Attend();
  // Waits for gdb to end. Fails if no worker had the kernel.
  absl::Status Finish();

 private:
  Debugger(std::string socket_path, std::string kernel)
      : socket_path_(std::move(socket_path)), kernel_(std::move(kernel)) {}

  void Attach(pid_t worker, const std::string& function);
  void TakeTerminalBack();

  const std::string socket_path_;
  const std::string kernel_;
  Descriptor listener_;
  std::optional<Child> gdb_;
  bool gave_terminal_ = false;
};

}  // namespace polaris::cli

#endif  // CLI_DEBUGGER_H_
