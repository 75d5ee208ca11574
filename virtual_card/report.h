// Lines from the driver, in any process of a run, to the `polarisctl run` that
// started them. It prints them, so they reach the user even if the program's
// own output is captured.
#ifndef VIRTUAL_CARD_REPORT_H_
#define VIRTUAL_CARD_REPORT_H_

#include <filesystem>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::virtual_card {

enum class Severity : char {
  // The program gets an error that it may well expect.
  kNotice = 'N',
  // The run has failed, whatever the program makes of it.
  kFailure = 'F',
};

// Returns true once the line is printed, or false if nobody listens.
bool Report(Severity severity, absl::string_view line);

// Reports a failure and exits. If several threads call this, only the first
// reports.
[[noreturn]] void EndProgram(absl::string_view line);

// polarisctl's end of the socket. Not thread-safe.
class ReportReader {
 public:
  static absl::StatusOr<std::unique_ptr<ReportReader>> Create(
      const std::filesystem::path& folder);
  ~ReportReader();

  // Readable when there is something to print.
  int descriptor() const { return socket_; }
  // Prints one report on stderr, unless it is a repeat. False if none waits.
  bool PrintNext();
  // Whether any report had Severity::kFailure.
  bool failed() const { return failed_; }

 private:
  explicit ReportReader(int socket) : socket_(socket) {}

  const int socket_;
  std::set<std::string> printed_;
  bool failed_ = false;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REPORT_H_
