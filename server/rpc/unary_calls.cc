// The RPCs with one request and one response.
#include <utility>

#include "server/rpc/charged_reply.h"
#include "server/rpc/handlers.h"
#include "server/rpc/session_call.h"
#include "server/session/device_list.h"
#include "server/session/faults.h"

namespace polaris::server {
namespace {

// `kPlace` is where a Command holds the request.
template <typename Request, Request* (v1::Command::*kPlace)()>
class CommandCall final : public SessionCall<CommandCall<Request, kPlace>> {
 public:
  void Begin() {
    ReadRequest<Request>(this->call_,
                         [self = this->shared_from_this()](Request request) {
                           v1::Command command;
                           *(command.*kPlace)() = std::move(request);
                           self->SubmitOnly(std::move(command));
                         });
  }

  void Post(std::shared_ptr<const Outcome> outcome) override {
    outcome_ = std::move(outcome);
  }

  void Flush() override {
    const v1::Result& result = outcome_->result;
    if (result.code() != 0) return this->call_->Finish(StatusOf(result));
    // The other responses have no fields, so any empty message will do.
    this->call_->Reply(result.has_malloc() ? Encode(result.malloc())
                                           : Encode(result.run_kernel()));
  }

 private:
  std::shared_ptr<const Outcome> outcome_;
};

void Answer(Call& call, const absl::Status& status,
            const google::protobuf::MessageLite& response) {
  if (status.ok()) {
    call.Reply(Encode(response));
  } else {
    call.Finish(status);
  }
}

}  // namespace

void ServeOpenSession(SessionTable& sessions,
                      const std::shared_ptr<Call>& call) {
  ReadRequest<v1::OpenSessionRequest>(
      call,
      [&sessions, call, peer = call->peer().ToString()](const auto& request) {
        const auto response =
            sessions.Open(request, call->identity(), peer, call->connection());
        Answer(*call, response.status(),
               response.value_or(v1::OpenSessionResponse()));
      });
}

void ServeRenewSession(SessionTable& sessions,
                       const std::shared_ptr<Call>& call) {
  ReadRequest<v1::RenewSessionRequest>(
      call, [&sessions, call,
             token = std::string(call->Metadata(kSessionKey))](const auto&) {
        Answer(
            *call,
            sessions.Find(token, call->identity(), call->connection()).status(),
            v1::RenewSessionResponse());
      });
}

void ServeCloseSession(SessionTable& sessions,
                       const std::shared_ptr<Call>& call) {
  ReadRequest<v1::CloseSessionRequest>(
      call, [&sessions, call,
             token = std::string(call->Metadata(kSessionKey))](const auto&) {
        sessions.Close(token, *call->identity(),
                       [call](const absl::Status& status) {
                         Answer(*call, status, v1::CloseSessionResponse());
                       });
      });
}

void ServeListDevices(SessionTable& sessions,
                      const std::shared_ptr<Call>& call) {
  // It needs no session, but like any call it renews one that it names.
  sessions
      .Find(call->Metadata(kSessionKey), call->identity(), call->connection())
      .IgnoreError();
  ReadRequest<v1::ListDevicesRequest>(
      call, [&sessions, call, answer = ChargedReply(call)](const auto&) {
        const Tenant& tenant = *call->identity()->tenant();
        v1::ListDevicesResponse response =
            ListDevices(sessions.cards(), tenant);
        response.set_instance(sessions.instance());
        response.set_sessions(sessions.size());
        const absl::Status refusal = sessions.Refusal(tenant);
        response.set_refusal(std::string(refusal.message()));
        response.set_refusal_code(refusal.raw_code());
        answer.Send(response);
      });
}

void ServeInjectFault(SessionTable& sessions,
                      const std::shared_ptr<Call>& call) {
  ReadRequest<v1::InjectFaultRequest>(call, [&sessions,
                                             call](const auto& request) {
    const absl::Status right = CheckAdministrator(*call, "InjectFault");
    Answer(*call, right.ok() ? InjectFault(sessions.cards(), request) : right,
           v1::InjectFaultResponse());
  });
}

void ServeMalloc(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CommandCall<v1::MallocRequest, &v1::Command::mutable_malloc>::Serve(sessions,
                                                                      call);
}

void ServeFree(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CommandCall<v1::FreeRequest, &v1::Command::mutable_free>::Serve(sessions,
                                                                  call);
}

void ServeMemset(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CommandCall<v1::MemsetRequest, &v1::Command::mutable_memset>::Serve(sessions,
                                                                      call);
}

void ServeRunKernel(SessionTable& sessions, const std::shared_ptr<Call>& call) {
  CommandCall<v1::RunKernelRequest, &v1::Command::mutable_run_kernel>::Serve(
      sessions, call);
}

}  // namespace polaris::server
