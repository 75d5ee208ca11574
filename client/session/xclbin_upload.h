#ifndef CLIENT_SESSION_XCLBIN_UPLOAD_H_
#define CLIENT_SESSION_XCLBIN_UPLOAD_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "client/transport/carrier.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::internal {

// Has the daemon find this xclbin, or else sends it. After a broken connection
// it starts again, a few times. gRPC never refers to the caller's memory.
absl::StatusOr<v1::Xclbin> FindOrSendXclbin(Carrier& carrier, uint32_t device,
                                            ByteSpan file);

}  // namespace polaris::internal

#endif  // CLIENT_SESSION_XCLBIN_UPLOAD_H_
