#ifndef CLIENT_QUEUE_SUBMIT_STREAM_H_
#define CLIENT_QUEUE_SUBMIT_STREAM_H_

#include <memory>

#include "base/mutex.h"
#include "client/transport/carrier.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// The Submit call that feeds one queue, with at most one write and one read in
// progress. Only Interrupt() is thread-safe.
class SubmitStream {
 public:
  explicit SubmitStream(Carrier& carrier) : carrier_(carrier) {}

  // Whether a write or a read is in progress.
  bool busy() const { return writing_ || reading_; }
  bool writing() const { return writing_; }
  // Whether the call has ended, so that Finish() must come next.
  bool ended() const { return ended_ && !reading_; }
  // Whether it takes messages, and is on this route.
  bool IsOpenOn(Route route) const {
    return stream_ && !ended_ && route == route_;
  }

  // For a stream that is not busy: makes a new call, unless the present one is
  // on the route's current connection. Waits while the session reconnects.
  // Returns whether it made one.
  absl::StatusOr<bool> Connect(Route route);

  void BeginWrite(const grpc::ByteBuffer& message);
  // Does nothing if a read is in progress.
  void BeginRead();

  // Takes the end of one write or read. Returns false if neither has ended, as
  // after Interrupt(). Fails if a response cannot be read.
  absl::StatusOr<bool> Next(WaitMode mode);
  // What the last Next() has read. It has no results if that read nothing.
  v1::SubmitResponse& response() { return response_; }

  // Makes this or the next call of Next() return, unless a new call is made
  // first.
  void Interrupt();

  // Returns the status of the call that has ended, after telling the carrier. A
  // call that went with its connection does not count against `backoff`.
  absl::Status Finish(Backoff& backoff);
  // Cancels the call, if there is one.
  void Reset() {
    Replace(nullptr);
    channel_ = nullptr;
  }

 private:
  void Replace(std::unique_ptr<Stream> stream);

  Carrier& carrier_;
  Route route_ = Route::kCommands;
  std::shared_ptr<Channel> channel_;
  // It must outlive a read of the stream.
  grpc::ByteBuffer received_;
  v1::SubmitResponse response_;
  // Held to change `stream_`, and by Interrupt(). Only the thread that changes
  // it reads it without the lock.
  Mutex mutex_;
  std::unique_ptr<Stream> stream_;
  bool writing_ = false;
  bool reading_ = false;
  bool ended_ = false;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_SUBMIT_STREAM_H_
