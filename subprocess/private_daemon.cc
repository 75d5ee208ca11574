#include "subprocess/private_daemon.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace polaris {
namespace {

// The path of a socket has at most 107 bytes.
constexpr size_t kLongestTemporaryFolder = 80;

std::string ReadLine(int descriptor) {
  std::string line;
  char c = 0;
  while (TEMP_FAILURE_RETRY(read(descriptor, &c, 1)) == 1 && c != '\n')
    line += c;
  return line;
}

}  // namespace

std::filesystem::path ProgramFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

bool UserNamesDaemons() {
  return !absl::StripAsciiWhitespace(
              absl::NullSafeStringView(std::getenv("POLARIS_SERVER")))
              .empty();
}

void ForgetCredentials() {
  for (const char* name :
       {"POLARIS_TOKEN_FILE", "POLARIS_TLS_CA", "POLARIS_TLS_CERT",
        "POLARIS_TLS_KEY", "POLARIS_RESERVATION"}) {
    unsetenv(name);
  }
}

absl::StatusOr<std::unique_ptr<PrivateFolder>> PrivateFolder::Create() {
  std::string parent(absl::NullSafeStringView(std::getenv("TMPDIR")));
  // These would split POLARIS_SERVER or LD_PRELOAD.
  if (!parent.starts_with('/') || parent.size() > kLongestTemporaryFolder ||
      parent.find_first_of(", :") != std::string::npos) {
    parent = "/tmp";
  }
  std::string folder = parent + "/polaris-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot make a folder in " + parent);
  }
  return std::unique_ptr<PrivateFolder>(new PrivateFolder(folder));
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const std::vector<std::string>& flags,
    const std::filesystem::path& program) {
  std::unique_ptr<PrivateDaemon> daemon(new PrivateDaemon);
  ASSIGN_OR_RETURN(daemon->folder_, PrivateFolder::Create());
  std::vector<std::string> arguments = {
      program, "--device=emulated", "--log_level=warning", "--drain_timeout=0",
      // It ends with its program, so that may pause for as long as it likes.
      "--max_session_grace=8760h",
      "--listen=unix:" + (daemon->folder_->path() / "socket").string()};
  arguments.insert(arguments.end(), flags.begin(), flags.end());

  int output[2];
  if (pipe2(output, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "pipe");
  const auto start = [&] {
    // Ctrl-C is for the user's program, which may still need its device.
    setsid();
    // A shell ignores it for a job in the background.
    std::signal(SIGINT, SIG_DFL);
    dup2(output[1], STDOUT_FILENO);
    return Child::Exec(arguments);
  };
  absl::StatusOr<Child> process = Child::Fork(start, SIGINT);
  close(output[1]);
  const std::string line = ReadLine(output[0]);
  close(output[0]);
  RETURN_IF_ERROR(process.status());
  daemon->process_.emplace(*std::move(process));

  absl::string_view address = line;
  if (!absl::ConsumePrefix(&address, "listening on ")) {
    return absl::UnavailableError("the private polarisd did not start");
  }
  daemon->address_ = std::string(address);
  return daemon;
}

}  // namespace polaris
