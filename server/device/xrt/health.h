#ifndef SERVER_DEVICE_XRT_HEALTH_H_
#define SERVER_DEVICE_XRT_HEALTH_H_

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"

namespace polaris::server::xrt_backend {

// Whether a card has been lost since it was opened. Thread-safe.
class Health {
 public:
  using Uuid = std::array<uint8_t, 16>;

  explicit Health(std::string bdf) : bdf_(std::move(bdf)) {}

  // The xclbin that the card should hold from now on, if any. A card that has
  // another has been reset, however briefly it was away.
  void Expect(std::optional<Uuid> xclbin);

  // Looks at the card. Once this has failed, it always does.
  absl::Status Check();

  // What is known, without looking.
  absl::Status status() const;

  // The result of a call into XRT, or the loss of the card if that was why it
  // failed. XRT's own errors do not tell.
  absl::Status Explain(absl::Status result);

 private:
  absl::Status Lose(const absl::Status& cause);

  const std::string bdf_;

  // Held while reading sysfs, which launches and transfers must not wait for.
  std::mutex looking_;
  std::string expected_;

  mutable std::mutex mutex_;
  absl::Status status_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_HEALTH_H_
