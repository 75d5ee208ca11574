#ifndef SERVER_SESSION_FAULTS_H_
#define SERVER_SESSION_FAULTS_H_

#include "base/status.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/scheduler/cards.h"

namespace polaris::server {

// The work of the RPC of this name.
inline absl::Status InjectFault(const Cards& cards,
                                const v1::InjectFaultRequest& request) {
  ASSIGN_OR_RETURN(Card* const card, cards.Find(request.device()));
  const auto inject = [&](Faults::Kind kind) {
    return card->InjectFault(kind, request.at_launch());
  };
  switch (request.fault()) {
    case v1::InjectFaultRequest::FAULT_HANG:
      return inject(Faults::Kind::kHang);
    case v1::InjectFaultRequest::FAULT_RESET:
      return inject(Faults::Kind::kReset);
    case v1::InjectFaultRequest::FAULT_UNPLUG:
      return inject(Faults::Kind::kUnplug);
    case v1::InjectFaultRequest::FAULT_PLUG:
      return inject(Faults::Kind::kPlug);
    case v1::InjectFaultRequest::FAULT_FAIL_LOAD:
      return inject(Faults::Kind::kFailLoad);
    default:
      return Invalid(static_cast<int>(request.fault()),
                     " is not a fault; set `fault`");
  }
}

}  // namespace polaris::server

#endif  // SERVER_SESSION_FAULTS_H_
