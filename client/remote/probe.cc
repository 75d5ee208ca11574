#include "client/remote/probe.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "client/remote/process.h"

namespace polaris::internal {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// An HTTP/2 client's first words, which a server answers.
constexpr char kPreface[] =
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
constexpr unsigned char kProtocols[] = {2, 'h', '2'};

// OpenSSL frees its state from atexit(), while static destructors and the
// closing of sessions still need it. Only its first user can prevent that. If a
// program shares it with this library and was first, sessions are closed before
// it goes.
void KeepOpenSslForExit() {
  static std::once_flag once;
  std::call_once(once, [] {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    OPENSSL_atexit(RunLastActionEarly);
  });
}

Owned<BIO> Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), pem.size()), BIO_free_all};
}

// Without this, OpenSSL would ask for one on the terminal.
int NoPassword(char* /*out*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

Owned<X509> NextCertificate(BIO& pem) {
  return {PEM_read_bio_X509_AUX(&pem, nullptr, NoPassword, nullptr), X509_free};
}

absl::Status Configure(SSL_CTX& context, const Credentials& credentials) {
  int authorities = 0;
  for (const auto pem = Reader(credentials.ca);
       const auto each = NextCertificate(*pem); ++authorities) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(&context), each.get());
  }
  if (authorities == 0) {
    return Invalid("the CA file (POLARIS_TLS_CA) holds no PEM certificate");
  }
  if (credentials.cert.empty()) return absl::OkStatus();
  const Owned<BIO> chain = Reader(credentials.cert);
  const Owned<X509> own = NextCertificate(*chain);
  if (!own || SSL_CTX_use_certificate(&context, own.get()) != 1) {
    return Invalid(
        "the certificate file (POLARIS_TLS_CERT) holds no usable PEM "
        "certificate");
  }
  while (const Owned<X509> each = NextCertificate(*chain)) {
    SSL_CTX_add1_chain_cert(&context, each.get());
  }
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reader(credentials.key).get(), nullptr,
                              NoPassword, nullptr),
      EVP_PKEY_free);
  if (!key) {
    return Invalid(
        "the key file (POLARIS_TLS_KEY) holds no PEM key, or one with a "
        "password");
  }
  if (X509_check_private_key(own.get(), key.get()) != 1 ||
      SSL_CTX_use_PrivateKey(&context, key.get()) != 1) {
    return Invalid(
        "the key (POLARIS_TLS_KEY) does not belong to the certificate "
        "(POLARIS_TLS_CERT)");
  }
  return absl::OkStatus();
}

// The client's side of TLS, up to the first bytes that it protects.
class Handshake {
 public:
  Handshake(SSL_CTX& context, const std::string& host)
      : host_(host), ssl_(SSL_new(&context), SSL_free) {
    // OpenSSL's own socket code can raise SIGPIPE.
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl());
    SSL_set_verify(ssl(), SSL_VERIFY_PEER, nullptr);
    SSL_set_alpn_protos(ssl(), kProtocols, sizeof(kProtocols));
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl()), host.c_str())) {
      SSL_set1_host(ssl(), host.c_str());
      SSL_set_tlsext_host_name(ssl(), host.c_str());
    }
    SSL_set_cert_cb(
        ssl(),
        [](SSL* /*ssl*/, void* asked) {
          *static_cast<bool*>(asked) = true;
          return 1;
        },
        &asked_for_certificate_);
  }

  absl::Status Run(const Socket& socket, absl::Time deadline) {
    absl::Status status = Converse(socket, deadline);
    if (status.ok() || absl::IsDeadlineExceeded(status)) return status;
    if (SSL_get_verify_result(ssl()) != X509_V_OK) return Distrusted();
    return asked_for_certificate_ ? Unwelcome() : status;
  }

  // Whether the peer got as far as to show a certificate, or refused in TLS.
  bool PeerSpeaksTls() const {
    return SSL_is_init_finished(ssl()) || asked_for_certificate_ ||
           SSL_get_verify_result(ssl()) != X509_V_OK;
  }

 private:
  SSL* ssl() const { return ssl_.get(); }

  absl::Status Converse(const Socket& socket, absl::Time deadline) {
    for (bool greeted = false;;) {
      ERR_clear_error();
      char first = 0;
      const int result = greeted
                             ? SSL_read(ssl(), &first, 1)
                             : SSL_write(ssl(), kPreface, sizeof(kPreface) - 1);
      if (result > 0) {
        if (greeted) return absl::OkStatus();
        greeted = true;
        continue;
      }
      if (SSL_get_error(ssl(), result) != SSL_ERROR_WANT_READ) return Failed();
      std::string out(BIO_ctrl_pending(SSL_get_wbio(ssl())), '\0');
      BIO_read(SSL_get_wbio(ssl()), out.data(), out.size());
      // If this fails, what the peer said before it left may tell why.
      socket.Send(out, deadline).IgnoreError();
      ASSIGN_OR_RETURN(const std::string in, socket.Receive(deadline));
      BIO_write(SSL_get_rbio(ssl()), in.data(), in.size());
    }
  }

  static absl::Status Failed() {
    const auto error = ERR_peek_error();
    if (error == 0) return HungUp();
    if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER) {
      return absl::PermissionDeniedError(
          "the daemon does not use TLS, but a CA is set; give the daemon a "
          "certificate, or unset POLARIS_TLS_CA");
    }
    return absl::PermissionDeniedError(
        absl::StrCat("the TLS handshake failed: ",
                     absl::NullSafeStringView(ERR_reason_error_string(error))));
  }

  absl::Status Distrusted() const {
    const auto result = SSL_get_verify_result(ssl());
    const char* cause = X509_verify_cert_error_string(result);
    switch (result) {
      case X509_V_ERR_HOSTNAME_MISMATCH:
      case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return absl::PermissionDeniedError(
            absl::StrCat("the daemon's certificate is not for the name ", host_,
                         "; connect by a name that it lists"));
      case X509_V_ERR_CERT_HAS_EXPIRED:
      case X509_V_ERR_CERT_NOT_YET_VALID:
        return absl::PermissionDeniedError(absl::StrCat(
            "the daemon's certificate, or its CA's, is out of date: ", cause));
      default:
        return absl::PermissionDeniedError(
            absl::StrCat("the daemon's certificate is not signed by the CA in "
                         "POLARIS_TLS_CA: ",
                         cause));
    }
  }

  absl::Status Unwelcome() const {
    const X509* own = SSL_get_certificate(ssl());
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
        "the daemon refused the client certificate (POLARIS_TLS_CERT): ",
        cause));
  }

  const std::string host_;
  const Owned<SSL> ssl_;
  bool asked_for_certificate_ = false;
};

}  // namespace

absl::Status Probe(const Peer& peer, const Credentials& credentials,
                   absl::Time deadline) {
  if (credentials.tls()) KeepOpenSslForExit();
  // The program may use OpenSSL on this thread too.
  const absl::Cleanup leave_no_errors = [] { ERR_clear_error(); };
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return absl::InternalError("OpenSSL does not start");
  if (credentials.tls()) RETURN_IF_ERROR(Configure(*context, credentials));
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(const Socket socket, Socket::Connect(peer.name, deadline));
    Handshake handshake(*context, peer.Host());
    absl::Status status = handshake.Run(socket, deadline);
    if (!credentials.tls()) {
      if (!handshake.PeerSpeaksTls()) return absl::OkStatus();
      return absl::PermissionDeniedError(
          "the daemon uses TLS; set POLARIS_TLS_CA to the certificate of its "
          "CA");
    }
    // gRPC refuses a certificate by hanging up, as a broken connection does.
    constexpr int kHangUpsThatRefuse = 4;
    if (!absl::IsUnauthenticated(status) || tries == kHangUpsThatRefuse)
      return status;
  }
}

}  // namespace polaris::internal
