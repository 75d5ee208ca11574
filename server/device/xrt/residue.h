#ifndef SERVER_DEVICE_XRT_RESIDUE_H_
#define SERVER_DEVICE_XRT_RESIDUE_H_

#include <cstdint>
#include <map>
#include <memory>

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
  // A bank of `xclbin` may hold a tenant's data below the address `end`.
  void Add(std::shared_ptr<const xclbin::Image> xclbin, uint32_t bank,
           uint64_t end);

  // The xclbin that uses the banks to be wiped, or null. The next xclbin may
  // not use them, or be an upload that only claims not to.
  std::shared_ptr<const xclbin::Image> xclbin_for_wiping();
  // That xclbin may itself be what breaks the card. So it is given up after a
  // few of these, and then the banks wait for an xclbin that uses them.
  void CountAttempt();

  // Wipes what lies in the banks that `xclbin` uses. It has just been loaded,
  // and the banks are empty.
  absl::Status Wipe(CardProcess& process, const xclbin::Metadata& xclbin);

 private:
  Mutex mutex_;
  // From the first address of each range to its end. Ranges may overlap.
  std::map<uint64_t, uint64_t> ranges_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const xclbin::Image> xclbin_ ABSL_GUARDED_BY(mutex_);
  int attempts_left_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_RESIDUE_H_
