// The table of RPCs, and those with one request and one response.
#include "server/rpc/routes.h"

#include <functional>
#include <string>
#include <utility>

#include "server/rpc/session_call.h"
#include "server/session/device_list.h"

namespace polaris::server {
namespace {

// A unary RPC that carries a command. `kPlace` is where a Command holds the
// request.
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
    if (result.has_malloc()) return this->call_->Reply(Encode(result.malloc()));
    if (result.has_access_register())
      return this->call_->Reply(Encode(result.access_register()));
    if (result.has_fix_address())
      return this->call_->Reply(Encode(result.fix_address()));
    // The other responses have no fields, so any empty message will do.
    this->call_->Reply(Encode(result.run_kernel()));
  }

 private:
  std::shared_ptr<const Outcome> outcome_;
};

// A unary RPC that carries no command.
struct UnaryCall {
  const Tenant& tenant() const { return *call->identity()->tenant(); }

  // Renews the session's lease too.
  absl::StatusOr<std::shared_ptr<Session>> FindSession() const {
    return sessions.Find(token, call->identity(), call->connection());
  }

  // As the call's session numbers them, if it names one. That is renewed.
  CardView cards() const {
    const auto session = FindSession();
    return session.ok() ? (*session)->cards() : CardView{sessions.cards()};
  }

  // Asked once the request is in, since a client can hold that back past a
  // reload.
  absl::Status CheckAdministrator(absl::string_view rpc) const {
    RETURN_IF_ERROR(call->identity()->Check());
    if (tenant().settings()->administrator) return absl::OkStatus();
    return absl::PermissionDeniedError(
        absl::StrCat(rpc, " is for administrators, and tenant ",
                     tenant().name(), " is not one"));
  }

  absl::Status Reply(const google::protobuf::MessageLite& response) const {
    const grpc::ByteBuffer wire = Encode(response);
    if (wire.Length() > kUnchargedReplyBytes) {
      ASSIGN_OR_RETURN(*reply_charge,
                       tenant().budgets().queued_bytes->Take(wire.Length()));
    }
    call->Reply(wire);
    return absl::OkStatus();
  }

  // A callback that ends the call, with an empty response if it gets OK.
  template <typename Response>
  auto ReplyWhenDone() const {
    return [call = call](const absl::Status& status) {
      status.ok() ? call->Reply(Encode(Response())) : call->Finish(status);
    };
  }

  const TenantRegistry& tenants;
  SessionTable& sessions;
  std::shared_ptr<Call> call;
  // Copied, since `call` gives them only when it arrives.
  std::string token{call->Metadata(kSessionKey)};
  Peer peer = call->peer();
  std::shared_ptr<Budget::Charge> reply_charge =
      std::make_shared<Budget::Charge>();
};

// Each Handle() either arranges for a reply, or returns the call's failure.

absl::Status Handle(const UnaryCall& rpc,
                    const v1::OpenSessionRequest& request) {
  ASSIGN_OR_RETURN(
      const v1::OpenSessionResponse response,
      rpc.sessions.Open(request, rpc.call->identity(), rpc.peer.ToString(),
                        rpc.call->connection()));
  return rpc.Reply(response);
}

absl::Status Handle(const UnaryCall& rpc, const v1::RenewSessionRequest&) {
  RETURN_IF_ERROR(rpc.FindSession().status());
  return rpc.Reply(v1::RenewSessionResponse());
}

absl::Status Handle(const UnaryCall& rpc, const v1::CloseSessionRequest&) {
  rpc.sessions.Close(rpc.token, *rpc.call->identity(),
                     rpc.ReplyWhenDone<v1::CloseSessionResponse>());
  return absl::OkStatus();
}

absl::Status Handle(const UnaryCall& rpc,
                    const v1::ListDevicesRequest& request) {
  const absl::StatusOr<CardView> cards =
      request.reservation().empty()
          ? rpc.cards()
          : rpc.sessions.ViewOf(request.reservation(), rpc.tenant());
  v1::ListDevicesResponse response;
  if (cards.ok()) response = ListDevices(*cards, rpc.tenant());
  for (v1::Device& device : *response.mutable_devices()) {
    for (std::string& tenant :
         rpc.sessions.WaitingFor(**cards->Find(device.id()))) {
      device.add_waiting_tenants(std::move(tenant));
    }
  }
  response.set_instance(rpc.sessions.instance());
  response.set_sessions(rpc.sessions.size());
  const absl::Status refusal =
      cards.ok() ? rpc.sessions.Refusal(rpc.tenant()) : cards.status();
  response.set_refusal(std::string(refusal.message()));
  response.set_refusal_code(refusal.raw_code());
  return rpc.Reply(response);
}

absl::Status Handle(const UnaryCall& rpc, const v1::ReserveRequest& request) {
  RETURN_IF_ERROR(rpc.FindSession().status());
  ASSIGN_OR_RETURN(
      const v1::ReserveResponse response,
      rpc.sessions.Reserve(rpc.token, *rpc.call->identity(), request));
  return rpc.Reply(response);
}

absl::Status Handle(const UnaryCall& rpc,
                    const v1::ShareMemoryRequest& request) {
  ASSIGN_OR_RETURN(const auto session, rpc.FindSession());
  HandoverTickets& tickets = *session->environment().tickets;
  ASSIGN_OR_RETURN(const v1::ShareMemoryResponse response,
                   tickets.Issue(session->regions(), request.size()));
  return rpc.Reply(response);
}

