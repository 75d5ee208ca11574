#ifndef CLIENT_QUEUE_CONTEXT_H_
#define CLIENT_QUEUE_CONTEXT_H_

#include <atomic>
#include <cstdint>

#include "base/mutex.h"
#include "client/queue/copy_window.h"
#include "client/queue/trace.h"
#include "client/transport/carrier.h"
#include "client/transport/round_trip.h"

namespace polaris::internal {

// What the queues of one session share. Thread-safe.
struct QueueContext {
  Carrier& carrier;
  const v1::Limits& limits;
  // Whether the daemon has CAPABILITY_CANCEL.
  const bool can_cancel;
  RoundTrip& round_trip;
  // Null unless the session is traced.
  SessionTrace* const trace;
  // See Settings.
  const unsigned copy_connections;

  CopyWindow upload_window = {};
  CopyWindow download_window = {};
  // What the commands that nobody waits for hold in the daemon.
  std::atomic<uint64_t> queued_bytes = 0;

  Mutex mutex = {};
  CondVar streamed_copy_ended = {};
  int streamed_copies ABSL_GUARDED_BY(mutex) = 0;
};

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_CONTEXT_H_
