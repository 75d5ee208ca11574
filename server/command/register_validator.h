// The part of validation that knows about registers and addresses.
#ifndef SERVER_COMMAND_REGISTER_VALIDATOR_H_
#define SERVER_COMMAND_REGISTER_VALIDATOR_H_

#include "absl/status/statusor.h"
#include "server/command/scope.h"
#include "server/command/validator.h"

namespace polaris::server {

absl::StatusOr<checked::AccessRegister> ValidateAccess(
    const v1::AccessRegisterRequest& request, const Scope& scope);

absl::StatusOr<checked::FixAddress> ValidateAddress(
    const v1::FixAddressRequest& request, const Scope& scope);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_REGISTER_VALIDATOR_H_
