#ifndef CLIENT_REMOTE_LANE_H_
#define CLIENT_REMOTE_LANE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "client/remote/connection.h"

namespace polaris::internal {

// A queue of the daemon, with the Submit stream that feeds it. For one thread
// at a time.
//
// A command is sent again, under the same order, until it is answered or the
// session is lost. And since what was sent on a broken connection may still
// arrive at any time, a place that it named never goes to another command.
class Lane {
 public:
  Lane(Connection& connection, uint64_t queue)
      : connection_(connection), link_(connection.link()), queue_(queue) {}

  Connection& connection() const { return connection_; }

  // Adds a command to the batch, and returns its request for the caller to fill
  // in, as in Add(&v1::Command::mutable_free).
  template <typename Request>
  Request& Add(Request* (v1::Command::*place)()) {
    Request& request = *(NewCommand().*place)();
    Stamp(*request.mutable_order());
    return request;
  }

  // Sends the batch and waits for all of it. Returns its first failure, or else
  // the last command's result, which is valid until the next Run().
  absl::StatusOr<const v1::Result*> Run();

  // Drops a batch that was not sent.
  void Discard() { batch_.clear_commands(); }

  // Gives the next place to a copy that travels on a stream of its own. One of
  // the following four functions must then settle it.
  absl::Status BeginCopy(v1::Order& order);
  // Its first call succeeded. A download must be acknowledged.
  void EndCopy(bool acknowledge);
  // Asks the daemon, after a call that failed. Returns the copy's result, or
  // nothing if it has not ended, and so is not settled.
  absl::StatusOr<std::optional<absl::Status>> AskAboutCopy();
  // The daemon turned its only call away.
  absl::Status SkipCopy();
  // Leaves a download unfinished for good, by moving to a new queue. Returns
  // false, and settles nothing, if there is none to spare.
  bool AbandonCopy();

 private:
  v1::Command& NewCommand();
  void Stamp(v1::Order& order) const;
  // Fails if the session is lost, or if the daemon would not take the last
  // command. `failure` gets the first that it took and that failed.
  absl::Status Deliver(absl::Status& failure);
  // One try, which fails only if the stream does.
  absl::Status Exchange(const grpc::ByteBuffer& wire, uint64_t last,
                        absl::Status& failure);
  // Makes sure that `stream_` is on the current connection.
  absl::Status Attach();

  Connection& connection_;
  Link& link_;
  uint64_t queue_;
  // The last command whose result has arrived.
  uint64_t answered_ = 0;
  // The daemon skips commands until a wait clears the failure.
  bool failed_ = false;
  // The wait that does so, which reports the failure once more.
  uint64_t clearing_wait_ = 0;
  // Whether the batch asks about a copy.
  bool asking_ = false;
  std::shared_ptr<Channel> channel_;
  std::unique_ptr<Stream> stream_;
  v1::SubmitRequest batch_;
  v1::SubmitResponse response_;
};

// Runs `work`. An exception from it, such as std::bad_alloc, would leave
// unknown how far a queue has got, so it takes the session with it.
template <typename Work>
absl::Status WithoutUnwinding(Link& link, Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return link.Lose(error.what());
  }
}

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_LANE_H_
