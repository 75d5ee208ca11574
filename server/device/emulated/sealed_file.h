#ifndef SERVER_DEVICE_EMULATED_SEALED_FILE_H_
#define SERVER_DEVICE_EMULATED_SEALED_FILE_H_

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "absl/status/statusor.h"
#include "base/descriptors.h"

namespace polaris::server::emulated {

// A file in memory that no worker can change, since another session's may use
// it too.
inline absl::StatusOr<Descriptor> SealedFile(const std::string& bytes) {
  Descriptor file(
      memfd_create("polaris-kernel", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file ||
      write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      fcntl(file.get(), F_ADD_SEALS,
            F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return CouldNot("hold the kernels' code");
  }
  return file;
}

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_SEALED_FILE_H_
