#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_STREAM_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_STREAM_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/device/emulated/worker/streams/fifo.h"

namespace polaris::server::emulated {

class Actor;
struct Unit;

// An end of a stream. These are indices.
enum Side { kReadSide, kWriteSide };

// The capacity of a stream for which none is given. Hardware has far less, but
// threads would then take turns too often.
inline constexpr uint64_t kUsualCapacity = 1024;

}  // namespace polaris::server::emulated

// An hls::stream, a stream between kernels, or an OpenCL pipe.
struct polaris_stream {
  using Actor = polaris::server::emulated::Actor;
  using Unit = polaris::server::emulated::Unit;

  enum class Kind { kWithinUnit, kLink, kPipe };

  // Such as `the stream "samples"`, with `adjective` before the noun.
  std::string Describe(const char* adjective) const {
    const char* const noun = kind == Kind::kPipe ? "pipe " : "stream ";
    if (name.empty()) {
      return absl::StrCat("the ", adjective, noun, "of ", file, ":", line);
    }
    const char* const quote = kind == Kind::kLink ? "" : "\"";
    return absl::StrCat("the ", adjective, noun, quote, name, quote);
  }

  polaris::server::emulated::Fifo fifo;
  std::atomic<uint64_t> capacity = polaris::server::emulated::kUsualCapacity;
  // For each side, the actor that sleeps until the other side acts, or null.
  std::array<std::atomic<Actor*>, 2> sleepers = {};

  Kind kind = Kind::kWithinUnit;
  // The unit at each side of a link. Null if nothing is joined there.
  std::array<Unit*, 2> ends = {};
  const Actor* creator = nullptr;
  std::string name;
  const char* file = "";
  int line = 0;

  // Where a stage of a dataflow region last found the stream empty. Only that
  // actor uses the other fields.
  struct {
    std::atomic<const Actor*> actor = nullptr;
    uint64_t stage = 0;
    uint64_t time = 0;
    const void* place = nullptr;
    // A later stage has written to the stream.
    bool too_early = false;
  } poll;

  // Set until it is closed. A Wait may keep it for longer.
  std::shared_ptr<polaris_stream> self;
};

namespace polaris::server::emulated {

using Stream = polaris_stream;

// What an actor waits or polls for.
struct Wait {
  // For any thread.
  bool IsOver() const {
    const uint64_t size = stream->fifo.size();
    return side == kReadSide ? size > 0 : size < stream->capacity;
  }

  std::shared_ptr<Stream> stream;
  Side side = kReadSide;
  // The return address of the kernel's call.
  const void* place = nullptr;
  bool polled = false;
};

inline Stream& NewStream() {
  const auto stream = std::make_shared<Stream>();
  stream->self = stream;
  return *stream;
}

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_STREAM_H_
