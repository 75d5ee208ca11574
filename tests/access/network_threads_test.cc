#include "server/rpc/network_threads.h"

#include <array>
#include <atomic>
#include <thread>

#include "tests/support/testing.h"

namespace polaris::server {
namespace {

TEST(NetworkThreads, AnotherPollsOnlyWhileSeveralConnectionsCarryBulkData) {
  using enum NetworkThreads::Role;
  std::atomic<bool> serving = true;
  std::atomic<NetworkThreads::Role> role_of_first = kFirst;
  std::atomic<int> extra_polls = 0;
  NetworkThreads threads(2, [&](NetworkThreads::Role role) {
    if (role == kExtra) {
      ++extra_polls;
    } else {
      role_of_first = role;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return serving.load();
  });
  const std::array<char, 8> connections = {};
  for (int i = 0; i < 20; ++i) {
    threads.NoteBulk(connections.data(), SteadyNow());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(extra_polls, 0);
  EXPECT_TRUE(Eventually([&] {
    for (const char& each : connections) threads.NoteBulk(&each, SteadyNow());
    return extra_polls > 0 && role_of_first == kFirst;
  }));
  EXPECT_TRUE(Eventually([&] { return role_of_first == kAlone; }));
  serving = false;
}

}  // namespace
}  // namespace polaris::server
