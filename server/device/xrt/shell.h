#ifndef SERVER_DEVICE_XRT_SHELL_H_
#define SERVER_DEVICE_XRT_SHELL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "xclbin/metadata.h"

namespace polaris::server::xrt_backend {

// The fixed part of a card's design, which xclbins are linked against.
struct Shell {
  // Fails, saying why, if the xclbin was not built for this shell.
  absl::Status Accepts(const xclbin::Metadata& xclbin) const;

  std::string name;
  // Each is 32 hex digits. Old shells have none, and two-stage shells have two.
  std::vector<std::string> interface_uuids;
  bool copy_engine = false;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SHELL_H_
