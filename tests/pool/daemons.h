// What the tests of pools do with their daemons.
#ifndef TESTS_POOL_DAEMONS_H_
#define TESTS_POOL_DAEMONS_H_

#include <array>
#include <csignal>
#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {

using Strings = std::vector<std::string>;

inline constexpr char kSlowDrain[] = "--drain_timeout=1h";

template <typename... Servers>
std::string ListOf(const Servers&... servers) {
  return absl::StrJoin({servers.address()...}, ",");
}

inline std::string PortOf(const Daemon& daemon) {
  return daemon.address().substr(daemon.address().rfind(':'));
}

inline Strings ServersOf(const Client& client) {
  const std::vector<DeviceInfo> devices = client.ListDevices();
  Strings servers;
  servers.reserve(devices.size());
  for (const DeviceInfo& device : devices) {
    EXPECT_EQ(device.id, std::ssize(servers));
    servers.push_back(device.server);
  }
  return servers;
}

// Leaves out the one that asks.
inline int SessionsAt(const Daemon& daemon) {
  return Client({daemon.address()}).OpenDevice().info().sessions - 1;
}

// Sessions that do nothing.
inline std::list<Client> Occupy(const Daemon& daemon, int sessions) {
  std::list<Client> clients;
  while (std::ssize(clients) < sessions) {
    clients.emplace_back(ClientOptions{daemon.address()});
  }
  return clients;
}

// It must have kSlowDrain, and drains for as long as the result lives.
inline Client Drain(Daemon& daemon) {
  Client holder({daemon.address()});
  daemon.process().Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] {
    try {
      return Client({daemon.address()}).lost();
    } catch (const Error&) {
      return true;
    }
  }));
  return holder;
}

// Returns the server of a device that can add.
inline std::string Exercise(const Device& device) {
  std::array<int32_t, 2> values = {1, 2};
  const Buffer buffer = device.Malloc(sizeof(values));
  Queue queue = device.CreateQueue();
  queue.Write(buffer, values.data(), sizeof(values));
  queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, values.size()});
  queue.Read(values.data(), buffer, sizeof(values));
  EXPECT_THAT(values, testing::ElementsAre(2, 4));
  return device.info().server;
}

}  // namespace polaris

#endif  // TESTS_POOL_DAEMONS_H_
