// ShareMemory and UnshareMemory.
#include <memory>
#include <string>
#include <utility>

#include "server/rpc/handlers.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

// Answers a unary call with what `act` makes of its session and request.
template <typename Request, typename Act>
void ServeInSession(SessionTable& sessions, const std::shared_ptr<Call>& call,
                    Act act) {
  ReadRequest<Request>(
      call, [&sessions, call, token = std::string(call->Metadata(kSessionKey)),
             act](const Request& request) {
        const auto session =
            sessions.Find(token, call->identity(), call->connection());
        if (!session.ok()) return call->Finish(session.status());
        const auto response = act(**session, request);
        if (!response.ok()) return call->Finish(response.status());
        call->Reply(Encode(*response));
      });
}

}  // namespace

void ServeShareMemory(SessionTable& sessions,
                      const std::shared_ptr<Call>& call) {
  ServeInSession<v1::ShareMemoryRequest>(
      sessions, call, [](Session& session, const auto& request) {
        return session.environment().tickets->Issue(session.regions(),
                                                    request.size());
      });
}

void ServeUnshareMemory(SessionTable& sessions,
                        const std::shared_ptr<Call>& call) {
  ServeInSession<v1::UnshareMemoryRequest>(
      sessions, call,
      [](Session& session,
         const auto& request) -> absl::StatusOr<v1::UnshareMemoryResponse> {
        RETURN_IF_ERROR(session.regions()->Remove(request.region()));
        return v1::UnshareMemoryResponse();
      });
}

}  // namespace polaris::server
