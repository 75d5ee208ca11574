#include "server/session/device_list.h"

#include "base/version.h"
#include "server/upload/kernel_list.h"

namespace polaris::server {
namespace {

void Describe(const DeviceMemory::Usage& usage, v1::Device& out) {
  out.set_saved_bytes(usage.on_host);
  for (uint32_t index = 0; index < usage.by_bank.size(); ++index) {
    const xclbin::Bank& source = usage.xclbin->metadata.banks[index];
    if (!source.usable()) continue;
    v1::Bank& bank = *out.add_banks();
    bank.set_index(index);
    bank.set_tag(source.tag);
    bank.set_size(source.size);
    bank.set_used(usage.by_bank[index]);
  }
}

void DescribeHold(Card& card, v1::Device& out) {
  const std::optional<Hold> hold = card.scheduler().hold();
  if (!hold || hold->stage == Hold::Stage::kFailed) return;
  out.set_reserved_by(hold->holder);
  out.set_reserving_session(hold->session);
  out.set_reserved_ms(std::max(hold->until - SteadyNow(), Span::zero()) /
                      std::chrono::milliseconds(1));
}

void Describe(Card& card, const Tenant::Settings& tenant, v1::Device& out) {
  const std::shared_ptr<const CardState> state = card.state();
  out.set_name(card.name());
  out.set_platform(state->platform);
  if (!state->problem.ok()) {
    out.set_problem(std::string(state->problem.message()));
  } else if (!card.works()) {
    out.set_problem(card.name() + " failed, and is being opened again");
  }
  if (state->loaded && !state->loaded->uploaded &&
      tenant.MayUse(state->loaded->name)) {
    out.set_loaded_xclbin(state->loaded->name);
  }
  Describe(card.memory().usage(), out);
  DescribeHold(card, out);
  const Activity activity = card.scheduler().activity();
  out.set_running_launches(activity.running);
  out.set_waiting_launches(activity.waiting);
  if (const auto celsius = state->sensors.temperature_celsius) {
    out.set_temperature_celsius(*celsius);
  }
  if (const auto watts = state->sensors.power_watts)
    out.set_power_watts(*watts);
  for (std::string& unit : card.scheduler().HungUnits()) {
    out.add_hung_compute_units(std::move(unit));
  }
  for (const auto& xclbin : state->catalogue->xclbins()) {
    if (!tenant.MayUse(xclbin->name)) continue;
    ListKernels(*xclbin, xclbin->name, *out.mutable_kernels());
  }
}

}  // namespace

v1::ListDevicesResponse ListDevices(const CardView& cards,
                                    const Tenant& tenant) {
  v1::ListDevicesResponse response;
  response.set_daemon_version(kVersion);
  for (Card* const card : cards.List()) {
    v1::Device& device = *response.add_devices();
    device.set_id(response.devices_size() - 1);
    device.set_own(cards.Owns(*card));
    Describe(*card, *tenant.settings(), device);
  }
  if (response.devices().empty()) response.set_problem(cards.all.absence());
  return response;
}

}  // namespace polaris::server
