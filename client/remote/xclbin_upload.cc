#include "client/remote/xclbin_upload.h"

#include <openssl/sha.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "base/status.h"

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

absl::StatusOr<v1::Xclbin> TryXclbin(Link& link,
                                     const v1::FindXclbinRequest& request,
                                     ByteSpan file) {
  ASSIGN_OR_RETURN(std::shared_ptr<Channel> channel, link.Control());
  v1::FindXclbinResponse found;
  absl::Status status =
      channel->Call("FindXclbin", link.session(), {}, request, found);
  if (status.ok() && found.has_xclbin()) return found.xclbin();
  if (status.ok()) {
    ASSIGN_OR_RETURN(channel, link.Bulk());
    v1::UploadXclbinResponse sent;
    status = SendXclbin(
        *channel->Open("UploadXclbin", link.session(),
                       {.silence = link.patience(), .ask_first = true}),
        request.device(), file, sent);
    if (status.ok()) return sent.xclbin();
  }
  RETURN_IF_ERROR(link.Report(*channel, status));
  return status;
}

}  // namespace

absl::StatusOr<v1::Xclbin> FindOrSendXclbin(Link& link, uint32_t device,
                                            ByteSpan file) {
  RETURN_IF_ERROR(link.Check());
  std::string sha256(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(file.data()), file.size(),
         reinterpret_cast<uint8_t*>(sha256.data()));
  v1::FindXclbinRequest request;
  request.set_device(device);
  request.set_sha256(std::move(sha256));
  Retries pauses(link);
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForRoom;
  bool looked_again = false;
  for (int tries = 0;;) {
    absl::StatusOr<v1::Xclbin> xclbin = TryXclbin(link, request, file);
    const absl::Status& status = xclbin.status();
    if (absl::IsResourceExhausted(status)) {
      // Programs that start together each send the same file, and the first to
      // arrive serves them all. It may have done so since we asked for it.
      const bool hopeful =
          absl::StrContains(status.message(), "on their way") ||
          !std::exchange(looked_again, true);
      if (!hopeful || std::chrono::steady_clock::now() > deadline)
        return xclbin;
      RETURN_IF_ERROR(pauses.WaitForRoom());
      continue;
    }
    if (!MayBeBreak(status) && !absl::IsAborted(status)) return xclbin;
    if (++tries == kUploadTries) {
      return absl::UnavailableError(
          absl::StrCat("the xclbin did not reach the daemon in ", tries,
                       " tries: ", status.message()));
    }
  }
}

}  // namespace polaris::internal
