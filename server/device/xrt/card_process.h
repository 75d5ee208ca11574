#ifndef SERVER_DEVICE_XRT_CARD_PROCESS_H_
#define SERVER_DEVICE_XRT_CARD_PROCESS_H_

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/xrt/card_protocol.h"

namespace polaris::server::xrt_backend {

// A polaris-card process, which alone has XRT and the card open. The driver
// kills such a process when the card resets, and XRT can crash, abort or hang.
// Any of those ends it, and then the card counts as lost. Thread-safe.
class CardProcess {
 public:
  struct Options {
    // Empty for the package's.
    std::string program = {};
    // How long XRT may take over a call that moves little data.
    std::chrono::milliseconds call_limit = std::chrono::seconds(30);
  };

  static absl::StatusOr<std::unique_ptr<CardProcess>> Start(
      const std::string& bdf, const Options& options);
  // Kills the process, and waits a while for the driver to let go of it.
  ~CardProcess();

  // Sends a request, with `file` if there is one, and waits for the reply. The
  // process is ended if the card is lost, or if the reply is overdue.
  absl::StatusOr<wire::Reply> Call(const wire::Request& request, int file = -1);

  // Reads as closed once the process has ended.
  int launch_socket() const { return launches_.get(); }
  uint64_t NewBufferNumber() { return ++buffers_made_; }

  // UNAVAILABLE, with the cause, once the process is known to have ended.
  absl::Status status() const;
  // Kills the process, unless it has ended already. Returns status().
  absl::Status EndBecause(absl::string_view what_card_did);
  // As EndBecause(), for a cause that polaris-card has reported.
  absl::Status End(const absl::Status& loss);
  // For a socket that has closed. Finds out why, and returns status().
  absl::Status OnHangUp();

 private:
  CardProcess(std::string bdf, Span call_limit)
      : bdf_(std::move(bdf)), call_limit_(call_limit) {}

  void LogOutput() const;
  Span LimitFor(const wire::Request& request) const;
  absl::StatusOr<wire::Reply> Exchange(int line, const wire::Request& request,
                                       int file);
  // Returns the process's wait status, or nothing if it outlasts `limit`.
  std::optional<int> Reap(Span limit) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string bdf_;
  const Span call_limit_;
  Descriptor output_;
  std::thread output_logger_;
  Descriptor launches_;
  std::array<Descriptor, wire::kLines> lines_;
  std::atomic<uint64_t> buffers_made_ = 0;

  mutable Mutex mutex_;
  CondVar line_returned_;
  std::vector<int> idle_lines_ ABSL_GUARDED_BY(mutex_);
  // 0 once the process has been reaped.
  pid_t pid_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<int> wait_status_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_PROCESS_H_
