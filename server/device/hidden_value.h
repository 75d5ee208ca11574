#ifndef SERVER_DEVICE_HIDDEN_VALUE_H_
#define SERVER_DEVICE_HIDDEN_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "server/device/device.h"

namespace polaris::server {

// What XRT's OpenCL puts in an OpenCL C kernel's hidden argument of this name.
// `global_id` is that of the group's first item. An argument that says nothing
// of the group is zero.
inline uint64_t HiddenValue(std::string_view name, size_t dimension,
                            const WorkGroup& group) {
  if (name == "work_dim") return group.dimensions;
  if (dimension >= group.global_size.size()) return 0;
  const uint64_t offset = group.global_offset[dimension];
  const uint64_t global = group.global_size[dimension];
  const uint64_t local = group.local_size[dimension];
  const uint64_t id = group.group_id[dimension];
  if (name == "global_offset") return offset;
  if (name == "global_size") return global;
  if (name == "local_size") return local;
  if (name == "num_groups") return global / local;
  if (name == "group_id") return id;
  if (name == "global_id") return offset + id * local;
  return 0;
}

}  // namespace polaris::server

#endif  // SERVER_DEVICE_HIDDEN_VALUE_H_
