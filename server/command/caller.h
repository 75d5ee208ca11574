#ifndef SERVER_COMMAND_CALLER_H_
#define SERVER_COMMAND_CALLER_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "base/budget.h"
#include "polaris/v1/accelerator.pb.h"
#include "proto/errors.h"

namespace polaris::server {

class Transfer;

// How a command ended. It counts against its session until it has been both
// acknowledged and sent.
struct Outcome {
  v1::Result result;
  Budget::Charge charge;
};

// The call that brought a command, as a session sees it. Any thread may use it,
// also after the call has ended.
class Caller {
 public:
  virtual ~Caller() = default;

  // Takes a result, to be sent by the next Flush(). This is called under the
  // sequencer's lock, so it must only store the result.
  virtual void Post(std::shared_ptr<const Outcome> outcome) = 0;
  virtual void Flush() = 0;

  // Ends the call now.
  virtual void Abort(const absl::Status& why) = 0;

  // For a Submit stream, a number that is higher for each newer one; else 0.
  virtual uint64_t stream_number() const { return 0; }

  // Whether the bytes of a copy travel beside its command, not inside it.
  virtual bool streams_data() const { return false; }
  // If streams_data(): whether the first message already had some bytes.
  virtual bool brought_data() const { return false; }
  // If streams_data(): the copy's turn has come, and its bytes can move.
  virtual void BeginTransfer(const std::shared_ptr<Transfer>& /*transfer*/) {}
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_CALLER_H_
