#include "server/rpc/health.h"

#include "base/text.h"
#include "grpc/health/v1/health.pb.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

bool IsOurs(const HealthCheckRequest& request) {
  return request.service().empty() || request.service() == kServiceName;
}

grpc::ByteBuffer Response(const HealthCheckRequest& request) {
  HealthCheckResponse response;
  response.set_status(IsOurs(request) ? HealthCheckResponse::SERVING
                                      : HealthCheckResponse::SERVICE_UNKNOWN);
  return Encode(response);
}

void Check(const std::shared_ptr<Call>& call) {
  ReadRequest<HealthCheckRequest>(call, [call](const auto& request) {
    if (IsOurs(request)) return call->Reply(Response(request));
    call->Finish(absl::NotFoundError("there is no service " +
                                     Quoted(request.service())));
  });
}

// The stream stays open until the client or the daemon goes.
void Watch(const std::shared_ptr<Call>& call) {
  ReadRequest<HealthCheckRequest>(call, [call](const auto& request) {
    call->Write(Response(request), [] {});
  });
}

}  // namespace

std::vector<Transport::Route> HealthRoutes() {
  return {{"/grpc.health.v1.Health/Check", Check},
          {"/grpc.health.v1.Health/Watch", Watch}};
}

}  // namespace polaris::server