absl::Status Handle(const UnaryCall& rpc,
                    const v1::UnshareMemoryRequest& request) {
  ASSIGN_OR_RETURN(const auto session, rpc.FindSession());
  RETURN_IF_ERROR(session->regions()->Remove(request.region()));
  return rpc.Reply(v1::UnshareMemoryResponse());
}

absl::Status Handle(const UnaryCall& rpc,
                    const v1::InjectFaultRequest& request) {
  using Request = v1::InjectFaultRequest;
  constexpr std::pair<Request::Fault, Faults::Kind> kFaults[] = {
      {Request::FAULT_HANG, Faults::Kind::kHang},
      {Request::FAULT_RESET, Faults::Kind::kReset},
      {Request::FAULT_UNPLUG, Faults::Kind::kUnplug},
      {Request::FAULT_PLUG, Faults::Kind::kPlug},
      {Request::FAULT_FAIL_LOAD, Faults::Kind::kFailLoad}};
  RETURN_IF_ERROR(rpc.CheckAdministrator("InjectFault"));
  ASSIGN_OR_RETURN(Card* const card, rpc.cards().Find(request.device()));
  for (const auto& [fault, kind] : kFaults) {
    if (fault != request.fault()) continue;
    RETURN_IF_ERROR(card->InjectFault(kind, request.at_launch()));
    return rpc.Reply(v1::InjectFaultResponse());
  }
  return Invalid(static_cast<int>(request.fault()),
                 " is not a fault; set `fault`");
}

void DescribeTenant(const Tenant& tenant, v1::TenantStatus& out) {
  const std::shared_ptr<const Tenant::Settings> settings = tenant.settings();
  out.set_name(tenant.name());
  out.set_weight(settings->weight);
  out.set_sessions(tenant.budgets().sessions->used());
  out.set_memory_bytes(tenant.memory()->used());
  if (settings->memory != UINT64_MAX) {
    out.set_memory_quota_bytes(settings->memory);
  }
  out.set_busy_ns(tenant.meter().busy_nanoseconds.value());
}

absl::Status Handle(const UnaryCall& rpc, const v1::ListSessionsRequest&) {
  const Tenant* only =
      rpc.CheckAdministrator("ListSessions").ok() ? nullptr : &rpc.tenant();
  v1::ListSessionsResponse response;
  for (const std::shared_ptr<const Tenant>& tenant : rpc.tenants.Tenants()) {
    if (only != nullptr && only != tenant.get()) continue;
    DescribeTenant(*tenant, *response.add_tenants());
  }
  rpc.sessions.List(only, response);
  return rpc.Reply(response);
}

absl::Status Handle(const UnaryCall& rpc,
                    const v1::EndSessionRequest& request) {
  RETURN_IF_ERROR(rpc.CheckAdministrator("EndSession"));
  rpc.sessions.End(request.id(), rpc.tenant(),
                   rpc.ReplyWhenDone<v1::EndSessionResponse>());
  return absl::OkStatus();
}

template <typename Request>
void ServeUnary(const TenantRegistry& tenants, SessionTable& sessions,
                const std::shared_ptr<Call>& call) {
  const UnaryCall rpc{tenants, sessions, call};
  call->OnEnd([held_until_the_end = rpc.reply_charge] {});
  ReadRequest<Request>(call, [rpc](const Request& request) {
    const absl::Status status = Handle(rpc, request);
    if (!status.ok()) rpc.call->Finish(status);
  });
}

}  // namespace

std::vector<Transport::Route> AcceleratorRoutes(const TenantRegistry& tenants,
                                                SessionTable& sessions) {
  const auto route = [&](const char* name, auto serve) {
    return Transport::Route{absl::StrCat("/", kServiceName, "/", name),
                            std::bind_front(serve, std::ref(sessions))};
  };
  const auto unary = [&](const char* name, auto serve) {
    return route(name, std::bind_front(serve, std::cref(tenants)));
  };
  using Wire = v1::Command;
  return {
      unary("OpenSession", ServeUnary<v1::OpenSessionRequest>),
      unary("RenewSession", ServeUnary<v1::RenewSessionRequest>),
      unary("CloseSession", ServeUnary<v1::CloseSessionRequest>),
      unary("ListDevices", ServeUnary<v1::ListDevicesRequest>),
      unary("Reserve", ServeUnary<v1::ReserveRequest>),
      unary("ShareMemory", ServeUnary<v1::ShareMemoryRequest>),
      unary("UnshareMemory", ServeUnary<v1::UnshareMemoryRequest>),
      unary("InjectFault", ServeUnary<v1::InjectFaultRequest>),
      unary("ListSessions", ServeUnary<v1::ListSessionsRequest>),
      unary("EndSession", ServeUnary<v1::EndSessionRequest>),
      route("Malloc",
            CommandCall<v1::MallocRequest, &Wire::mutable_malloc>::Serve),
      route("Free", CommandCall<v1::FreeRequest, &Wire::mutable_free>::Serve),
      route("Memset",
            CommandCall<v1::MemsetRequest, &Wire::mutable_memset>::Serve),
      route(
          "RunKernel",
          CommandCall<v1::RunKernelRequest, &Wire::mutable_run_kernel>::Serve),
      route("AccessRegister",
            CommandCall<v1::AccessRegisterRequest,
                        &Wire::mutable_access_register>::Serve),
      route("FixAddress", CommandCall<v1::FixAddressRequest,
                                      &Wire::mutable_fix_address>::Serve),
      route("Memcpy", ServeMemcpy),
      route("Memcpy2D", ServeMemcpy2D),
      route("Submit", ServeSubmit),
      route("FindXclbin", ServeFindXclbin),
      route("UploadXclbin", ServeUploadXclbin),
  };
}

}  // namespace polaris::server
