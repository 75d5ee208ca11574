#ifndef TESTS_SUPPORT_DAEMON_H_
#define TESTS_SUPPORT_DAEMON_H_

#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "polaris/client.h"
#include "subprocess/private_daemon.h"

namespace polaris {

// A real polarisd on loopback TCP, which POLARIS_SERVER names. Unless it was
// killed, it must stop cleanly at the end, so a sanitizer's report in it fails
// the test.
class Daemon {
 public:
  explicit Daemon(std::vector<std::string> flags = {}) {
    // The second lets a test that is not root look into /proc/PID.
    flags.insert(flags.begin(), {"--listen=127.0.0.1:0", "--allow_core_dumps"});
    daemon_ = PrivateDaemon::Start(flags, "server/polarisd").value();
    setenv("POLARIS_SERVER", address().c_str(), /*replace=*/1);
  }

  ~Daemon() {
    if (killed_) return;
    EXPECT_EQ(process().Stop(SIGTERM), 0);
  }

  const std::string& address() const { return daemon_->address(); }
  Child& process() { return daemon_->process(); }

  void Kill() {
    killed_ = true;
    process().Signal(SIGKILL);
    process().Wait();
  }

  // Device memory that all clients hold.
  uint64_t Used() const {
    uint64_t used = 0;
    for (const DeviceInfo& device : Client({address()}).ListDevices()) {
      for (const BankInfo& bank : device.banks) used += bank.used;
    }
    return used;
  }

 private:
  std::unique_ptr<PrivateDaemon> daemon_;
  bool killed_ = false;
};

// Matches a function that throws a polaris::Error with this code and text.
inline auto ThrowsError(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(testing::AllOf(
      testing::Property(&Error::code, code),
      testing::Property(&Error::what, testing::HasSubstr(text))));
}

inline std::string ReadAll(Queue& queue, const Buffer& buffer) {
  std::string bytes(buffer.size(), '?');
  queue.Read(bytes.data(), buffer, bytes.size());
  return bytes;
}

}  // namespace polaris

#endif  // TESTS_SUPPORT_DAEMON_H_
