// The EMBEDDED_METADATA section, whose XML gives each kernel's signature.
#ifndef XCLBIN_KERNEL_XML_H_
#define XCLBIN_KERNEL_XML_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "xclbin/metadata.h"

namespace polaris::xclbin {

// The ports that written files give each kernel.
inline constexpr char kControlPort[] = "S_AXI_CONTROL";
inline constexpr char kMemoryPort[] = "M_AXI_GMEM";

// The XML holds no wiring, so ComputeUnit::banks plays no part here.
struct KernelXml {
  Target target = Target::kHardware;
  std::vector<Kernel> kernels;
  // Empty if the XML does not name one. It is read, but not written.
  std::string platform = {};
};

// An empty section has no kernels.
absl::StatusOr<KernelXml> ReadKernelXml(absl::string_view section);

std::string WriteKernelXml(const KernelXml& xml);

// How many bytes of registers hold the parameter.
uint32_t RegisterSize(const Parameter& parameter);

}  // namespace polaris::xclbin

#endif  // XCLBIN_KERNEL_XML_H_
