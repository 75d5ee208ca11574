#ifndef SERVER_MEMORY_BUFFER_H_
#define SERVER_MEMORY_BUFFER_H_

#include <cstdint>
#include <memory>

#include "server/memory/device_memory.h"

namespace polaris::server {

// What a handle names. Its memory is released when the last reference goes,
// which takes time in proportion to its size.
struct Buffer {
  std::shared_ptr<DeviceMemory::Block> block;
  // Where in the block it begins.
  uint64_t start = 0;
  uint64_t size = 0;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_BUFFER_H_
