#include "server/rpc/memory_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/status.h"

namespace polaris::server {
namespace {

// Reads the message that waits, and acts on it.
absl::Status TakeHandover(int connection, HandoverTickets& tickets) {
  // With room for one more of each, to see that there are too many. The kernel
  // closes the descriptors that do not fit.
  char ticket[HandoverTickets::kBytes + 1];
  const ReceivedMessage message =
      ReceiveWithDescriptors<2>(connection, ticket, sizeof(ticket));
  if (message.size < 0) return Invalid("no message came in time");
  if (message.files.size() != 1) {
    return Invalid("the message must carry exactly one descriptor");
  }
  return tickets.Redeem({ticket, static_cast<size_t>(message.size)},
                        message.files[0].get());
}

}  // namespace

std::unique_ptr<MemorySocket> MemorySocket::Start(const Address& main,
                                                  Listener::Options options,
                                                  HandoverTickets& tickets) {
  if (!main.is_unix()) return nullptr;
  options.type = SOCK_SEQPACKET;
  const absl::StatusOr<Address> beside =
      Address::Parse(main.ToString() + kSuffix);
  auto listener = beside.ok()
                      ? Listener::Bind(*beside, options, absl::OkStatus())
                      : beside.status();
  if (!listener.ok()) {
    Log(LogLevel::kWarning, absl::StrCat("clients cannot share memory: ",
                                         listener.status().message()));
    return nullptr;
  }
  std::unique_ptr<MemorySocket> socket(new MemorySocket(tickets));
  socket->listener_ = *std::move(listener);
  socket->listener_->Start(
      [self = socket.get()](int /*listening*/, int connection) {
        self->Adopt(connection);
      });
  tickets.Open(kSuffix);
  return socket;
}

MemorySocket::~MemorySocket() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
    for (const Handover& handover : handovers_) {
      if (handover.silent) shutdown(handover.connection, SHUT_RD);
    }
  }
  changed_.SignalAll();
  listener_.reset();
  // The threads take the lock as they end, so they are joined without it.
  std::list<Handover> ending;
  MutexLock lock(mutex_);
  ending.swap(handovers_);
}

void MemorySocket::Adopt(int connection) {
  MutexLock lock(mutex_);
  const auto has_room = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    handovers_.remove_if(
        [](const Handover& handover) { return handover.over; });
    return stopping_ || handovers_.size() < kMostConnections;
  };
  if (!has_room()) {
    const auto oldest = std::ranges::find(handovers_, true, &Handover::silent);
    if (oldest != handovers_.end()) shutdown(oldest->connection, SHUT_RD);
    while (!has_room()) changed_.Wait(mutex_);
  }
  if (!stopping_) {
    Handover& handover = handovers_.emplace_back(Handover{connection});
    try {
      handover.thread = std::jthread([this, &handover] { Serve(handover); });
      return;
    } catch (const std::system_error&) {
      // No thread is to be had, and the client does without shared memory.
      handovers_.pop_back();
    }
  }
  lock.Unlock();
  close(connection);
}

void MemorySocket::Serve(Handover& handover) {
  pollfd wanted{handover.connection, POLLIN, 0};
  poll(&wanted, 1, std::chrono::milliseconds(kTimeToSend).count());
  MutexLock lock(mutex_);
  handover.silent = false;
  lock.Unlock();

  const absl::Status status = TakeHandover(handover.connection, tickets_);
  const absl::string_view answer = status.ok() ? "ok" : status.message();
  send(handover.connection, answer.data(), answer.size(), MSG_NOSIGNAL);
  close(handover.connection);

  lock.Lock();
  handover.over = true;
  changed_.SignalAll();
}

}  // namespace polaris::server
