#ifndef SERVER_DEVICE_EMULATED_WORKER_MAPPINGS_H_
#define SERVER_DEVICE_EMULATED_WORKER_MAPPINGS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// The buffers of a compute unit's launch, each mapped between two guard regions
// that fault when touched.
class Mappings {
 public:
  // Wide, so that a stride or a bad index lands in a guard too.
  static constexpr uint64_t kGuardSize = uint64_t{256} << 20;

  // With `allow_overreads`, the guard after each buffer reads as zeros.
  explicit Mappings(bool allow_overreads) : allow_overreads_(allow_overreads) {}

  // The file stays mapped until a launch brings another.
  absl::Status MapStaging(const Descriptor& file);
  std::byte* staging() const { return staging_.data(); }

  // Maps the buffers of a launch, after MapStaging(). `files` are the launch's
  // descriptors. No other buffer stays mapped.
  absl::Status Open(std::span<const wire::Region> regions,
                    const std::vector<Descriptor>& files);

  // As Open(), but with private copies, of which the one of `traced` faults at
  // the first write past its end. Nothing can be opened after it.
  absl::Status OpenToTrace(std::span<const wire::Region> regions,
                           const std::vector<Descriptor>& files, size_t traced);

  // Makes all buffers unreachable. The page tables stay, so a buffer that the
  // next launch has too is not faulted in again.
  void Close();

  std::byte* start(size_t region) const { return mappings_[region].start; }

  // If `address` is beside a buffer, returns true and sets the buffer and the
  // byte in `reply`. Safe in a signal handler.
  bool Locate(uintptr_t address, wire::Reply& reply) const;

 private:
  struct Mapping {
    uint64_t size() const { return region.direct_size + region.staged_size; }

    wire::Region region;
    std::byte* start;
    // The size of the staging file that its last pages are from.
    size_t staging_size;
  };

  absl::Status Map(std::span<const wire::Region> regions,
                   const std::vector<Descriptor>& files, int sharing);

  // Returns the start of `size` unusable bytes between two guards.
  absl::StatusOr<std::byte*> ReserveBetweenGuards(uint64_t size) const;

  bool allow_overreads_;
  std::vector<Mapping> mappings_;
  // Each new file is larger than the last, so the size tells them apart.
  std::span<std::byte> staging_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_MAPPINGS_H_
