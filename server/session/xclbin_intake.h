// How a session gets an xclbin: by finding its hash, or by uploading it.
#ifndef SERVER_SESSION_XCLBIN_INTAKE_H_
#define SERVER_SESSION_XCLBIN_INTAKE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/catalogue/incoming_xclbin.h"
#include "server/session/session.h"

namespace polaris::server {

// Called once, on any thread. It gets nothing if the xclbin has to be sent.
using XclbinDone =
    absl::AnyInvocable<void(absl::StatusOr<std::optional<v1::Xclbin>>)>;

// Looks the hash up on a worker thread, which then calls `done`.
void FindXclbin(const std::shared_ptr<Session>& session,
                const v1::FindXclbinRequest& request, XclbinDone done);

// One xclbin on its way in. Not thread-safe. All but Begin() may take long, the
// destructor too.
class XclbinIntake {
 public:
  // Checks the device, the permission and the quota before any byte is sent.
  // For `abort`, see Uploads::Reserve().
  static absl::StatusOr<std::unique_ptr<XclbinIntake>> Begin(
      std::shared_ptr<Session> session, uint32_t device, uint64_t size,
      std::function<void(const absl::Status&)> abort);

  absl::Status Append(ByteReader& bytes);
  // Parses the file and adds it to the session. No call may follow.
  void Finish(XclbinDone done);

 private:
  XclbinIntake(std::shared_ptr<Session> session, Card& card,
               std::shared_ptr<Uploads::Pending> room, uint64_t size);

  absl::StatusOr<std::shared_ptr<const Uploads::Kept>> Store();

  const std::shared_ptr<Session> session_;
  Card& card_;
  const std::shared_ptr<Uploads::Pending> room_;
  IncomingXclbin file_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_XCLBIN_INTAKE_H_
