#ifndef SERVER_DEVICE_XRT_RESIDUE_H_
#define SERVER_DEVICE_XRT_RESIDUE_H_

#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "server/device/xrt/card_process.h"
#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// Where a card may still hold the bytes of buffers that were lost before they
// could be wiped. Neither a reset nor programming clears a card's memory, and
// an unchecked kernel can read all of a bank. Thread-safe.
class Residue {
 public:
  // The first `extent` bytes of `bank` may hold a tenant's data.
  void Add(const xclbin::Bank& bank, uint64_t extent);

  // Wipes what lies in the banks that `xclbin` uses. It has just been loaded,
  // and the banks are empty.
  absl::Status Wipe(CardProcess& process, const xclbin::Metadata& xclbin);

 private:
  Mutex mutex_;
  // From the first address of each range to its end. Ranges may overlap.
  std::map<uint64_t, uint64_t> ranges_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_RESIDUE_H_
