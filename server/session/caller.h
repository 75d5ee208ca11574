#ifndef SERVER_SESSION_CALLER_H_
#define SERVER_SESSION_CALLER_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "base/budget.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::server {

class Transfer;

// How a command ended. It counts against its session until it has been both
// acknowledged and sent.
struct Outcome {
  v1::Result result;
  Budget::Charge charge;
};

inline v1::Result ResultOf(const absl::Status& status) {
  v1::Result result;
  if (status.ok()) return result;
  result.set_code(status.raw_code());
  result.set_message(std::string(status.message()));
  return result;
}

inline absl::Status StatusOf(const v1::Result& result) {
  return {static_cast<absl::StatusCode>(result.code()), result.message()};
}

// The call that brought a command, as a session sees it. Any thread may use it,
// also after the call has ended.
class Caller {
 public:
  virtual ~Caller() = default;

  // Takes a result, to be sent by the next Flush(). The session holds a lock,
  // so this only stores it.
  virtual void Post(std::shared_ptr<const Outcome> outcome) = 0;
  virtual void Flush() = 0;

  // Ends the call now.
  virtual void Abort(const absl::Status& why) = 0;

  // For a Submit stream, a number that is higher for each newer one; else 0.
  virtual uint64_t stream_number() const { return 0; }

  // Whether the bytes of a copy travel beside its command, not inside it.
  virtual bool streams_data() const { return false; }
  // If so, whether some came with the command.
  virtual bool brought_data() const { return false; }
  // And this is called when it is the turn of a copy to or from the host.
  virtual void BeginTransfer(const std::shared_ptr<Transfer>& /*transfer*/) {}
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_CALLER_H_
