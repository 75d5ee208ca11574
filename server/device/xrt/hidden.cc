#include "server/device/xrt/hidden.h"

#include <map>

#include "server/device/hidden_value.h"

namespace polaris::server::xrt_backend {

void AppendHiddenValues(const xclbin::Kernel& kernel, const WorkGroup& group,
                        uint64_t printf_buffer,
                        std::vector<std::string>& values) {
  // A name comes once for each dimension.
  std::map<std::string, size_t> seen;
  for (const xclbin::Parameter& hidden : kernel.hidden) {
    const uint64_t value =
        hidden.name == xclbin::kPrintfBuffer
            ? printf_buffer
            : HiddenValue(hidden.name, seen[hidden.name]++, group);
    std::string& bytes = values.emplace_back(
        reinterpret_cast<const char*>(&value), sizeof value);
    // A buffer has no size, and takes an address.
    if (hidden.size != 0) bytes.resize(hidden.size);
  }
}

}  // namespace polaris::server::xrt_backend
