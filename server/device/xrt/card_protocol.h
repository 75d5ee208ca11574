// The messages between the daemon and polaris-card. Both come from one build.
//
// The daemon starts `polaris-card VERSION BDF DUMPABLE` with packet sockets as
// its descriptors: one for launches, and several lines for calls. A line
// carries one Request at a time, and then its Reply.
#ifndef SERVER_DEVICE_XRT_CARD_PROTOCOL_H_
#define SERVER_DEVICE_XRT_CARD_PROTOCOL_H_

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "base/rect.h"
#include "server/device/device.h"

namespace polaris::server::xrt_backend::wire {

inline constexpr int kLaunchSocket = 3;
inline constexpr int kFirstLine = 4;
// One for each thread of the daemon that may wait for a card.
inline constexpr int kLines = 8;

struct Request {
  enum class Kind : uint64_t {
    // Loads XRT, and nothing else.
    kLoadXrt,
    // Opens the card. The reply's text is the shell's name, and its number is 1
    // if the card has a copy engine.
    kOpen,
    // Once only. The attached file is the xclbin.
    kProgram,
    // Fails if the card is lost. Does not return if launches are stuck in XRT.
    kCheck,
    // Maps `rows.width` bytes of the attached file, as `buffer`.
    kShare,
    // Makes `buffer` in `bank`. Its host side is `rows`, which are flat, of the
    // shared file `source`. The reply's number is its address on the card.
    kAllocate,
    // For a buffer, or a shared file that no buffer uses.
    kFree,
    // One DMA for each of the rows.
    kSyncToCard,
    kSyncFromCard,
    // Has the copy engine fill `rows`, which are flat, from `source`.
    kCopy,
    // Makes `access`. The reply's number is what was read.
    kAccessRegister,
  };

  Kind kind = Kind::kCheck;
  // Buffers and shared files have numbers that the daemon chooses.
  uint64_t buffer = 0;
  Rect rows = {};
  uint64_t bank = 0;
  uint64_t source = 0;
  uint64_t source_offset = 0;
  RegisterAccess access = {};
};

// UNAVAILABLE means that the card is lost.
struct Outcome {
  static Outcome Of(const absl::Status& status) {
    Outcome outcome{status.code()};
    outcome.SetText(status.message());
    return outcome;
  }
  void SetText(absl::string_view from) {
    text_size = from.copy(text.data(), text.size());
  }
  absl::string_view Text() const {
    return {text.data(), std::min<size_t>(text_size, text.size())};
  }
  absl::Status status() const { return {code, Text()}; }

  absl::StatusCode code = absl::StatusCode::kOk;
  uint32_t text_size = 0;
  std::array<char, 1000> text = {};
};

struct Reply {
  uint64_t number = 0;
  Outcome outcome;
};

// A place for one launch at a time. Each compute unit has two: one for clients,
// and one for the kernel that the back end runs to copy rows.
struct Slot {
  uint32_t kernel = 0;
  uint32_t unit = 0;
  uint32_t for_helper = 0;

  auto operator<=>(const Slot&) const = default;
};

// A launch, or a run of them, is a Slot and then the values of each launch: one
// for each parameter and hidden parameter, after their count as a uint32_t. A
// value is its size as a uint32_t, and then its bytes. A Slot alone shortens
// its run, as in Device::ShortenRun().
inline constexpr size_t kLargestLaunch = 64 * kKiB;

// Says that a slot's run has made progress, that its last launch has ended, or
// both.
struct LaunchNews {
  // The `starts` that are not in use are not sent.
  size_t size() const {
    return offsetof(LaunchNews, starts) + started * sizeof(Instant);
  }

  Slot slot;
  uint32_t has_ended = 0;
  Outcome outcome = {};
  // See Device::Progress. `started` is zero if the run had settled before.
  uint32_t has_settled = 0;
  uint32_t started = 0;
  std::array<Instant, kLongestRun> starts = {};
};

template <typename Message>
std::string_view BytesOf(const Message& message) {
  return {reinterpret_cast<const char*>(&message), sizeof(message)};
}

}  // namespace polaris::server::xrt_backend::wire

#endif  // SERVER_DEVICE_XRT_CARD_PROTOCOL_H_
