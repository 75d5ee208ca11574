#ifndef SERVER_DEVICE_XRT_CARD_REGISTER_SERVER_H_
#define SERVER_DEVICE_XRT_CARD_REGISTER_SERVER_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/device.h"
#include "server/device/xrt/card/xrt_card.h"

namespace polaris::server::xrt_backend {

// Reaches the registers and interrupts of a design's compute units. It uses
// XRT's C functions, since xrt::ip cannot open a unit that is open for
// launches. Thread-safe.
class RegisterServer {
 public:
  RegisterServer(const XrtDesign& design, std::string bdf)
      : design_(design), bdf_(std::move(bdf)) {}

  absl::StatusOr<uint32_t> Access(const RegisterAccess& access);

 private:
  struct Unit {
    std::string name;
    // The driver's number for it.
    uint32_t index = 0;
    // Empty until an interrupt is asked for.
    Descriptor interrupts = Descriptor();
  };

  absl::StatusOr<Unit> Open(const RegisterAccess& access) const;
  absl::StatusOr<uint32_t> TakeInterrupt(Unit& unit) const;

  const XrtDesign& design_;
  const std::string bdf_;

  Mutex mutex_;
  // By kernel and unit.
  std::map<std::pair<uint32_t, uint32_t>, Unit> units_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_REGISTER_SERVER_H_
