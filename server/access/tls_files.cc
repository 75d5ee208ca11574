#include "server/access/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"

namespace polaris::server {
namespace {

constexpr uint64_t kLargestFile = 4 * kMiB;

template <auto kFree>
struct Freer {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;
using Certificates = std::vector<Owned<X509, X509_free>>;

// Without this, OpenSSL would ask at the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

// It ends at a zero byte, as it will for gRPC.
Owned<BIO, BIO_free> Reader(const std::string& pem) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(pem.c_str(), -1));
}

absl::string_view LastError() {
  return absl::NullSafeStringView(
      ERR_reason_error_string(ERR_peek_last_error()));
}

template <typename T>
absl::StatusOr<T> Naming(const char* flag, const std::string& path,
                         absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Prefixed(result.status(), flag, ": ", path, ": ");
}

absl::StatusOr<Certificates> ParseCertificates(const std::string& pem) {
  const auto reader = Reader(pem);
  Certificates all;
  while (X509* next =
             PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid("a certificate in it is damaged or cut short");
  }
  if (all.empty()) return Invalid("it holds no certificate in PEM format");
  return all;
}

absl::Status Check(const TlsFiles::Set& paths, const TlsFiles::Set& pem) {
  // gRPC would take what is left on this thread for an error of its own.
  const absl::Cleanup forget = ERR_clear_error;
  ASSIGN_OR_RETURN(const Certificates chain,
                   Naming("--tls_cert", paths.certificate,
                          ParseCertificates(pem.certificate)));
  if (X509_cmp_current_time(X509_get0_notAfter(chain[0].get())) < 0) {
    return Invalid("--tls_cert: ", paths.certificate, ": it has expired");
  }
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  for (const auto& each : chain) {
    if ((each == chain[0]
             ? SSL_CTX_use_certificate(context.get(), each.get())
             : SSL_CTX_add1_chain_cert(context.get(), each.get())) != 1) {
      return Invalid("--tls_cert: ", paths.certificate,
                     ": OpenSSL refuses it: ", LastError());
    }
  }
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(
      Reader(pem.key).get(), nullptr, NoPassphrase, nullptr));
  if (!key) {
    return Invalid("--tls_key: ", paths.key,
                   ": it holds no whole private key in PEM format, or one that "
                   "needs a passphrase");
  }
  if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return Invalid("--tls_key: ", paths.key,
                   ": it does not match the first certificate in ",
                   paths.certificate);
  }
  if (paths.client_ca.empty()) return absl::OkStatus();
  return Naming("--tls_client_ca", paths.client_ca,
                ParseCertificates(pem.client_ca))
      .status();
}

absl::StatusOr<std::string> ReadPem(const char* flag, const std::string& path) {
  if (path.empty()) return "";
  return Naming(flag, path, ReadWholeFile(path, kLargestFile));
}

}  // namespace

absl::StatusOr<TlsFiles> TlsFiles::Open(Set paths) {
  if (paths.certificate.empty() || paths.key.empty()) {
    return Invalid("TLS needs both --tls_cert and --tls_key");
  }
  TlsFiles files;
  files.paths_ = std::move(paths);
  RETURN_IF_ERROR(files.Read().status());
  return files;
}

bool TlsFiles::Refresh() {
  const absl::StatusOr<bool> changed = Read();
  if (std::exchange(logged_, changed.status()) != changed.status() &&
      !changed.ok()) {
    Log(LogLevel::kError, absl::StrCat(changed.status().message(),
                                       "; the old TLS files stay in force"));
  }
  if (!changed.value_or(false)) return false;
  Log(LogLevel::kInfo, "the new TLS files are in force");
  return true;
}

absl::StatusOr<bool> TlsFiles::Read() {
  Set pem;
  ASSIGN_OR_RETURN(pem.certificate, ReadPem("--tls_cert", paths_.certificate));
  ASSIGN_OR_RETURN(pem.key, ReadPem("--tls_key", paths_.key));
  ASSIGN_OR_RETURN(pem.client_ca, ReadPem("--tls_client_ca", paths_.client_ca));
  if (!pem_.key.empty() && pem == pem_) return false;
  if (refusal_.ok() || pem != refused_) refusal_ = Check(paths_, pem);
  if (!refusal_.ok()) {
    refused_ = std::move(pem);
    return refusal_;
  }
  pem_ = std::move(pem);
  return true;
}

}  // namespace polaris::server
