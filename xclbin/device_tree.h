// The PARTITION_METADATA section, which is a flattened device tree.
#ifndef XCLBIN_DEVICE_TREE_H_
#define XCLBIN_DEVICE_TREE_H_

#include <string>

#include "absl/strings/string_view.h"

namespace polaris::xclbin {

// The first interface_uuid under /interfaces, as 32 lower-case hex digits.
// Empty if there is none or the tree is damaged; the driver judges the rest.
std::string InterfaceUuidIn(absl::string_view tree);

}  // namespace polaris::xclbin

#endif  // XCLBIN_DEVICE_TREE_H_
