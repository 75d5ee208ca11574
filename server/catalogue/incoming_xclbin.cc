#include "server/catalogue/incoming_xclbin.h"

#include <openssl/sha.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "xclbin/format.h"
#include "xclbin/reader.h"

namespace polaris::server {

IncomingXclbin::IncomingXclbin(uint64_t size)
    : size_(size), hash_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  bytes_.reserve(size);
  EVP_DigestInit_ex(hash_.get(), EVP_sha256(), nullptr);
}

absl::Status IncomingXclbin::Append(ByteReader& bytes) {
  if (bytes.remaining() > size_ - bytes_.size()) {
    return Invalid("an xclbin of ", size_, " bytes came with at least ",
                   bytes_.size() + bytes.remaining(), " bytes of data");
  }
  bytes.Consume(bytes.remaining(), [this](ByteSpan run) {
    bytes_.append(reinterpret_cast<const char*>(run.data()), run.size());
    EVP_DigestUpdate(hash_.get(), run.data(), run.size());
  });
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ApprovedXclbin>> IncomingXclbin::Finish(
    absl::string_view tenant) {
  if (bytes_.size() < size_) {
    return Invalid("the stream ended after ", bytes_.size(),
                   " of the xclbin's ", size_, " bytes");
  }
  absl::StatusOr<xclbin::Metadata> metadata = xclbin::Read(bytes_);
  if (!metadata.ok()) {
    return Invalid("the upload is no valid xclbin: ",
                   metadata.status().message());
  }
  Digest content;
  EVP_DigestFinal_ex(hash_.get(), content.data(), nullptr);

  std::string seed(content.begin(), content.end());
  absl::StrAppend(&seed, tenant);
  Digest mixed;
  SHA256(reinterpret_cast<const uint8_t*>(seed.data()), seed.size(),
         mixed.data());
  const std::string uuid(mixed.begin(), mixed.begin() + metadata->uuid.size());
  std::copy(uuid.begin(), uuid.end(), metadata->uuid.begin());
  bytes_.replace(offsetof(xclbin::FileHeader, uuid), uuid.size(), uuid);

  ASSIGN_OR_RETURN(const auto plain,
                   ApprovedXclbin::Create(
                       absl::StrCat(kPrefix, absl::BytesToHexString(uuid)),
                       std::make_shared<const xclbin::Image>(xclbin::Image{
                           *std::move(metadata), std::move(bytes_)}),
                       std::nullopt, content));
  auto upload = std::make_shared<ApprovedXclbin>(*plain);
  upload->uploaded = true;
  return upload;
}

}  // namespace polaris::server
