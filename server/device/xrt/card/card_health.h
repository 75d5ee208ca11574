#ifndef SERVER_DEVICE_XRT_CARD_CARD_HEALTH_H_
#define SERVER_DEVICE_XRT_CARD_CARD_HEALTH_H_

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/mutex.h"

namespace polaris::server::xrt_backend {

// Tells whether a card has been lost since it was opened. Thread-safe.
class CardHealth {
 public:
  using Uuid = std::array<uint8_t, 16>;

  explicit CardHealth(std::string bdf) : bdf_(std::move(bdf)) {}

  // Sets the xclbin that the card should hold from now on. A card that has
  // another has been reset, however briefly it was away.
  void ExpectXclbin(const Uuid& xclbin);

  // Reads the state of the card from sysfs.
  absl::Status Check();

  // Returns `result`, which comes from XRT, unless it failed because the card
  // is lost: then returns the loss. XRT's own errors do not tell the two apart.
  absl::Status Diagnose(absl::Status result);

 private:
  const std::string bdf_;
  Mutex mutex_;
  std::string expected_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_CARD_HEALTH_H_
