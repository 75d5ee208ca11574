#ifndef CLIENT_TRANSPORT_CARRIER_H_
#define CLIENT_TRANSPORT_CARRIER_H_

#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "client/transport/channel.h"

namespace polaris::internal {

// A session has two connections, so that small commands and heartbeats do not
// wait behind bulk data.
enum class Route { kCommands, kBulk };

// Carries the calls of one session, and replaces its connections when they
// break. This is all that a queue sees of its session. Thread-safe. A status of
// NOT_FOUND means that the session is lost, which is for good.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // Fails if the session is known to be lost. Never waits.
  virtual absl::Status Check() = 0;

  // Waits for as long as reconnecting() is true.
  virtual absl::StatusOr<std::shared_ptr<Channel>> GetChannel(Route route) = 0;
  // One of the connections for the stripes of a large copy, which are made on
  // demand. Number 0 is that of Route::kBulk.
  virtual absl::StatusOr<std::shared_ptr<Channel>> GetBulkChannel(
      unsigned number) = 0;
  virtual bool reconnecting() = 0;
  // What a call on this route should be opened with.
  virtual Timeouts TimeoutsFor(Route route) = 0;

  // Takes the status of a call, and has its connection replaced if that is at
  // fault. Fails if the session is lost.
  virtual absl::Status Report(Channel& channel, const absl::Status& status) = 0;

  // An acknowledgement that is sent alone gets no reply, so it could be lost
  // unnoticed. This has it sent again after each reconnection.
  virtual void RepeatAcknowledgement(uint64_t queue, uint64_t sequence) = 0;

  // Gives the session up, and makes all its calls fail. Returns the status that
  // they fail with, which names the first reason that was given.
  virtual absl::Status Lose(absl::string_view reason) = 0;
};

// How long to pause before the next try, after so many have failed.
absl::Duration PauseAfter(int failures);

// Paces the repeats of something that keeps failing though its session lives.
class Backoff {
 public:
  explicit Backoff(Carrier& carrier) : carrier_(carrier) {}

  // Pauses before the next try. If there has been no progress for a minute, it
  // gives the session up instead, since a command may or may not have run.
  absl::Status PauseOrGiveUp(const absl::Status& failure);
  // Never gives up. It is for a daemon that is full, which will have room
  // again.
  absl::Status Pause();
  void NoteProgress() { failures_ = 0; }

 private:
  Carrier& carrier_;
  int failures_ = 0;
  Instant failing_since_;
};

// A unary call that does no harm if it is made twice. It is repeated after a
// broken connection.
absl::Status CallWithRetries(Carrier& carrier, const char* method,
                             const google::protobuf::MessageLite& request,
                             google::protobuf::MessageLite& response);

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_CARRIER_H_
