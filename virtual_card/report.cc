#include "virtual_card/report.h"

#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "virtual_card/driver_api.h"

namespace polaris::virtual_card {
namespace {

// After so many, only the first failure is printed.
constexpr size_t kMostLines = 20;
constexpr size_t kLongestRecord = 2048;
// Neither end waits longer for one that is stopped.
constexpr timeval kSocketTimeout = {1, 0};

void PrintLine(absl::string_view line) {
  std::fprintf(stderr, "polarisctl: %s\n", Printable(line).c_str());
}

// Calls bind or connect with the folder's address.
bool AtFolder(decltype(connect) call, int socket, const std::string& folder) {
  sockaddr_un address{AF_UNIX, {}};
  const std::string path = folder + "/reports";
  errno = ENAMETOOLONG;
  return path.copy(address.sun_path, sizeof(address.sun_path) - 1) ==
             path.size() &&
         call(socket, reinterpret_cast<sockaddr*>(&address), sizeof(address)) ==
             0;
}

void LimitWaits(int socket) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket, SOL_SOCKET, option, &kSocketTimeout,
               sizeof(kSocketTimeout));
  }
}

}  // namespace

bool Report(Severity severity, absl::string_view line) {
  const char* folder = std::getenv(kFolderVariable);
  if (folder == nullptr) return false;
  std::string record(1, static_cast<char>(severity));
  absl::StrAppend(&record, line.substr(0, kLongestRecord - 1));
  const int reader = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  LimitWaits(reader);
  const bool sent =
      AtFolder(connect, reader, folder) &&
      send(reader, record.data(), record.size(), MSG_NOSIGNAL) > 0;
  // The reader hangs up once the line is out, ahead of XRT's own complaints.
  if (sent) recv(reader, record.data(), 1, 0);
  close(reader);
  return sent;
}

void EndProgram(absl::string_view line) {
  static std::atomic<bool> ending = false;
  while (ending.exchange(true)) pause();
  std::fflush(stdout);
  if (!Report(Severity::kFailure, line)) PrintLine(line);
  // Exit handlers would wait for XRT's threads, of which this may be one.
  _exit(1);
}

absl::StatusOr<std::unique_ptr<ReportReader>> ReportReader::Create(
    const std::filesystem::path& folder) {
  std::unique_ptr<ReportReader> reader(new ReportReader(
      socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  if (AtFolder(bind, reader->socket_, folder) &&
      listen(reader->socket_, SOMAXCONN) == 0) {
    return reader;
  }
  return absl::ErrnoToStatus(errno,
                             "cannot make a socket in " + folder.string());
}

ReportReader::~ReportReader() { close(socket_); }

bool ReportReader::PrintNext() {
  const int sender = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
  if (sender < 0) return false;
  LimitWaits(sender);
  char record[kLongestRecord];
  if (const ssize_t size = recv(sender, record, sizeof(record), 0); size > 0) {
    const std::string line(record + 1, size - 1);
    const bool first_failure =
        Severity{record[0]} == Severity::kFailure && !failed_;
    if ((printed_.size() < kMostLines || first_failure) &&
        printed_.insert(line).second) {
      PrintLine(line);
    }
    failed_ = failed_ || first_failure;
  }
  close(sender);
  return true;
}

}  // namespace polaris::virtual_card
