#include "tests/chaos/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace polaris {
namespace {

// For how long the daemon's side of a stalled connection outlives the client's.
constexpr std::chrono::seconds kLinger(2);

sockaddr_in Loopback(const std::string& address) {
  const int port = std::stoi(address.substr(address.rfind(':') + 1));
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

int NewSocket() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  return descriptor;
}

bool Send(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(
        send(descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

}  // namespace

// One connection, with a thread for each direction.
class Proxy::Passage {
 public:
  Passage(Proxy& proxy, const Plan& plan, int client, int daemon)
      : proxy_(proxy), plan_(plan), client_(client), daemon_(daemon) {
    up_ = std::thread([this] { Carry(Plan::kToDaemon, client_, daemon_); });
    down_ = std::thread([this] { Carry(Plan::kToClient, daemon_, client_); });
  }

  ~Passage() {
    Cut();
    up_.join();
    down_.join();
  }

  void Cut() {
    std::lock_guard lock(mutex_);
    cut_ = true;
    was_cut_.notify_all();
    if (running_ == 0) return;
    shutdown(client_, SHUT_RDWR);
    shutdown(daemon_, SHUT_RDWR);
  }

  bool ended() {
    std::lock_guard lock(mutex_);
    return running_ == 0;
  }

 private:
  void Close() const {
    close(client_);
    close(daemon_);
  }

  void Pause(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    was_cut_.wait_for(lock, time, [this] { return cut_; });
  }

  void Carry(Plan::Direction direction, int from, int to) {
    std::vector<char> buffer(plan_.burst);
    bool armed = plan_.mishap != Plan::kNone && plan_.direction == direction;
    for (uint64_t carried = 0, bursts = 1;; ++bursts) {
      const ssize_t size =
          TEMP_FAILURE_RETRY(recv(from, buffer.data(), buffer.size(), 0));
      if (size <= 0) break;
      std::string_view bytes(buffer.data(), size);
      if (plan_.latency.count() > 0) Pause(plan_.latency);
      if (last_.exchange(direction) != direction &&
          direction == Plan::kToDaemon) {
        ++proxy_.turns_;
      }
      if (bursts == 2 * plan_.in_burst && plan_.mishap == Plan::kDelay &&
          !proxy_.calm_)
        Cut();
      const bool far_enough = carried + size > plan_.at;
      if (armed && (far_enough || bursts == plan_.in_burst) && !proxy_.calm_) {
        const size_t before = far_enough ? plan_.at - carried : plan_.at % size;
        armed = false;
        Send(to, bytes.substr(0, before));
        bytes.remove_prefix(before);
        Strike();
      }
      carried += size;
      // One direction ends when its sender does, not when its receiver does.
      if (!stalled_) Send(to, bytes);
    }
    if (direction == Plan::kToDaemon) {
      if (stalled_) Pause(kLinger);
      // The daemon gets a moment to act on what came late.
      if (plan_.mishap == Plan::kLate && !armed) Pause(plan_.pause);
      Cut();
    } else if (!stalled_) {
      Cut();
    }
    std::lock_guard lock(mutex_);
    if (--running_ == 0) Close();
  }

  void Strike() {
    ++proxy_.struck_[plan_.mishap];
    if (plan_.mishap == Plan::kCut) Cut();
    if (plan_.mishap == Plan::kStall) stalled_ = true;
    if (plan_.mishap == Plan::kLate) shutdown(client_, SHUT_WR);
    Pause(plan_.pause);
  }

  Proxy& proxy_;
  const Plan plan_;
  const int client_;
  const int daemon_;
  std::atomic<bool> stalled_ = false;
  std::atomic<Plan::Direction> last_ = Plan::kToDaemon;
  std::mutex mutex_;
  std::condition_variable was_cut_;
  bool cut_ = false;
  int running_ = 2;
  std::thread up_;
  std::thread down_;
};

Proxy::Proxy(const std::string& daemon, Planner planner,
             const std::string& listen)
    : daemon_(daemon), planner_(std::move(planner)), listener_(NewSocket()) {
  sockaddr_in name = Loopback(listen);
  socklen_t size = sizeof(name);
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  if (bind(listener_, generic, size) != 0 ||
      ::listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("the proxy cannot listen at " + listen);
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(name.sin_port));
  acceptor_ = std::thread([this] { Accept(); });
}

Proxy::~Proxy() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
}

void Proxy::CutAll() {
  std::lock_guard lock(mutex_);
  for (const auto& passage : passages_) passage->Cut();
}

void Proxy::Accept() {
  const sockaddr_in name = Loopback(daemon_);
  while (true) {
    const int client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (client < 0 && errno == EINVAL) return;
    if (client < 0) continue;
    const int daemon = NewSocket();
    if (connect(daemon, reinterpret_cast<const sockaddr*>(&name),
                sizeof(name)) != 0) {
      close(client);
      close(daemon);
      continue;
    }
    const Plan plan = planner_(connections_++);
    std::lock_guard lock(mutex_);
    std::erase_if(passages_, [](const auto& each) { return each->ended(); });
    passages_.push_back(std::make_unique<Passage>(*this, plan, client, daemon));
  }
}

}  // namespace polaris
