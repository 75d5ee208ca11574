// Device::AddXclbin().
#include "base/bytes.h"
#include "base/status.h"
#include "client/access.h"
#include "client/remote/device_info.h"
#include "client/remote/process.h"
#include "client/remote/xclbin_upload.h"

namespace polaris::internal {

XclbinInfo Device::AddXclbin(const void* data, size_t size) const {
  const Entry entry;
  if (data == nullptr || size == 0) {
    ThrowIfFailed(Invalid("the xclbin is empty"));
  }
  const v1::Xclbin xclbin = ValueOrThrow(
      FindOrSendXclbin(connection_->link(), info_->index, AsBytes(data, size)));
  XclbinInfo info{xclbin.name(), {}};
  info.kernels.reserve(xclbin.kernels_size());
  for (const v1::Kernel& kernel : xclbin.kernels()) {
    info.kernels.push_back(ToKernelInfo(kernel));
  }
  return info;
}

}  // namespace polaris::internal
