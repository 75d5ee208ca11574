// Names, dead ends and client processes for the tests of pools.
#ifndef TESTS_POOL_RIG_H_
#define TESTS_POOL_RIG_H_

#include <string>
#include <vector>

namespace polaris {

// Makes `name`, which must end in ".test", lead to these numeric addresses in
// this process. No such name is ever looked up in DNS.
void SetAddresses(const std::string& name, std::vector<std::string> addresses);
// How often `name` has been looked up since SetAddresses().
int LookUpsSinceChange(const std::string& name);

// A port on loopback at which no daemon answers.
class DeadEnd {
 public:
  enum Kind { kRefuses, kAcceptsAndSaysNothing, kDropsPackets };

  explicit DeadEnd(Kind kind);
  ~DeadEnd();
  DeadEnd(const DeadEnd&) = delete;
  DeadEnd& operator=(const DeadEnd&) = delete;

  const std::string& address() const { return address_; }

 private:
  int listener_;
  int filler_ = -1;
  std::string address_;
};

enum ClientOutcome {
  kUndisturbed = 0,
  // It lost its session with the daemon at `victim`, and a new context worked.
  kRecovered = 10,
  kBroken = 11,
};

// A Polaris program that hard-codes device 0. `start` and `check` number pipes,
// whose ends it waits for, each time after writing a byte to its output. It
// stores data on the device after the first, and reads it after the second.
ClientOutcome RunClient(const char* start, const char* check,
                        const char* victim);

}  // namespace polaris

#endif  // TESTS_POOL_RIG_H_
