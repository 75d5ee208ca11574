// What the machine can do without polarisd, measured against a process of its
// own on loopback.
#ifndef CLIENT_CLI_BENCH_BASELINES_H_
#define CLIENT_CLI_BENCH_BASELINES_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace polaris::cli {

class Baselines {
 public:
  // Forks, so call it before this process uses gRPC. Each TCP copy moves `size`
  // bytes.
  static absl::StatusOr<std::unique_ptr<Baselines>> Start(size_t size);

  virtual ~Baselines() = default;

  // Plain TCP, in writes of 1 MiB, between `bytes` and a buffer of that size.
  virtual absl::Status TcpSend(std::span<std::byte> bytes) = 0;
  virtual absl::Status TcpReceive(std::span<std::byte> bytes) = 0;

  // A message out and back on a bare gRPC stream. The server answers on the
  // thread that read it, and neither end spins.
  virtual absl::Status Echo(std::span<const std::byte> payload) = 0;
};

}  // namespace polaris::cli

#endif  // CLIENT_CLI_BENCH_BASELINES_H_
