// What the daemon and a worker process say to each other. Both come from one
// build, so none of this has to stay as it is.
//
// The worker's command line is: the release, the daemon's process id, the
// compute unit (for `ps`), a language, the entry's name, and a folder for PoCL.
// It first sends one byte with a descriptor of its /proc/PID/statm. The daemon
// cannot open that itself, since `hidepid` hides a child until exec has ended.
// Then it sends a Reply when it has loaded its code, and one for each launch.
//
// A launch is a message of one byte with descriptors: the staging area, then
// banks' files. The staging area is a file that both sides map. It holds a
// Request, its Arguments, its Regions, and then values and pages at the offsets
// that those give.
#ifndef SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_
#define SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace polaris::server::emulated::wire {

// The worker's descriptors. 1 and 2 are a pipe to the daemon's log.
inline constexpr int kSocket = 3;
inline constexpr int kCode = 4;

inline constexpr char kNative[] = "native";
inline constexpr char kOpenCl[] = "opencl";

// Linux passes no more in one message.
inline constexpr size_t kMostDescriptors = 253;
// HLS kernels keep all their on-chip memory on the stack.
inline constexpr uint64_t kStackSize = uint64_t{1} << 30;

struct Request {
  uint32_t arguments;
  uint32_t regions;
  uint64_t dimensions;
  std::array<size_t, 3> local_size;
  std::array<size_t, 3> global_offset;
};

struct Argument {
  enum class Kind : uint32_t { kValue, kBuffer, kNull, kLocal };

  Kind kind;
  uint32_t region;
  // A value's offset in the staging area, or a pointer's in its region.
  uint64_t offset;
  uint64_t size;
};

// One buffer: pages of its bank, which are mapped directly, then pages of the
// staging area. Either part may be empty.
struct Region {
  // These three identify the buffer.
  uint64_t file;
  uint64_t file_offset;
  uint64_t size;
  // Which of the message's descriptors is that file.
  uint64_t descriptor;
  uint64_t direct_size;
  uint64_t staging_offset;
  uint64_t staged_size;
};

struct Reply {
  enum class Kind : uint32_t {
    kDone,
    // `text` says why the kernel did not run.
    kFailed,
    // The worker exits after each of the following.
    // The kernel touched byte `place` of `region`, which is outside the buffer.
    kOutside,
    kStackOverflow,
    // The worker got `signal`; for a memory fault, at address `place`.
    kSignal,
    // As kSignal, but the CPU gave no address.
    kBadAccess,
  };

  Kind kind = Kind::kDone;
  // With kDone: whether a new worker might give other results than this one.
  uint32_t has_state = 0;
  int32_t signal = 0;
  uint64_t region = 0;
  int64_t place = 0;
  std::array<char, 488> text = {};
};

}  // namespace polaris::server::emulated::wire

#endif  // SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_
