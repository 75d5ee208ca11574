// The host sides of a card's buffers, which DMA starts or ends in.
#ifndef SERVER_DEVICE_XRT_HOST_SIDES_H_
#define SERVER_DEVICE_XRT_HOST_SIDES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/xrt/card_process.h"

namespace polaris::server::xrt_backend {

// Returns a file of `size` zeros that lies in memory.
absl::StatusOr<Descriptor> NewMemoryFile(uint64_t size);

// A range of a file that the daemon and the card's process both map.
struct HostSide {
  // The file's number, for requests.
  uint64_t file = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  // The range is cleared and free again when the last copy of this goes.
  std::shared_ptr<std::byte> bytes;
};

// Small host sides share large files, since Linux allows a process only 65,530
// mappings. Thread-safe. The process outlives all host sides.
class HostSides {
 public:
  explicit HostSides(CardProcess& process) : process_(process) {}

  // Returns zeros. `size` is a positive multiple of kPageSize.
  absl::StatusOr<HostSide> Take(uint64_t size);

 private:
  class File;

  CardProcess& process_;
  Mutex mutex_;
  std::vector<std::weak_ptr<File>> shared_files_ ABSL_GUARDED_BY(mutex_);
  // This one stays while it is empty.
  std::shared_ptr<File> first_file_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_HOST_SIDES_H_
