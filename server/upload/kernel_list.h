#ifndef SERVER_UPLOAD_KERNEL_LIST_H_
#define SERVER_UPLOAD_KERNEL_LIST_H_

#include "polaris/v1/accelerator.pb.h"
#include "server/catalogue/approved_xclbin.h"

namespace polaris::server {

// Appends the xclbin's kernels, as clients see them. The client knows the
// xclbin as `name`.
void ListKernels(const ApprovedXclbin& xclbin, const std::string& name,
                 google::protobuf::RepeatedPtrField<v1::Kernel>& out);

}  // namespace polaris::server

#endif  // SERVER_UPLOAD_KERNEL_LIST_H_
