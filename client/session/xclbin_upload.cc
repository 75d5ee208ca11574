#include "client/session/xclbin_upload.h"

#include <openssl/sha.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <utility>

#include "base/status.h"
#include "proto/errors.h"

namespace polaris::internal {
namespace {

constexpr int kUploadTries = 6;
constexpr auto kLongestWaitForRoom = std::chrono::minutes(2);

absl::Status SendXclbin(Stream& stream, uint32_t device, ByteSpan file,
                        v1::UploadXclbinResponse& response) {
  v1::UploadXclbinRequest header;
  header.set_device(device);
  header.set_size(file.size());
  bool open = stream.Write(Encode(header), /*last=*/false);
  while (open && !file.empty()) {
    const ByteSpan piece = file.first(std::min<size_t>(file.size(), kMiB));
    file = file.subspan(piece.size());
    const auto fill = [&](std::byte* copy) {
      std::memcpy(copy, piece.data(), piece.size());
    };
    open = stream.Write(EncodeChunk(MakeSharedBytes(piece.size(), fill)),
                        /*last=*/file.empty());
  }
  return stream.FinishWith(response);
}

absl::StatusOr<v1::Xclbin> TryXclbin(Carrier& carrier,
                                     const v1::FindXclbinRequest& request,
                                     ByteSpan file) {
  v1::FindXclbinResponse found;
  RETURN_IF_ERROR(CallWithRetries(carrier, "FindXclbin", request, found));
  if (found.has_xclbin()) return found.xclbin();
  ASSIGN_OR_RETURN(const auto channel, carrier.GetChannel(Route::kBulk));
  v1::UploadXclbinResponse sent;
  absl::Status status = SendXclbin(
      *channel->Open("UploadXclbin", carrier.TimeoutsFor(Route::kBulk)),
      request.device(), file, sent);
  RETURN_IF_ERROR(carrier.Report(*channel, status));
  if (!status.ok()) return status;
  return sent.xclbin();
}

}  // namespace

absl::StatusOr<v1::Xclbin> FindOrSendXclbin(Carrier& carrier, uint32_t device,
                                            ByteSpan file) {
  RETURN_IF_ERROR(carrier.Check());
  std::string sha256(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(file.data()), file.size(),
         reinterpret_cast<uint8_t*>(sha256.data()));
  v1::FindXclbinRequest request;
  request.set_device(device);
  request.set_sha256(std::move(sha256));
  Backoff backoff(carrier);
  const auto deadline = SteadyNow() + kLongestWaitForRoom;
  bool looked_again = false;
  for (int tries = 0;;) {
    absl::StatusOr<v1::Xclbin> xclbin = TryXclbin(carrier, request, file);
    const absl::Status& status = xclbin.status();
    if (absl::IsResourceExhausted(status)) {
      // Programs that start together each send the same file, and the first to
      // arrive serves them all. It may have done so since we asked for it.
      const bool hopeful =
          ReasonOf(status) == v1::ErrorDetail::REASON_UPLOADS_IN_PROGRESS ||
          !std::exchange(looked_again, true);
      if (!hopeful || SteadyNow() > deadline) return xclbin;
      RETURN_IF_ERROR(backoff.Pause());
      continue;
    }
    if (!IsConnectionFailure(status) &&
        ReasonOf(status) != v1::ErrorDetail::REASON_UPLOAD_STALLED)
      return xclbin;
    if (++tries == kUploadTries) {
      return absl::UnavailableError(
          absl::StrCat("the xclbin did not reach the daemon in ", tries,
                       " tries: ", status.message()));
    }
  }
}

}  // namespace polaris::internal
