// The part of validation that knows about kernels.
#ifndef SERVER_COMMAND_LAUNCH_VALIDATOR_H_
#define SERVER_COMMAND_LAUNCH_VALIDATOR_H_

#include "server/command/scope.h"

namespace polaris::server {

absl::StatusOr<CheckedLaunch> ValidateLaunch(
    const v1::RunKernelRequest& request, Card& card, const Scope& scope);

// As ValidateLaunch(), for a request whose plan is known.
absl::StatusOr<Binding> ValidateBinding(const v1::RunKernelRequest& request,
                                        const LaunchPlan& plan, Card& card,
                                        const Scope& scope);

// The kernel and compute units that a request names.
absl::StatusOr<LaunchPlan> FindUnitsOf(const v1::KernelArgument& request,
                                       const Card& card, const Scope& scope);

// Where a buffer of `size` bytes for this argument should start out.
absl::StatusOr<BankPreference> PreferenceFor(const v1::KernelArgument& argument,
                                             uint64_t size, const Card& card,
                                             const Scope& scope);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_LAUNCH_VALIDATOR_H_
