#ifndef SERVER_RPC_TLS_CREDENTIALS_H_
#define SERVER_RPC_TLS_CREDENTIALS_H_

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <string>
#include <utility>

#include "proto/grpc_version.h"
#include "server/access/tls_files.h"

namespace polaris::server {

// gRPC's TLS, with the files as they are when each connection arrives. The C++
// API has no way to gRPC's callback for that, and its file watcher would put a
// key in force that does not match its certificate.
class TlsCredentials final : public grpc::ServerCredentials {
 public:
#if POLARIS_OLD_GRPC
  explicit TlsCredentials(TlsFiles files) : files_(std::move(files)) {}

 private:
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {
  }

  int AddPortToServer(const std::string& address,
                      grpc_server* server) override {
    grpc_server_credentials* credentials = Create(files_, this);
    const int port =
        grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }
#else
  explicit TlsCredentials(TlsFiles files)
      : ServerCredentials(Create(files, this)), files_(std::move(files)) {}

 private:
#endif

  // A certificate is verified if there is one. A caller with none may still
  // have a token or ask for health, and otherwise is told what it lacks.
  static grpc_server_credentials* Create(const TlsFiles& files, void* self) {
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            files.pem().client_ca.empty()
                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY,
            Fetch, self));
  }

  // gRPC calls this under a lock: at its start, and inside Transport::Adopt().
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* argument, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<TlsCredentials*>(argument);
    if (std::exchange(self.started_, true) && !self.files_.Refresh()) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const TlsFiles::Set& pem = self.files_.pem();
    const grpc_ssl_pem_key_cert_pair pair{pem.key.c_str(),
                                          pem.certificate.c_str()};
    // gRPC asserts that there are roots, even if it asks no client for a
    // certificate and so never uses them.
    const std::string& roots =
        pem.client_ca.empty() ? pem.certificate : pem.client_ca;
    *config =
        grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  TlsFiles files_;
  bool started_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_TLS_CREDENTIALS_H_
