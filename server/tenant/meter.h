// Counts of what clients have done. Counting takes no lock and no memory, and
// everything here is thread-safe.
#ifndef SERVER_TENANT_METER_H_
#define SERVER_TENANT_METER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "base/clock.h"

namespace polaris::server {

class Counter {
 public:
  void Add(uint64_t amount = 1) {
    value_.fetch_add(amount, std::memory_order_relaxed);
  }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// In the order of kCommandNames. A wait or a cancellation does no work of its
// own, and is not counted.
enum class CommandKind : uint8_t {
  kMalloc,
  kFree,
  kMemcpy,
  kMemset,
  kMemcpy2D,
  kRunKernel,
  kAccessRegister,
  kFixAddress,
  kUncounted
};
inline constexpr std::array kCommandNames = {
    "malloc",    "free",       "memcpy",          "memset",
    "memcpy_2d", "run_kernel", "access_register", "fix_address"};

// In the order of kDirectionNames.
enum class CopyDirection : uint8_t { kToDevice, kToHost, kOnDevice };
inline constexpr std::array kDirectionNames = {"to_device", "to_host",
                                               "on_device"};

// What is counted of a command.
struct MeteredCommand {
  CommandKind kind = CommandKind::kUncounted;
  CopyDirection direction = CopyDirection::kOnDevice;
  // What it copies. This means nothing unless the command succeeds.
  uint64_t bytes = 0;
};

// How long one kind of command has taken.
struct Latencies {
  // In nanoseconds: from 10 us to 100 s.
  static constexpr std::array<int64_t, 15> kBounds = {
      10'000,         30'000,         100'000,        300'000,
      1'000'000,      3'000'000,      10'000'000,     30'000'000,
      100'000'000,    300'000'000,    1'000'000'000,  3'000'000'000,
      10'000'000'000, 30'000'000'000, 100'000'000'000};

  void Add(Span time) {
    size_t bucket = 0;
    while (bucket < kBounds.size() && time.count() > kBounds[bucket]) ++bucket;
    buckets[bucket].Add();
    nanoseconds.Add(std::max<int64_t>(time.count(), 0));
  }

  // Bucket i counts times in (kBounds[i - 1], kBounds[i]]. The last counts all
  // longer ones.
  std::array<Counter, kBounds.size() + 1> buckets;
  Counter nanoseconds;
};
using LatenciesByKind = std::array<Latencies, kCommandNames.size()>;

// Why a session ended, in the order of kEndingNames.
enum class SessionEnd { kClosed, kExpired, kRevoked, kEnded, kStopped };
inline constexpr std::array kEndingNames = {"closed", "expired", "revoked",
                                            "ended", "stopped"};

// What a tenant has done since the daemon came to know it.
struct TenantMeter {
  static constexpr size_t kCodes =
      static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

  // By kind, then by status code.
  std::array<std::array<Counter, kCodes>, kCommandNames.size()> commands;
  std::array<Counter, kDirectionNames.size()> copied_bytes;
  Counter busy_nanoseconds;
  Counter sessions_opened, sessions_refused;
  std::array<Counter, kEndingNames.size()> sessions_ended;
};

// What a session has done. It passes that on to its tenant and the daemon.
class SessionMeter {
 public:
  SessionMeter(std::shared_ptr<TenantMeter> tenant,
               std::shared_ptr<LatenciesByKind> latencies)
      : tenant_(std::move(tenant)), latencies_(std::move(latencies)) {}

  // A command has ended, `time` after its turn came. The time counts only if it
  // succeeded, as a flood of quick refusals would hide slow work.
  void Count(const MeteredCommand& command, int status_code, Span time) {
    if (command.kind == CommandKind::kUncounted) return;
    commands_.Add();
    const auto kind = static_cast<size_t>(command.kind);
    const auto code = static_cast<size_t>(status_code);
    tenant_->commands[kind][std::min(code, TenantMeter::kCodes - 1)].Add();
    if (code != 0) return;
    (*latencies_)[kind].Add(time);
    if (command.bytes == 0) return;
    tenant_->copied_bytes[static_cast<size_t>(command.direction)].Add(
        command.bytes);
    if (command.direction != CopyDirection::kOnDevice) {
      moved_bytes_.Add(command.bytes);
    }
  }

  // A launch has had a compute unit for so long, whether or not it succeeded.
  void CountBusy(Span time) {
    tenant_->busy_nanoseconds.Add(time.count());
    busy_nanoseconds_.Add(time.count());
  }

  uint64_t commands() const { return commands_.value(); }
  // To or from the host.
  uint64_t moved_bytes() const { return moved_bytes_.value(); }
  uint64_t busy_nanoseconds() const { return busy_nanoseconds_.value(); }

 private:
  const std::shared_ptr<TenantMeter> tenant_;
  const std::shared_ptr<LatenciesByKind> latencies_;
  Counter commands_, moved_bytes_, busy_nanoseconds_;
};

}  // namespace polaris::server

#endif  // SERVER_TENANT_METER_H_
