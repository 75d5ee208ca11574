#include "cli/bench/wire.h"

#include <openssl/pem.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/bytes.h"

namespace polaris::bench {
namespace {

std::unique_ptr<BIO, decltype(&BIO_free)> PemReader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
          BIO_free};
}

}  // namespace

bool Wire::BeginTls() {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(
      SSL_CTX_new(TLS_method()), SSL_CTX_free);
  tls_.reset(SSL_new(context.get()));
  return tls_ != nullptr && SSL_set_fd(tls_.get(), socket_.get()) == 1;
}

bool Wire::AcceptTls(const TlsFiles& files) {
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(PemReader(files.certificate).get(), nullptr, nullptr,
                        nullptr),
      X509_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(PemReader(files.key).get(), nullptr, nullptr,
                              nullptr),
      EVP_PKEY_free);
  return BeginTls() &&
         SSL_use_certificate(tls_.get(), certificate.get()) == 1 &&
         SSL_use_PrivateKey(tls_.get(), key.get()) == 1 &&
         SSL_accept(tls_.get()) == 1;
}

bool Wire::ConnectTls() { return BeginTls() && SSL_connect(tls_.get()) == 1; }

bool Wire::Send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const int size = static_cast<int>(std::min(bytes.size(), kMiB));
    const ssize_t sent =
        tls_ ? SSL_write(tls_.get(), bytes.data(), size)
             : send(socket_.get(), bytes.data(), size, MSG_NOSIGNAL);
    if (sent <= 0) return false;
    bytes = bytes.subspan(sent);
  }
  return true;
}

bool Wire::Receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const int size = static_cast<int>(std::min(bytes.size(), kGiB));
    const ssize_t received = tls_ ? SSL_read(tls_.get(), bytes.data(), size)
                                  : recv(socket_.get(), bytes.data(), size, 0);
    if (received <= 0) return false;
    bytes = bytes.subspan(received);
  }
  return true;
}

}  // namespace polaris::bench
