// What connections and calls may hold without being anyone's, and health.
#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "grpc/health/v1/health.pb.h"
#include "tests/access/fixture.h"

namespace polaris::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using std::chrono::milliseconds;

// The start of HTTP/2 with empty settings, and a ping.
constexpr absl::string_view kPreface(
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33);
constexpr absl::string_view kPing("\0\0\10\6\0\0\0\0\0keepopen", 17);

constexpr char kCheck[] = "/grpc.health.v1.Health/Check";
constexpr char kWatch[] = "/grpc.health.v1.Health/Watch";

// A bare TCP connection to the test's daemon, from a loopback address.
class Socket {
 public:
  explicit Socket(const Server& server, const char* from = "127.0.0.1") {
    const SocketName own = Address{"", from, 0}.Resolve().value()[0];
    const SocketName far = server.address().Resolve().value()[0];
    EXPECT_EQ(bind(socket_, own.get(), own.size), 0);
    EXPECT_EQ(connect(socket_, far.get(), far.size), 0);
  }
  Socket(const Socket&) = delete;
  ~Socket() { close(socket_); }

  int get() const { return socket_; }
  bool Send(absl::string_view bytes) const {
    return send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
           static_cast<ssize_t>(bytes.size());
  }
  bool IsCut(milliseconds wait = milliseconds(20'000)) const {
    pollfd event{socket_, POLLRDHUP, 0};
    return poll(&event, 1, static_cast<int>(wait.count())) == 1;
  }
  // A plaintext gRPC client on this connection.
  Visitor Speak(const std::string& authorization = "") const {
    fcntl(socket_, F_SETFL, O_NONBLOCK);
    return {grpc::CreateInsecureChannelFromFd("test", dup(socket_)),
            authorization};
  }

 private:
  const int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

int OpenDescriptors() {
  const std::filesystem::directory_iterator all("/proc/self/fd");
  return static_cast<int>(std::distance(begin(all), end(all)));
}

using StrangersTest = AccessFixture;

TEST_F(StrangersTest, AHandshakeThatNeverEndsIsCut) {
  options_.handshake_timeout = milliseconds(200);
  for (const bool tls : {true, false}) {
    if (!tls) options_.tls = {};
    Start();
    const Socket silent(*server_);
    EXPECT_TRUE(silent.IsCut());
  }
}

TEST_F(StrangersTest, FailedHandshakesFloodNoLogAndLeaveNoDescriptor) {
  Start();
  const int before = OpenDescriptors();
  CapturedLog log;
  for (int i = 0; i < 50; ++i) {
    const Socket plain(*server_);
    ASSERT_TRUE(plain.Send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
    ASSERT_TRUE(plain.IsCut());
  }
  EXPECT_LE(log.Count("\n"), 5) << log.text();
  EXPECT_TRUE(Eventually([&] { return OpenDescriptors() <= before; }));
}

TEST_F(StrangersTest, AFloodOfConnectionsDisplacesOnlyItself) {
  options_.unauthenticated = 4;
  options_.handshake_timeout = std::chrono::minutes(10);
  options_.tls = {};
  Start();
  const Socket known(*server_);
  const Visitor alice = known.Speak("Bearer a-secret");
  ASSERT_THAT(Ask(alice, "ListDevices"), IsOk());
  const Socket elsewhere(*server_, "127.0.0.2");
  std::deque<Socket> flood;
  for (int i = 0; i < 20; ++i) flood.emplace_back(*server_);
  for (int i = 0; i < 17; ++i) ASSERT_TRUE(flood[i].IsCut()) << i;
  EXPECT_FALSE(flood[17].IsCut({}) || elsewhere.IsCut({}));
  EXPECT_THAT(Ask(alice, "ListDevices"), IsOk());
  EXPECT_THAT(Ask(Connect("b-secret"), "ListDevices"), IsOk());
}

TEST_F(StrangersTest, OnlyATenantMaySendMuch) {
  Start();
  HealthCheckRequest large;
  large.mutable_service()->resize(7 * kMiB, 'x');
  // More than the limit in all.
  const auto send = [&](const Visitor& visitor) {
    absl::Status status = absl::ResourceExhaustedError("");
    for (int i = 0; i < 12 && absl::IsResourceExhausted(status); ++i) {
      status = Ask(visitor, kCheck, large).status();
    }
    return status;
  };
  EXPECT_THAT(send(InSession("a-secret")), IsExhausted("limit of 65536"));
  EXPECT_THAT(send(Connect()), IsUnavailable());
  EXPECT_THAT(Ask(Connect(), kCheck), IsOk());
}

TEST_F(StrangersTest, HealthFollowsTheDevices) {
  WriteConfig("tenant { name: 'operator' $0 administrator: true }");
  Start();
  const Visitor stranger = Connect();
  RawCall watch(stranger, kWatch);
  ASSERT_TRUE(watch.Write(HealthCheckRequest()));
  const auto expect = [&](HealthCheckResponse::ServingStatus status) {
    HealthCheckResponse watched;
    ASSERT_TRUE(watch.Read(watched));
    EXPECT_EQ(watched.status(), status);
    EXPECT_EQ(Ask<HealthCheckResponse>(stranger, kCheck).value().status(),
              status);
  };
  const auto inject = [&](const v1::InjectFaultRequest& fault) {
    return Ask(Connect("a-secret"), "InjectFault", fault);
  };
  expect(HealthCheckResponse::SERVING);
  ASSERT_THAT(inject(Text("fault: FAULT_UNPLUG")), IsOk());
  expect(HealthCheckResponse::NOT_SERVING);
  ASSERT_THAT(inject(Text("fault: FAULT_PLUG")), IsOk());
  expect(HealthCheckResponse::SERVING);
}

TEST_F(StrangersTest, HealthWatchesMakeRoomForANewProbe) {
  Start();
  const Visitor stranger = Connect();
  std::deque<RawCall> watches;
  for (uint64_t i = 0; i < limits::kHealthCalls; ++i) {
    HealthCheckResponse response;
    RawCall& watch = watches.emplace_back(stranger, kWatch);
    ASSERT_TRUE(watch.Write(HealthCheckRequest()) && watch.Read(response));
  }
  EXPECT_THAT(Ask(stranger, kCheck), IsOk());
  EXPECT_THAT(watches[0].Finish(), IsExhausted("limit of 1024 open health"));
}

TEST_F(StrangersTest, KeepalivePingsAreWelcome) {
  options_.tls = {};
  Start();
  const Socket client(*server_);
  ASSERT_TRUE(client.Send(kPreface));
  // By default, gRPC hangs up at the fourth.
  for (int i = 0; i < 4; ++i) {
    ASSERT_TRUE(client.Send(kPing));
    ASSERT_FALSE(client.IsCut(milliseconds(900)));
  }
}

TEST_F(StrangersTest, AVanishedPeerLeavesOnlyItsSessionAndAQuietOneStays) {
  options_.socket.silence = std::chrono::seconds(2);
  options_.tls = {};
  Start();
  // Its process says no more, as in a debugger, but its machine answers.
  const Socket stopped(*server_);
  ASSERT_TRUE(stopped.Send(kPreface));

  const Socket vanishing(*server_);
  Visitor alice = vanishing.Speak("Bearer a-secret");
  ASSERT_THAT(Open(alice), IsOk());
  const RawCall stream(alice, "Submit");
  ASSERT_THAT(Ask(alice, "RenewSession"), IsOk());
  const int before = OpenDescriptors();
  // From here on, the socket drops every packet, as none has so high a TTL.
  const int ttl = 255;
  ASSERT_EQ(
      setsockopt(vanishing.get(), IPPROTO_IP, IP_MINTTL, &ttl, sizeof(ttl)), 0);
  EXPECT_TRUE(Eventually([&] { return OpenDescriptors() < before; }));
  EXPECT_FALSE(stopped.IsCut(milliseconds(1000)));
  alice.channel = Connect().channel;
  EXPECT_THAT(Ask(alice, "RenewSession"), IsOk());
}

}  // namespace
}  // namespace polaris::server
