// The user's files, to and from device buffers, in bounded memory.
#ifndef CLI_FILES_H_
#define CLI_FILES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "polaris/client.h"

namespace polaris::cli {

// The size of a regular file that can be read.
absl::StatusOr<uint64_t> InputSize(const std::string& path);

// Fills the buffer from the file.
absl::Status SendFile(Queue& queue, const std::string& path,
                      const Buffer& buffer);

// Fails if ReceiveFile() is sure to. Changes nothing.
absl::Status CheckOutput(const std::string& path);

// Writes the buffer to the file. A regular file is replaced only when all of
// the new one is there.
absl::Status ReceiveFile(Queue& queue, const Buffer& buffer,
                         const std::string& path);

// Writes the bytes to the file, in the same way.
absl::Status SaveFile(const std::string& path, const std::string& bytes);

}  // namespace polaris::cli

#endif  // CLI_FILES_H_
