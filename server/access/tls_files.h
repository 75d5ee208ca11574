#ifndef SERVER_ACCESS_TLS_FILES_H_
#define SERVER_ACCESS_TLS_FILES_H_

#include <string>

#include "absl/status/statusor.h"

namespace polaris::server {

// The daemon's certificate chain, its key and its clients' authorities, kept in
// step with their files. One thread at a time may use it.
class TlsFiles {
 public:
  // The three paths, or the three files' PEM text. `client_ca` may be empty.
  struct Set {
    bool operator==(const Set&) const = default;

    std::string certificate = {};
    std::string key = {};
    std::string client_ca = {};
  };

  // A failure names the flag, the file and the fault.
  static absl::StatusOr<TlsFiles> Open(Set paths);

  // The latest contents that passed the checks.
  const Set& pem() const { return pem_; }

  // Reads the files again, and returns whether pem() changed. A change is
  // logged, and so is a fault, once.
  bool Refresh();

 private:
  TlsFiles() = default;

  // Returns whether pem() changed.
  absl::StatusOr<bool> Read();

  Set paths_;
  Set pem_;
  // The last set that was refused, and why.
  Set refused_;
  absl::Status refusal_;
  absl::Status logged_;
};

}  // namespace polaris::server

#endif  // SERVER_ACCESS_TLS_FILES_H_
