// A network thread that is stuck, and a client that has stopped reading.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "grpc/health/v1/health.pb.h"
#include "server/rpc/connections.h"
#include "tests/access/fixture.h"

namespace polaris::server {
namespace {

using StallsTest = AccessFixture;

TEST_F(StallsTest, LivenessFailsWhileTheNetworkThreadIsStuck) {
  using grpc::health::v1::HealthCheckResponse;
  // The network thread reads the clock as it opens a session.
  std::atomic<bool> stuck = false;
  options_.sessions.now = [&stuck] {
    while (stuck) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return std::chrono::steady_clock::now();
  };
  options_.health_listen = Address{"", "127.0.0.1", 0};
  Start();
  const Visitor probe{grpc::CreateChannel(server_->health_address()->ToString(),
                                          grpc::InsecureChannelCredentials())};
  const auto serves = [&](const char* service) {
    grpc::health::v1::HealthCheckRequest request;
    request.set_service(service);
    return Ask<HealthCheckResponse>(probe, "/grpc.health.v1.Health/Check",
                                    request)
               .value()
               .status() == HealthCheckResponse::SERVING;
  };
  EXPECT_TRUE(serves("liveness"));
  stuck = true;
  auto opened =
      std::async(std::launch::async, [this] { InSession("a-secret"); });
  EXPECT_TRUE(Eventually([&] { return !serves("liveness"); }));
  EXPECT_FALSE(serves(""));
  stuck = false;
  opened.get();
  EXPECT_TRUE(Eventually([&] { return serves("liveness") && serves(""); }));
  server_.reset();
}

TEST(UnreadConnection, StaysOpenForAsLongAsASessionUsesIt) {
  constexpr std::chrono::seconds kTimeout(2);
  const auto listener = Listener::Bind({"", "127.0.0.1", 0},
                                       {.silence = kTimeout}, absl::OkStatus())
                            .value();
  std::promise<int> accepted;
  listener->Start([&](int /*listening*/, int connection) {
    accepted.set_value(connection);
  });
  SocketName name = listener->address().Resolve().value()[0];
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(connect(client, name.get(), name.size), 0);
  const int daemon = accepted.get_future().get();
  Connections connections(/*identify_users=*/false);
  ASSERT_TRUE(connections.Add(daemon));
  getsockname(client, reinterpret_cast<sockaddr*>(&name.storage), &name.size);
  const Peer peer = Peer::FromName(name);
  const auto stays_open = [&] {
    const std::string replies(kMiB, 'r');
    while (send(daemon, replies.data(), replies.size(), MSG_NOSIGNAL) > 0) {
    }
    connections.ExtendTimeoutsOfPausedClients(kTimeout, std::chrono::hours(1));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return connections.Find(peer)->IsOpen();
  };

  std::shared_ptr<const ClientConnection> in_session = connections.Find(peer);
  for (int i = 0; i < 50; ++i) ASSERT_TRUE(stays_open());
  in_session.reset();
  EXPECT_TRUE(Eventually([&] { return !stays_open(); }));
  close(client);
  close(daemon);
}

}  // namespace
}  // namespace polaris::server
