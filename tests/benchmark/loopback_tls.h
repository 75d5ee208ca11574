#ifndef TESTS_BENCHMARK_LOOPBACK_TLS_H_
#define TESTS_BENCHMARK_LOOPBACK_TLS_H_

#include <string>
#include <vector>

#include "cli/bench/wire.h"
#include "polaris/client.h"
#include "tests/access/certificates.h"

namespace polaris::bench {

// New certificates, for a daemon on loopback and for the baselines.
struct LoopbackTls {
  LoopbackTls() {
    const CertificateAuthority authority;
    const KeyPair pair = authority.IssueForLoopback();
    files = {authority.certificate(), pair.certificate, pair.key};
  }

  std::vector<std::string> DaemonFlags() const {
    return {"--listen=127.0.0.1:0",
            "--tls_cert=" + WriteTestFile("cert", files.certificate),
            "--tls_key=" + WriteTestFile("key", files.key)};
  }
  Device OpenDevice(const std::string& address, int id = 0) const {
    return Client({.server = address,
                   .tls_ca = WriteTestFile("ca", files.authority)})
        .OpenDevice(id);
  }

  TlsFiles files;
};

}  // namespace polaris::bench

#endif  // TESTS_BENCHMARK_LOOPBACK_TLS_H_
