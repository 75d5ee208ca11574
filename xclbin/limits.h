// The most that the reader accepts. docs/reference/limits.md lists these too.
#ifndef XCLBIN_LIMITS_H_
#define XCLBIN_LIMITS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/bytes.h"
#include "base/status.h"

namespace polaris::xclbin {

inline constexpr uint64_t kMaxFileSize = kGiB;
inline constexpr uint64_t kMaxXmlSize = 16 * kMiB;
inline constexpr uint64_t kMaxSections = 1024;
inline constexpr uint64_t kMaxBanks = 1024;
inline constexpr uint64_t kMaxIpBlocks = 4096;
inline constexpr uint64_t kMaxConnections = 65536;
inline constexpr uint64_t kMaxKernels = 512;
// The compute units of all kernels together.
inline constexpr uint64_t kMaxUnits = 512;
// These two are for each kernel.
inline constexpr uint64_t kMaxArguments = 1024;
inline constexpr uint64_t kMaxRegisterBytes = 64 * kKiB;
inline constexpr uint64_t kMaxNameSize = 256;
// A longer type is cut short, since it is only shown to people.
inline constexpr uint64_t kMaxTypeSize = 1024;

// Fails if `count` is over `limit`. `things` names what was counted.
inline absl::Status AtMost(uint64_t limit, uint64_t count,
                           absl::string_view things) {
  if (count <= limit) return absl::OkStatus();
  return Invalid(count, " ", things, " are over the limit of ", limit);
}

}  // namespace polaris::xclbin

#endif  // XCLBIN_LIMITS_H_
