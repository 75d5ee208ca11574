#ifndef CLIENT_REMOTE_LANE_H_
#define CLIENT_REMOTE_LANE_H_

#include <cstdint>
#include <memory>

#include "client/remote/connection.h"

namespace polaris::internal {

// A queue of the daemon, with the Submit stream that feeds it. For one thread
// at a time.
class Lane {
 public:
  explicit Lane(Connection& connection)
      : connection_(connection), queue_(connection.NewQueueId()) {}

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

 private:
  v1::Command& NewCommand();
  void Stamp(v1::Order& order) const;
  // Fails only if the stream does. `failure` gets the first failed command.
  absl::Status Exchange(const grpc::ByteBuffer& wire, uint64_t last,
                        absl::Status& failure);

  Connection& connection_;
  uint64_t queue_;
  // The last command whose result has arrived.
  uint64_t answered_ = 0;
  // The daemon skips commands until a wait clears the failure.
  bool failed_ = false;
  // Whether a batch was sent and not fully answered.
  bool in_doubt_ = false;
  std::unique_ptr<Stream> stream_;
  v1::SubmitRequest batch_;
  v1::SubmitResponse response_;
};

}  // namespace polaris::internal

#endif  // CLIENT_REMOTE_LANE_H_
