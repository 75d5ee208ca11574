#ifndef CLI_BENCH_WIRE_H_
#define CLI_BENCH_WIRE_H_

#include <openssl/ssl.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/descriptors.h"

namespace polaris::bench {

// In PEM format. The certificate is good for the address that leads to the
// server.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

// One end of a TCP connection, in plaintext or with plain OpenSSL. Its
// functions return false if the connection has failed.
class Wire {
 public:
  explicit Wire(int socket) : socket_(socket) {}

  // One end calls each. Like gRPC, they leave TLS 1.3's ciphers to OpenSSL.
  bool AcceptTls(const TlsFiles& files);
  bool ConnectTls();

  bool Send(std::span<const std::byte> bytes);
  bool Receive(std::span<std::byte> bytes);

 private:
  bool BeginTls();

  const Descriptor socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

}  // namespace polaris::bench

#endif  // CLI_BENCH_WIRE_H_
