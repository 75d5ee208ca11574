// polaris.h is built on the objects behind the C API, and not on the inline
// classes of the same names above it.
#ifndef CLIENT_COMPAT_OBJECTS_H_
#define CLIENT_COMPAT_OBJECTS_H_

#include "client/objects.h"

namespace polaris::compat {

using internal::Buffer;
using internal::Device;
using internal::Event;
using internal::HostBuffer;
using internal::Queue;

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_OBJECTS_H_
