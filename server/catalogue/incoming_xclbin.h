#ifndef SERVER_CATALOGUE_INCOMING_XCLBIN_H_
#define SERVER_CATALOGUE_INCOMING_XCLBIN_H_

#include <openssl/evp.h>

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/bytes.h"
#include "server/catalogue/approved_xclbin.h"

namespace polaris::server {

// An xclbin that a tenant sends in pieces. Not thread-safe.
class IncomingXclbin {
 public:
  // How the name of each upload begins. No file's name can.
  static constexpr absl::string_view kPrefix = "upload/";

  // The caller has bounded `size`. Memory is touched only as bytes arrive.
  explicit IncomingXclbin(uint64_t size);

  // Takes time in proportion to the bytes.
  absl::Status Append(ByteReader& bytes);

  // Call it last; it may take long. XRT tells xclbins apart by UUID alone, and
  // a client could copy the UUID of another xclbin. So the result gets a new
  // UUID, derived from the tenant and the content.
  absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> Finish(
      absl::string_view tenant);

 private:
  const uint64_t size_;
  std::string bytes_;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash_;
};

}  // namespace polaris::server

#endif  // SERVER_CATALOGUE_INCOMING_XCLBIN_H_
