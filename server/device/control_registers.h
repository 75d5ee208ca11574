#ifndef SERVER_DEVICE_CONTROL_REGISTERS_H_
#define SERVER_DEVICE_CONTROL_REGISTERS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "xclbin/metadata.h"

namespace polaris::server {

// The registers that Vitis HLS gives a compute unit: ap_ctrl_hs and interrupts,
// and then the arguments. The caller runs the kernel. Offsets are multiples of
// 4. Not thread-safe.
class ControlRegisters {
 public:
  explicit ControlRegisters(const xclbin::Kernel& kernel) {
    size_t end = kFirstArgument;
    for (const auto* list : {&kernel.parameters, &kernel.hidden}) {
      for (const xclbin::Parameter& each : *list) {
        end =
            std::max<size_t>(end, each.offset + std::max<size_t>(each.size, 8));
      }
    }
    words_.resize((end + 3) / 4);
  }

  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(words_));
  }

  uint32_t Read(uint32_t offset) {
    if (offset != kControl) return offset / 4 < words_.size() ? At(offset) : 0;
    return (running_ ? kStart : kIdle) |
           (std::exchange(done_, false) ? kDone | kReady : 0) |
           (restarts_ ? kAutoRestart : 0);
  }

  // Returns whether the kernel starts.
  [[nodiscard]] bool Write(uint32_t offset, uint32_t value) {
    if (offset == kControl) {
      restarts_ = (value & kAutoRestart) != 0;
      if ((value & kContinue) != 0) done_ = false;
      return (value & kStart) != 0 && !std::exchange(running_, true);
    }
    if (offset == kInterruptStatus) {
      At(offset) ^= value & kInterruptSources;
    } else if (offset / 4 < words_.size()) {
      At(offset) = value;
    }
    return false;
  }

  // Returns whether the kernel starts again.
  [[nodiscard]] bool OnEnded(bool succeeded) {
    done_ = succeeded;
    running_ = succeeded && restarts_;
    const uint32_t raised =
        succeeded ? At(kInterruptEnable) & kInterruptSources : 0;
    At(kInterruptStatus) |= raised;
    interrupted_ |= raised != 0 && (At(kGlobalInterruptEnable) & 1) != 0;
    return running_;
  }

  bool TakeInterrupt() { return std::exchange(interrupted_, false); }

 private:
  enum Offset : uint32_t {
    kControl = 0x0,
    kGlobalInterruptEnable = 0x4,
    kInterruptEnable = 0x8,
    kInterruptStatus = 0xc,
    kFirstArgument = 0x10,
  };
  static constexpr uint32_t kStart = 0x1;
  static constexpr uint32_t kDone = 0x2;
  static constexpr uint32_t kIdle = 0x4;
  static constexpr uint32_t kReady = 0x8;
  static constexpr uint32_t kContinue = 0x10;
  static constexpr uint32_t kAutoRestart = 0x80;
  // ap_done and ap_ready.
  static constexpr uint32_t kInterruptSources = 0x3;

  uint32_t& At(uint32_t offset) { return words_[offset / 4]; }

  std::vector<uint32_t> words_;
  bool running_ = false;
  bool done_ = false;
  bool restarts_ = false;
  bool interrupted_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_DEVICE_CONTROL_REGISTERS_H_
