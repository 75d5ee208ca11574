#ifndef SUBPROCESS_PRIVATE_DAEMON_H_
#define SUBPROCESS_PRIVATE_DAEMON_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "subprocess/child.h"

namespace polaris {

// The folder that holds this program: the package's bin/.
std::filesystem::path ProgramFolder();

// Whether POLARIS_SERVER is set, and not blank.
bool UserNamesDaemons();

// Takes out of the environment the token and the TLS files, which are meant for
// another daemon than a private one.
void ForgetCredentials();

// A temporary folder that only this user can enter, and that goes with this
// object. Its path is short, and safe in a list of paths or addresses.
class PrivateFolder {
 public:
  static absl::StatusOr<std::unique_ptr<PrivateFolder>> Create();
  ~PrivateFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit PrivateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path path_;
};

// A polarisd with an emulated device, which lives as long as this object. It
// then stops at once, without waiting for sessions to end.
class PrivateDaemon {
 public:
  // Returns once it is ready. Unless `flags` has a --listen, it listens on a
  // Unix socket that only this user can reach.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(
      const std::vector<std::string>& flags,
      const std::filesystem::path& program = ProgramFolder() / "polarisd");

  // For POLARIS_SERVER.
  const std::string& address() const { return address_; }
  Child& process() { return *process_; }

 private:
  PrivateDaemon() = default;

  std::unique_ptr<PrivateFolder> folder_;
  std::optional<Child> process_;
  std::string address_;
};

}  // namespace polaris

#endif  // SUBPROCESS_PRIVATE_DAEMON_H_
