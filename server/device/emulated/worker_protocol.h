// What the daemon and a worker process say to each other. Both come from one
// build, so none of this has to stay as it is.
//
// The worker's command line is: the release, the daemon's process id, and the
// compute units (for `ps`). It reads its Setup from a file, and has a socket
// for each of its units. On the first socket it sends one byte with a
// descriptor of its /proc/PID/statm. The daemon cannot open that itself, since
// `hidepid` hides a child until exec has ended. Then it sends a Reply there
// when it has loaded its code.
//
// A launch is a message of one byte with descriptors: the staging area, then
// banks' files. It has none if the last launch's mappings all serve again. The
// staging area is a file that both sides map. It holds a Request, its
// FixedRanges, its Arguments, its Regions, and then values and pages at the
// offsets that those give. Each launch gets a Reply. A failure is sent on all
// sockets.
#ifndef SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_
#define SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/fields.h"

namespace polaris::server::emulated::wire {

// The worker's descriptors. 1 and 2 are a pipe to the daemon's log.
inline constexpr int kSetupFile = 3;
constexpr int SocketOf(size_t unit) { return 4 + 2 * unit; }
constexpr int CodeOf(size_t unit) { return 5 + 2 * unit; }

// Linux passes no more in one message.
inline constexpr size_t kMostDescriptors = 253;
// HLS kernels keep all their on-chip memory on the stack.
inline constexpr uint64_t kStackSize = uint64_t{1} << 30;
// That of a task, or of a stage of a dataflow region.
inline constexpr uint64_t kSmallStackSize = uint64_t{256} << 20;

inline constexpr uint32_t kNone = UINT32_MAX;

struct Setup {
  // A stream argument.
  struct Port {
    std::string name;
    // Its place in the kernel's signature.
    uint32_t id = 0;
    // An index into `link_depths`, or kNone if it is joined to nothing.
    uint32_t link = kNone;
    bool writes = false;
  };

  struct Unit {
    std::string name;
    std::string kernel;
    bool free_running = false;
    // In the order of their ids.
    std::vector<Port> ports;
  };

  // Calls `visit` with each field in turn. For a list it first passes the list,
  // and then the fields of its items.
  template <typename Self, typename Visit>
  static void ForEachField(Self& self, Visit visit) {
    visit(self.units);
    for (auto& unit : self.units) {
      visit(unit.name);
      visit(unit.kernel);
      visit(unit.free_running);
      visit(unit.ports);
      for (auto& port : unit.ports) {
        visit(port.name);
        visit(port.id);
        visit(port.link);
        visit(port.writes);
      }
    }
    visit(self.link_depths);
    for (auto& depth : self.link_depths) visit(depth);
    visit(self.opencl);
    visit(self.pocl_folder);
    visit(self.sanitized);
    visit(self.stream_timeout_ms);
    visit(self.allow_overreads);
    visit(self.trusted);
    visit(self.working_folder);
    visit(self.debugger_socket);
  }

  std::string Encode() const {
    FieldWriter fields;
    ForEachField(*this, [&]<typename Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, std::string>) {
        fields.Text(field);
      } else if constexpr (std::is_integral_v<Field>) {
        fields.Number(field);
      } else {
        fields.Number(field.size());
      }
    });
    return fields.bytes();
  }

  static Setup Decode(const std::string& bytes) {
    FieldReader fields(bytes);
    Setup setup;
    ForEachField(setup, [&]<typename Field>(Field& field) {
      if constexpr (std::is_same_v<Field, std::string>) {
        field = fields.Text();
      } else if constexpr (std::is_integral_v<Field>) {
        field = fields.Number();
      } else {
        field.resize(fields.Count());
      }
    });
    return setup;
  }

  std::vector<Unit> units;
  // 0 where the link file gives none.
  std::vector<uint32_t> link_depths;
  bool opencl = false;
  std::string pocl_folder;
  bool sanitized = false;
  std::string working_folder = "/";
  // See KernelPolicy for the rest.
  uint32_t stream_timeout_ms = 0;
  bool allow_overreads = false;
  bool trusted = false;
  std::string debugger_socket;
};

struct Request {
  using Numbers = std::array<uint64_t, 3>;

  uint32_t arguments;
  uint32_t regions;
  // If this is not kNone, the launch is run again to find where it wrote past
  // the end of that region. It must then change no buffer.
  uint32_t traced_region;
  uint32_t dimensions;
  uint64_t fixed_ranges;
  Numbers global_size;
  Numbers local_size;
  Numbers global_offset;
  Numbers group_id;
};

// A buffer that kernels reach at its own address, with no canary or guard.
struct FixedRange {
  uint64_t address;
  // These are as in Region.
  uint64_t file;
  uint64_t file_offset;
  uint64_t size;
  uint64_t descriptor;
};

struct Argument {
  enum class Kind : uint32_t { kValue, kBuffer, kNull, kLocal, kAddress };

  Kind kind;
  uint32_t region;
  // A value's offset in the staging area, a pointer's in its region, or an
  // address in a FixedRange.
  uint64_t offset;
  uint64_t size;
};

// One buffer: pages of its bank, which are mapped directly, then pages of the
// staging area. Either part may be empty.
struct Region {
  bool operator==(const Region&) const = default;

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

// Text follows it in the same message.
struct Reply {
  static constexpr size_t kLongestText = 4000;

  enum class Kind : uint32_t {
    // When the code has been loaded, the text says what confinement is missing.
    kDone,
    // The text is for the log. The launch goes on.
    kNotice,
    // The worker exits after each of the following.
    // The text says why the kernel did not run.
    kFailed,
    // The text says what is wrong with the design, as in "is stuck: ...".
    kBroken,
    // For the rest, the text is the place in the source, if that is known.
    // The kernel touched byte `place` of `region`, which is outside the buffer.
    kOutside,
    // The sanitizer saw an access outside one of the kernel's own variables.
    kReadOutsideVariable,
    kWroteOutsideVariable,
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
  // The unit that failed, or kNone if the failure is that of all.
  uint32_t unit = kNone;
  uint64_t region = 0;
  // With kOutside: whether it is known to be a read that hit a guard.
  uint64_t was_read = 0;
  int64_t place = 0;
  // With kDone: how long the launch kept the worker.
  int64_t nanoseconds = 0;
};

}  // namespace polaris::server::emulated::wire

#endif  // SERVER_DEVICE_EMULATED_WORKER_PROTOCOL_H_
