#ifndef BASE_DESCRIPTORS_H_
#define BASE_DESCRIPTORS_H_

#include <fcntl.h>
#include <unistd.h>

namespace polaris {

// If stdin, stdout or stderr is closed, the next socket or memfd would get its
// number, and printed text would land in it. This takes those numbers first.
inline void OccupyStandardDescriptors() {
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
  if (descriptor >= 0) close(descriptor);
}

}  // namespace polaris

#endif  // BASE_DESCRIPTORS_H_
