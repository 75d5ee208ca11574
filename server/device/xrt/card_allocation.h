#ifndef SERVER_DEVICE_XRT_CARD_ALLOCATION_H_
#define SERVER_DEVICE_XRT_CARD_ALLOCATION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "server/device/device.h"
#include "server/device/xrt/launcher.h"
#include "server/device/xrt/mirrored_memory.h"
#include "server/device/xrt/residue.h"

namespace polaris::server::xrt_backend {

// The bytes of a number, to pass as a kernel's argument.
template <typename Number>
std::string ValueOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// Memory of a card. Each fill and copy takes the route that should cost least:
// the host, the copy engine, or a helper kernel, which is our krnl_copy2d if
// the xclbin has it. krnl_fill is always slower than DMA.
class CardAllocation final
    : public Allocation,
      public std::enable_shared_from_this<CardAllocation> {
 public:
  // What an allocation needs of its device.
  struct Owner {
    CardProcess& process;
    Launcher& launcher;
    Residue& residue;
    const std::shared_ptr<const xclbin::Image>& xclbin;
    bool copy_engine;
    std::chrono::milliseconds helper_limit;
  };

  CardAllocation(const Owner& owner, uint32_t bank, uint64_t size,
                 std::unique_ptr<MirroredMemory> memory);
  ~CardAllocation() override;

  uint32_t bank() const { return bank_; }
  uint64_t size() const { return size_; }
  uint64_t address() const override { return memory_->address(); }

  // Fails if the card is lost, or a helper that was given up on may yet write.
  absl::Status CheckUsable() const;

  absl::Status Write(const Rect& to, ByteReader& bytes) override;
  absl::StatusOr<SharedBytes> Read(const Rect& from) override;
  absl::Status Fill(uint64_t offset, uint64_t size, uint8_t value) override;
  absl::Status Copy(const Rect& to, Allocation& source,
                    const Rect& from) override;
  absl::Status Wipe() override;

 private:
  absl::Status FillPiece(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status FillByEngine(uint64_t offset, uint64_t size, uint8_t value);
  absl::Status FillByHost(uint64_t offset, uint64_t size, uint8_t value);

  absl::Status CopyPiece(const Rect& to, CardAllocation& source,
                         const Rect& from);
  absl::Status CopyByEngine(const Rect& to, CardAllocation& source,
                            const Rect& from);
  absl::Status CopyByHost(const Rect& to, CardAllocation& source,
                          const Rect& from);

  // Returns nothing if the xclbin has no helper, or no unit can take it now.
  std::optional<absl::Status> CopyByKernel(const Rect& to,
                                           CardAllocation& source,
                                           const Rect& from);

  const Owner owner_;
  const uint32_t bank_;
  const uint64_t size_;
  const bool engine_reaches_;
  const std::unique_ptr<MirroredMemory> memory_;
  enum class Wiping { kNotAsked, kFailed, kDone };
  Wiping wiping_ = Wiping::kNotAsked;
  // Counts the helpers that are past their limit, and still run.
  const std::shared_ptr<std::atomic<int>> overdue_ =
      std::make_shared<std::atomic<int>>(0);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_ALLOCATION_H_
