#include "client/transport/diagnosis.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>

#include <future>
#include <memory>
#include <string>

#include "base/status.h"
#include "client/boundary/process.h"

namespace polaris::internal {
namespace {

template <typename... Parts>
absl::Status Denied(const Parts&... parts) {
  return absl::PermissionDeniedError(absl::StrCat(parts...));
}

absl::Status LoadFiles(SSL_CTX* context, const Settings& files) {
  // Without this, OpenSSL would ask for a key's password on the terminal.
  SSL_CTX_set_default_passwd_cb(context,
                                [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_load_verify_file(context, files.tls_ca.path.c_str()) != 1) {
    return Invalid("the CA file (POLARIS_TLS_CA) holds no PEM certificate");
  }
  if (files.tls_cert.path.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(context,
                                         files.tls_cert.path.c_str()) != 1) {
    return Invalid(
        "the certificate file (POLARIS_TLS_CERT) holds no usable PEM "
        "certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.tls_key.path.c_str(),
                                  SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Invalid(
        "the key file (POLARIS_TLS_KEY) holds no PEM key, or one that has a "
        "password or does not belong to the certificate (POLARIS_TLS_CERT)");
  }
  return absl::OkStatus();
}

absl::Status UntrustedDaemon(int64_t verdict, const std::string& host) {
  const char* cause = X509_verify_cert_error_string(verdict);
  switch (verdict) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return Denied("the daemon's certificate is not for the name ", host,
                    "; connect by a name that it lists");
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return Denied("the daemon's certificate, or its CA's, is out of date: ",
                    cause);
    default:
      return Denied(
          "the daemon's certificate is not signed by the CA in "
          "POLARIS_TLS_CA: ",
          cause);
  }
}

absl::Status RefusedCertificate(const X509* own) {
  if (own == nullptr) {
    return absl::UnauthenticatedError(
        "the daemon needs a client certificate; set POLARIS_TLS_CERT and "
        "POLARIS_TLS_KEY");
  }
  const char* cause = "is it signed by a CA that the daemon trusts?";
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) {
    cause = "it has expired";
  } else if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0) {
    cause = "it is not valid yet";
  }
  return absl::UnauthenticatedError(absl::StrCat(
      "the daemon refused the client certificate (POLARIS_TLS_CERT): ", cause));
}

// Shakes hands, and waits for the first byte, which an HTTP/2 server sends
// unasked. Under TLS 1.3, only that shows that it took our certificate.
absl::Status TryHandshake(SSL_CTX* context, const Endpoint& endpoint,
                          bool wants_tls, absl::Time deadline) {
  ASSIGN_OR_RETURN(const Socket socket,
                   Socket::Connect(endpoint.name, deadline));
  const std::unique_ptr<SSL, void (*)(SSL*)> owner(SSL_new(context), SSL_free);
  SSL* const ssl = owner.get();
  const std::string host = endpoint.Host();
  constexpr unsigned char kProtocols[] = {2, 'h', '2'};
  bool asked_for_certificate = false;
  SSL_set_fd(ssl, socket.descriptor());
  SSL_set_connect_state(ssl);
  SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
  SSL_set_alpn_protos(ssl, kProtocols, sizeof(kProtocols));
  if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str())) {
    SSL_set1_host(ssl, host.c_str());
    SSL_set_tlsext_host_name(ssl, host.c_str());
  }
  SSL_set_cert_cb(
      ssl,
      [](SSL*, void* asked) -> int {
        return *static_cast<bool*>(asked) = true;
      },
      &asked_for_certificate);

  ERR_clear_error();
  for (char first = 0; SSL_read(ssl, &first, 1) <= 0;) {
    const int need = SSL_get_error(ssl, -1);
    if (need == SSL_ERROR_WANT_READ || need == SSL_ERROR_WANT_WRITE) {
      RETURN_IF_ERROR(socket.Await(
          need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline));
      continue;
    }
    const int64_t verdict = SSL_get_verify_result(ssl);
    if (!wants_tls) {
      // We trust no authority, so a daemon that uses TLS fails verification.
      if (verdict == X509_V_OK) return absl::OkStatus();
      return Denied(
          "the daemon uses TLS; set POLARIS_TLS_CA to the certificate of its "
          "CA");
    }
    if (verdict != X509_V_OK) return UntrustedDaemon(verdict, host);
    if (asked_for_certificate)
      return RefusedCertificate(SSL_get_certificate(ssl));
    const auto error = ERR_peek_error();
    if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER) {
      return Denied(
          "the daemon does not use TLS, but a CA is set; give the daemon a "
          "certificate, or unset POLARIS_TLS_CA");
    }
    if (error == 0 || ERR_SYSTEM_ERROR(error) ||
        ERR_GET_REASON(error) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
      return HungUp();
    }
    return Denied("the TLS handshake failed: ",
                  absl::NullSafeStringView(ERR_reason_error_string(error)));
  }
  return absl::OkStatus();
}

absl::Status Diagnose(const Endpoint& endpoint, const Settings& settings,
                      absl::Time deadline) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(
      SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("OpenSSL does not start");
  const bool tls = !settings.tls_ca.path.empty();
  if (tls) RETURN_IF_ERROR(LoadFiles(context.get(), settings));
  // gRPC refuses a certificate by hanging up, as a broken connection does.
  constexpr int kHangUpsThatRefuse = 4;
  for (int tries = 1;; ++tries) {
    absl::Status status = TryHandshake(context.get(), endpoint, tls, deadline);
    if (!absl::IsUnauthenticated(status) || tries == kHangUpsThatRefuse) {
      return status;
    }
  }
}

}  // namespace

absl::Status DiagnoseConnection(const Endpoint& endpoint,
                                const Settings& settings, absl::Time deadline) {
  // On a thread of its own, OpenSSL can neither raise SIGPIPE in the program
  // nor leave errors where the program's own use of OpenSSL would find them.
  std::packaged_task task(
      [&] { return Diagnose(endpoint, settings, deadline); });
  StartThread(std::ref(task)).join();
  return task.get_future().get();
}

}  // namespace polaris::internal
