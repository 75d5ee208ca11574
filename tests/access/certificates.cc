#include "tests/access/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>

#include "absl/strings/escaping.h"

namespace polaris {
namespace {

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Memory = std::unique_ptr<BIO, decltype(&BIO_free)>;

constexpr int kSecondsPerDay = 24 * 60 * 60;

void Require(bool worked) {
  if (worked) return;
  ERR_print_errors_fp(stderr);
  std::abort();
}

Memory Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.c_str(), -1), BIO_free};
}

template <typename Write>
std::string Written(Write write) {
  const Memory memory(BIO_new(BIO_s_mem()), BIO_free);
  Require(write(memory.get()) == 1);
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(memory.get(), &text);
  return {text, size};
}

void Extend(X509* certificate, int kind, const std::string& value) {
  X509_EXTENSION* extension =
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str());
  Require(extension != nullptr && X509_add_ext(certificate, extension, -1));
  X509_EXTENSION_free(extension);
}

// With no issuer, it is an authority that signs itself.
KeyPair Make(const KeyPair* issuer, const std::string& common_name,
             const std::string& alternative_names, int days) {
  static std::atomic<int> serial = 0;
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                EVP_PKEY_free);
  const Certificate owner(X509_new(), X509_free);
  X509* made = owner.get();
  X509_set_version(made, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made), ++serial);
  X509_gmtime_adj(X509_getm_notBefore(made), -30 * kSecondsPerDay);
  X509_gmtime_adj(X509_getm_notAfter(made), days * kSecondsPerDay);
  X509_set_pubkey(made, key.get());
  Require(X509_NAME_add_entry_by_txt(
      X509_get_subject_name(made), "CN", MBSTRING_UTF8,
      reinterpret_cast<const unsigned char*>(common_name.c_str()), -1, -1, 0));
  Extend(made, NID_basic_constraints, issuer ? "CA:FALSE" : "CA:TRUE");
  if (!alternative_names.empty()) {
    Extend(made, NID_subject_alt_name, alternative_names);
  }
  Certificate signer(nullptr, X509_free);
  Key signing_key(nullptr, EVP_PKEY_free);
  if (issuer != nullptr) {
    signer.reset(PEM_read_bio_X509(Reader(issuer->certificate).get(), nullptr,
                                   nullptr, nullptr));
    signing_key.reset(PEM_read_bio_PrivateKey(Reader(issuer->key).get(),
                                              nullptr, nullptr, nullptr));
  }
  X509_set_issuer_name(made,
                       X509_get_subject_name(issuer ? signer.get() : made));
  Require(X509_sign(made, (issuer ? signing_key : key).get(), EVP_sha256()));
  return {Written([&](BIO* out) { return PEM_write_bio_X509(out, made); }),
          Written([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0,
                                            nullptr, nullptr);
          })};
}

}  // namespace

CertificateAuthority::CertificateAuthority(const std::string& name)
    : own_(Make(nullptr, name, "", 2)) {}

KeyPair CertificateAuthority::Issue(const std::string& common_name,
                                    const std::string& alternative_names,
                                    int days) const {
  return Make(&own_, common_name, alternative_names, days);
}

std::string Sha256(const std::string& token) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return absl::BytesToHexString(hash);
}

std::string WriteTestFile(const std::string& name, const std::string& text) {
  const char* folder = std::getenv("TEST_TMPDIR");
  Require(folder != nullptr);
  const std::filesystem::path path = std::filesystem::path(folder) / name;
  std::filesystem::create_directories(path.parent_path());
  Require((std::ofstream(path) << text << std::flush).good());
  return path;
}

}  // namespace polaris
