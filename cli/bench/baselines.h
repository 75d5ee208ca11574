// What the machine can do without polarisd, measured against a process of its
// own.
#ifndef CLI_BENCH_BASELINES_H_
#define CLI_BENCH_BASELINES_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "cli/bench/wire.h"

namespace polaris::bench {

// The IPv4 address that a server listens on, and the one that leads to it.
struct Route {
  const char* listen = "127.0.0.1";
  const char* connect = "127.0.0.1";
};

class Baselines {
 public:
  // Forks, so call it before this process uses gRPC. Each TCP copy moves `size`
  // bytes. With `tls`, both the copies and the echoes use TLS.
  static absl::StatusOr<std::unique_ptr<Baselines>> Start(
      size_t size, Route route = {},
      const std::optional<TlsFiles>& tls = std::nullopt);

  virtual ~Baselines() = default;

  // "plain TCP" or "plain OpenSSL".
  virtual const char* wire_name() const = 0;

  // Plain TCP, in writes of 1 MiB, between `bytes` and a buffer of that size.
  virtual absl::Status TcpSend(std::span<std::byte> bytes) = 0;
  virtual absl::Status TcpReceive(std::span<std::byte> bytes) = 0;

  // A message out and back on a bare gRPC stream. The server answers on the
  // thread that read it, and neither end spins.
  virtual absl::Status Echo(std::span<const std::byte> payload) = 0;
};

}  // namespace polaris::bench

#endif  // CLI_BENCH_BASELINES_H_
