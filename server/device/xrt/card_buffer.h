#ifndef SERVER_DEVICE_XRT_CARD_BUFFER_H_
#define SERVER_DEVICE_XRT_CARD_BUFFER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "base/rect.h"
#include "server/device/xrt/card_process.h"

namespace polaris::server::xrt_backend {

// Returns a file of `size` zeros that lies in memory, to share with a card's
// process.
absl::StatusOr<Descriptor> NewMemoryFile(uint64_t size);

// Memory on a card, which the card's process holds for this object.
class CardBuffer {
 public:
  // `host_side` is a file of `size` bytes or more, for DMA to start or end in.
  static absl::StatusOr<std::unique_ptr<CardBuffer>> Create(
      CardProcess& process, uint32_t bank, uint64_t size, int host_side);
  ~CardBuffer();

  // The address at which kernels see the memory.
  uint64_t address() const { return address_; }

  // Each row takes a DMA.
  absl::Status SyncToCard(const Rect& rows) const;
  absl::Status SyncFromCard(const Rect& rows) const;
  absl::Status CopyByEngine(const Rect& to, const CardBuffer& source,
                            uint64_t from) const;

 private:
  CardBuffer(CardProcess& process, uint64_t number, uint64_t size,
             uint64_t address)
      : process_(process), number_(number), size_(size), address_(address) {}

  CardProcess& process_;
  const uint64_t number_;
  const uint64_t size_;
  const uint64_t address_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_BUFFER_H_
