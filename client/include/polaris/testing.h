// A private polarisd with an emulated device, for a program's own tests. It
// needs C++17, and suits any test framework:
//
//   class ModelTest : public testing::Test {
//    protected:
//     polaris::TestDaemon daemon_;
//   };
#ifndef POLARIS_TESTING_H_
#define POLARIS_TESTING_H_

#include <memory>
#include <string>
#include <vector>

#include "polaris/client.h"

#pragma GCC visibility push(default)

namespace polaris {

// While it lives, POLARIS_SERVER names it, and the variables for tokens and TLS
// are unset. So new contexts of polaris.h, new Clients and child processes all
// use it. Of several, the newest is used.
//
// The constructor and the destructor change the environment, so no other thread
// may be reading that or connecting.
class TestDaemon {
 public:
  // Runs the polarisd that was installed with this library, and returns when it
  // is ready. `flags` are the daemon's, such as "--emulated_memory=1MiB".
  // Throws Error if it does not start.
  explicit TestDaemon(const std::vector<std::string>& flags = {}) {
    polaris_test_daemon_t* handle = nullptr;
    internal::Check(polaris_test_daemon_start(internal::CStrings(flags).data(),
                                              flags.size(), &handle));
    handle_.reset(handle);
    address_ = polaris_test_daemon_address(handle);
  }
  TestDaemon(const TestDaemon&) = delete;
  TestDaemon& operator=(const TestDaemon&) = delete;
  // Stops the daemon. It also stops if this process ends in any other way.
  ~TestDaemon() = default;

  // For ClientOptions::server.
  const std::string& address() const { return address_; }

  // As Device::InjectFault().
  void InjectFault(Fault fault, int at_launch = 0, int device = 0) const {
    Client({address_}).OpenDevice(device).InjectFault(fault, at_launch);
  }

  // Ends the daemon without a word to its clients, as a crash would. They find
  // their sessions lost when their leases run out.
  void Kill() { polaris_test_daemon_kill(handle_.get()); }

 private:
  internal::Handle<polaris_test_daemon_t, polaris_test_daemon_destroy> handle_;
  std::string address_;
};

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_TESTING_H_
