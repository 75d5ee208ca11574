#include "server/command/queued_followers.h"

#include "server/command/launch_validator.h"

namespace polaris::server {

v1::Result ResultOfLaunch(LaunchResult ran) {
  v1::Result result;
  v1::RunKernelResponse& response = *result.mutable_run_kernel();
  response.set_compute_unit(std::move(ran.unit));
  response.set_queue_ns(ran.waited.count());
  response.set_device_ns(ran.took.count());
  return result;
}

std::vector<Binding> QueuedFollowers::Take(const LaunchPlan& plan,
                                           size_t most) {
  const auto commands = successors_.Peek(most);
  std::vector<Binding> bindings;
  bindings.reserve(commands.size());
  for (const auto& command : commands) {
    absl::StatusOr<Binding> binding =
        ValidateBinding(command->run_kernel(), plan, card_, scope_);
    // It is validated again, and answered, in its own turn.
    if (!binding.ok()) break;
    bindings.push_back(*std::move(binding));
  }
  return bindings;
}

void QueuedFollowers::OnProgress(const std::string& unit, Instant arrived,
                                 std::span<const Instant> starts) {
  meter_.CountBusy(starts.back() - starts.front());
  std::vector<Sequencer::Successors::Success> successes;
  successes.reserve(starts.size() - 1);
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const Span waited = i == 0 ? starts[0] - arrived : Span::zero();
    successes.push_back(
        {ResultOfLaunch({unit, waited, starts[i + 1] - starts[i]}),
         starts[i + 1]});
  }
  successors_.Skip(std::move(successes));
}

}  // namespace polaris::server
