#ifndef BASE_FILES_H_
#define BASE_FILES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace polaris {

// The bytes of a regular file of at most `limit`. It never waits for a pipe.
// A failure's message does not name the file; NOT_FOUND means there is none.
absl::StatusOr<std::string> ReadWholeFile(const std::string& path,
                                          uint64_t limit);

}  // namespace polaris

#endif  // BASE_FILES_H_
