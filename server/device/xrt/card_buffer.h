#ifndef SERVER_DEVICE_XRT_CARD_BUFFER_H_
#define SERVER_DEVICE_XRT_CARD_BUFFER_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/rect.h"
#include "server/device/xrt/card_process.h"
#include "server/device/xrt/host_sides.h"

namespace polaris::server::xrt_backend {

// Memory on a card, which the card's process holds for this object.
class CardBuffer {
 public:
  // It is as large as its host side.
  static absl::StatusOr<std::unique_ptr<CardBuffer>> Create(
      CardProcess& process, uint32_t bank, HostSide host_side);
  ~CardBuffer();

  // The address at which kernels see the memory.
  uint64_t address() const { return address_; }
  std::byte* host() const { return host_side_.bytes.get(); }

  // Each row takes a DMA.
  absl::Status SyncToCard(const Rect& rows) const;
  absl::Status SyncFromCard(const Rect& rows) const;
  absl::Status CopyByEngine(const Rect& to, const CardBuffer& source,
                            uint64_t from) const;

 private:
  CardBuffer(CardProcess& process, uint64_t number, HostSide host_side,
             uint64_t address)
      : process_(process),
        number_(number),
        host_side_(std::move(host_side)),
        address_(address) {}

  CardProcess& process_;
  const uint64_t number_;
  const HostSide host_side_;
  const uint64_t address_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_BUFFER_H_
