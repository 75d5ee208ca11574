#ifndef SERVER_DEVICE_XRT_CARD_CALL_SERVER_H_
#define SERVER_DEVICE_XRT_CARD_CALL_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "server/device/xrt/card/card_health.h"
#include "server/device/xrt/card/launch_server.h"
#include "server/device/xrt/card/register_server.h"
#include "server/device/xrt/card/xrt_card.h"
#include "server/device/xrt/card_protocol.h"

namespace polaris::server::xrt_backend {

// Answers the daemon's requests about one card, on as many threads as there are
// lines. It lasts as long as the process.
class CallServer {
 public:
  explicit CallServer(const std::string& bdf) : bdf_(bdf), health_(bdf) {}

  // `file` is the request's descriptor, or -1.
  wire::Reply Answer(const wire::Request& request, int file);

 private:
  // XRT would drop the offsets of sub-buffers in a copy, so there are none.
  struct Buffer {
    std::shared_ptr<std::byte> host_side;
    // Null for a shared file.
    XrtBufferHandle handle;
  };

  absl::Status Perform(const wire::Request& request, int file,
                       wire::Reply& reply);
  absl::Status Open(wire::Reply& reply);
  absl::Status Program(int file);
  absl::Status Share(const wire::Request& request, int file);
  absl::Status Allocate(const wire::Request& request, wire::Reply& reply);
  void Free(uint64_t number);
  absl::Status Sync(const wire::Request& request,
                    XrtLibrary::Direction direction);
  Buffer Find(uint64_t number);

  const std::string bdf_;
  CardHealth health_;
  // The daemon sends no other request while these are being set.
  XrtCard card_;
  const XrtDesign* design_ = nullptr;
  std::optional<LaunchServer> launches_;
  std::optional<RegisterServer> registers_;

  Mutex mutex_;
  absl::flat_hash_map<uint64_t, Buffer> buffers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_CALL_SERVER_H_
