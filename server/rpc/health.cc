#include "server/rpc/health.h"

#include "base/text.h"
#include "grpc/health/v1/health.pb.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr char kLiveness[] = "liveness";

bool IsOurs(const HealthCheckRequest& request) {
  return request.service().empty() || request.service() == kServiceName;
}

grpc::ByteBuffer Response(HealthCheckResponse::ServingStatus status) {
  HealthCheckResponse response;
  response.set_status(status);
  return Encode(response);
}

grpc::ByteBuffer Response(bool serving) {
  return Response(serving ? HealthCheckResponse::SERVING
                          : HealthCheckResponse::NOT_SERVING);
}

}  // namespace

std::vector<Transport::Route> Health::Routes() {
  return {
      {"/grpc.health.v1.Health/Check", std::bind_front(&Health::Check, this)},
      {"/grpc.health.v1.Health/Watch", std::bind_front(&Health::Watch, this)}};
}

void Health::Refresh() {
  MutexLock lock(mutex_);
  for (auto& [call, watcher] : watchers_) Tell(call, watcher);
}

void Health::Check(const std::shared_ptr<Call>& call) {
  ReadRequest<HealthCheckRequest>(call, [this, call](const auto& request) {
    if (request.service() == kLiveness) return call->Reply(Response(alive_()));
    if (IsOurs(request)) return call->Reply(Response(ready_()));
    call->Finish(absl::NotFoundError("there is no service " +
                                     Quoted(request.service())));
  });
}

// The stream stays open until the client or the daemon goes.
void Health::Watch(const std::shared_ptr<Call>& call) {
  {
    MutexLock lock(mutex_);
    watchers_[call].writing = true;
  }
  call->OnEnd([this, call] {
    MutexLock lock(mutex_);
    watchers_.erase(call);
  });
  ReadRequest<HealthCheckRequest>(call, [this, call](const auto& request) {
    const bool liveness = request.service() == kLiveness;
    if (!liveness && !IsOurs(request)) {
      return call->Write(Response(HealthCheckResponse::SERVICE_UNKNOWN), [] {});
    }
    Resume(call, liveness);
  });
}

void Health::Resume(const std::shared_ptr<Call>& call, bool liveness) {
  MutexLock lock(mutex_);
  const auto found = watchers_.find(call);
  if (found == watchers_.end()) return;
  found->second.writing = false;
  found->second.liveness = liveness;
  Tell(call, found->second);
}

void Health::Tell(const std::shared_ptr<Call>& call, Watcher& watcher) {
  const bool serving = watcher.liveness ? alive_() : ready_();
  if (watcher.writing || watcher.told == serving) return;
  watcher.told = serving;
  watcher.writing = true;
  call->Write(Response(serving), [this, call, liveness = watcher.liveness] {
    Resume(call, liveness);
  });
}

}  // namespace polaris::server
