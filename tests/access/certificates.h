// Certificates and tokens for tests, made afresh in each run.
#ifndef TESTS_ACCESS_CERTIFICATES_H_
#define TESTS_ACCESS_CERTIFICATES_H_

#include <string>

namespace polaris {

// Both in PEM format.
struct KeyPair {
  std::string certificate;
  std::string key;
};

class CertificateAuthority {
 public:
  explicit CertificateAuthority(const std::string& name = "test authority");

  // For --tls_client_ca and POLARIS_TLS_CA.
  const std::string& certificate() const { return own_.certificate; }

  // Good for either end. `alternative_names` is as OpenSSL writes them, such as
  // "DNS:a.example,IP:127.0.0.1". With negative `days` it has expired.
  KeyPair Issue(const std::string& common_name,
                const std::string& alternative_names = "", int days = 2) const;
  KeyPair IssueForLoopback() const {
    return Issue("polarisd", "DNS:localhost,IP:127.0.0.1,IP:::1");
  }

 private:
  KeyPair own_;
};

// In hexadecimal, for a config's token_sha256.
std::string Sha256(const std::string& token);

// Writes a file in the test's temporary folder, and returns its path.
std::string WriteTestFile(const std::string& name, const std::string& text);

}  // namespace polaris

#endif  // TESTS_ACCESS_CERTIFICATES_H_
