#include "server/session/device_list.h"

#include "base/version.h"

namespace polaris::server {
namespace {

v1::Parameter::Kind ToWire(xclbin::Parameter::Kind kind) {
  switch (kind) {
    case xclbin::Parameter::Kind::kBuffer:
      return v1::Parameter::KIND_BUFFER;
    case xclbin::Parameter::Kind::kInt:
      return v1::Parameter::KIND_INT;
    case xclbin::Parameter::Kind::kUint:
      return v1::Parameter::KIND_UINT;
    case xclbin::Parameter::Kind::kFloat:
      return v1::Parameter::KIND_FLOAT;
    case xclbin::Parameter::Kind::kRaw:
      break;
  }
  return v1::Parameter::KIND_RAW;
}

void Describe(const Catalogue::Entry& entry, v1::Kernel& out) {
  out.set_name(entry.kernel->name);
  out.set_has_size_rule(entry.rule.has_value());
  for (const xclbin::Parameter& parameter : entry.kernel->parameters) {
    const size_t index = out.parameters_size();
    v1::Parameter& described = *out.add_parameters();
    described.set_name(parameter.name);
    described.set_kind(ToWire(parameter.kind));
    described.set_size(parameter.size);
    described.set_type(parameter.type);
    described.set_read_only(entry.rule && entry.rule->IsReadOnly(index));
  }
  for (const xclbin::ComputeUnit& unit : entry.kernel->units) {
    out.add_compute_units(unit.name);
  }
}

void Describe(Card& card, v1::Device& out) {
  const xclbin::Metadata& loaded = card.device().loaded();
  out.set_name(card.device().name());
  out.set_platform(loaded.platform);
  for (uint32_t index = 0; index < loaded.banks.size(); ++index) {
    v1::Bank& bank = *out.add_banks();
    bank.set_index(index);
    bank.set_tag(loaded.banks[index].tag);
    bank.set_size(loaded.banks[index].size);
    bank.set_used(card.memory().used(index));
  }
  for (const Catalogue::Entry& entry : card.catalogue().entries()) {
    Describe(entry, *out.add_kernels());
  }
}

}  // namespace

v1::ListDevicesResponse ListDevices(const Cards& cards) {
  v1::ListDevicesResponse response;
  response.set_daemon_version(kVersion);
  for (uint32_t id = 0; id < cards.all().size(); ++id) {
    v1::Device& device = *response.add_devices();
    device.set_id(id);
    Describe(*cards.all()[id], device);
  }
  return response;
}

}  // namespace polaris::server
