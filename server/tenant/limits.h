// What clients may ask of the daemon. docs/reference/limits.md lists these.
#ifndef SERVER_TENANT_LIMITS_H_
#define SERVER_TENANT_LIMITS_H_

#include <chrono>
#include <cstdint>

#include "base/bytes.h"

namespace polaris::limits {

inline constexpr uint64_t kSessions = 2048;
inline constexpr uint64_t kBuffersPerSession = 1 << 20;
inline constexpr uint64_t kBuffers = 1 << 22;
inline constexpr uint64_t kQueuesPerSession = 1024;
inline constexpr uint64_t kQueuedBytesPerSession = 256 * kMiB;
inline constexpr uint64_t kQueuedBytes = 4 * kGiB;
// Past this, batches are parsed on the heap: see server/rpc/batch.h.
inline constexpr uint64_t kArenaBytes = 256 * kMiB;
inline constexpr uint64_t kArenaBytesPerTenant = kArenaBytes / 4;
inline constexpr uint64_t kCalls = 32768;
// With a config, a tenant gets half, so that it cannot shut the others out.
inline constexpr uint64_t kSessionsPerTenant = kSessions / 2;
inline constexpr uint64_t kBuffersPerTenant = kBuffers / 2;
inline constexpr uint64_t kQueuedBytesPerTenant = kQueuedBytes / 2;
inline constexpr uint64_t kCallsPerTenant = kCalls / 2;
// Uploaded xclbins, with those on their way.
inline constexpr uint64_t kUploads = 512;
inline constexpr uint64_t kUploadBytes = 8 * kGiB;
inline constexpr uint64_t kUploadsPerTenant = kUploads / 2;
inline constexpr uint64_t kUploadBytesPerTenant = kUploadBytes / 2;
// Regions of shared host memory, with those not handed over yet.
inline constexpr uint64_t kSharedRegions = 8192;
inline constexpr uint64_t kSharedBytes = 512 * kGiB;
inline constexpr uint64_t kSharedRegionsPerTenant = kSharedRegions / 2;
inline constexpr uint64_t kSharedBytesPerTenant = kSharedBytes / 2;
inline constexpr uint64_t kSharedRegionsPerSession = 1024;
// Unix users that are tenants at once, in a daemon with no config.
inline constexpr uint64_t kLocalUsers = 1024;
// For callers who have not authenticated, all together.
inline constexpr uint64_t kUnauthenticatedConnections = 2048;
inline constexpr uint64_t kUnauthenticatedBytes = 64 * kMiB;
inline constexpr uint64_t kLeaseCalls = 2 * kSessions;
inline constexpr uint64_t kHealthCalls = 1024;
// A message of a copy stream, a batch, and any other request.
inline constexpr uint64_t kMessageBytes = 8 * kMiB;
inline constexpr uint64_t kBatchBytes = 2 * kMiB;
inline constexpr uint64_t kRequestBytes = 64 * kKiB;
inline constexpr uint64_t kInlineBytes = 256 * kKiB;
inline constexpr int kWaitFor = 64;
inline constexpr uint64_t kFixedAddressesPerSession = 16384;
inline constexpr std::chrono::hours kLongestReservation(7 * 24);

}  // namespace polaris::limits

#endif  // SERVER_TENANT_LIMITS_H_
