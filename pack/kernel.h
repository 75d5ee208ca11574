// What the packer learns from the sources, whatever their language.
#ifndef PACK_KERNEL_H_
#define PACK_KERNEL_H_

#include <string>
#include <vector>

#include "xclbin/metadata.h"
#include "xclbin/packed.h"

namespace polaris::pack {

struct Kernel {
  // With no units yet.
  xclbin::Kernel signature;
  // For each parameter, the names of its port in lower case, such as
  // "m_axi_gmem0". The last says which buffers share one. None for a value.
  std::vector<std::vector<std::string>> ports;
  std::string source;
};

// The wanted kernels that some sources define.
struct Compiled {
  std::vector<Kernel> kernels;
  std::vector<xclbin::Module> modules;
  // Whatever else they define that might have been meant.
  std::vector<std::string> others;
};

}  // namespace polaris::pack

#endif  // PACK_KERNEL_H_
