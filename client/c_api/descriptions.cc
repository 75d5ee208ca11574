#include "client/c_api/descriptions.h"

namespace polaris::c_api {

const polaris_bank_info_t* Descriptions::Of(const v1::Bank& bank) {
  return Keep(polaris_bank_info_t{.struct_size = sizeof(polaris_bank_info_t),
                                  .index = static_cast<int>(bank.index()),
                                  .tag = Of(bank.tag()),
                                  .size = bank.size(),
                                  .used = bank.used()});
}

const polaris_parameter_info_t* Descriptions::Of(
    const v1::Parameter& parameter) {
  static_assert(POLARIS_PARAMETER_RAW + 1 == v1::Parameter::KIND_RAW);
  const bool known =
      parameter.kind() > 0 && parameter.kind() <= v1::Parameter::KIND_RAW;
  return Keep(polaris_parameter_info_t{
      .struct_size = sizeof(polaris_parameter_info_t),
      .name = Of(parameter.name()),
      .kind = known ? parameter.kind() - 1 : POLARIS_PARAMETER_RAW,
      .size = parameter.size(),
      .type = Of(parameter.type()),
      .read_only = parameter.read_only()});
}

const polaris_kernel_info_t* Descriptions::Of(const v1::Kernel& kernel) {
  return Keep(polaris_kernel_info_t{
      .struct_size = sizeof(polaris_kernel_info_t),
      .name = Of(kernel.name()),
      .xclbin = Of(kernel.xclbin()),
      .parameters = OfEach(kernel.parameters()),
      .parameter_count = static_cast<size_t>(kernel.parameters().size()),
      .compute_units = OfEach(kernel.compute_units()),
      .compute_unit_count = static_cast<size_t>(kernel.compute_units().size()),
      .has_size_rule = kernel.has_size_rule(),
      .free_running = kernel.free_running(),
      .stateful = kernel.stateful()});
}

const polaris_device_info_t* Descriptions::Of(
    const internal::ListedDevice& listed) {
  const v1::Device& device = listed.device;
  return Keep(polaris_device_info_t{
      .struct_size = sizeof(polaris_device_info_t),
      .id = listed.id,
      .index = listed.index,
      .name = Of(device.name()),
      .platform = Of(device.platform()),
      .server = Of(listed.server),
      .server_version = Of(listed.server_version),
      .banks = OfEach(device.banks()),
      .bank_count = static_cast<size_t>(device.banks().size()),
      .kernels = OfEach(device.kernels()),
      .kernel_count = static_cast<size_t>(device.kernels().size()),
      .loaded_xclbin = Of(device.loaded_xclbin()),
      .saved_bytes = device.saved_bytes(),
      .problem = Of(device.problem()),
      .hung_compute_units = OfEach(device.hung_compute_units()),
      .hung_compute_unit_count =
          static_cast<size_t>(device.hung_compute_units().size()),
      .sessions = listed.sessions,
      .running_launches = static_cast<int>(device.running_launches()),
      .waiting_launches = static_cast<int>(device.waiting_launches()),
      .temperature_celsius = device.has_temperature_celsius()
                                 ? Keep(device.temperature_celsius())
                                 : nullptr,
      .power_watts =
          device.has_power_watts() ? Keep(device.power_watts()) : nullptr,
      .available = listed.available,
      .own = device.own(),
      .reserved_by = Of(device.reserved_by()),
      .reserving_session = device.reserving_session(),
      .reserved_milliseconds = static_cast<int64_t>(device.reserved_ms()),
      .waiting_tenants = OfEach(device.waiting_tenants()),
      .waiting_tenant_count =
          static_cast<size_t>(device.waiting_tenants().size())});
}

const polaris_tenant_info_t* Descriptions::Of(const v1::TenantStatus& tenant) {
  return Keep(polaris_tenant_info_t{
      sizeof(polaris_tenant_info_t), Of(tenant.name()), tenant.weight(),
      tenant.sessions(), tenant.memory_bytes(),
      tenant.has_memory_quota_bytes() ? tenant.memory_quota_bytes()
                                      : UINT64_MAX,
      tenant.busy_ns()});
}

const polaris_session_info_t* Descriptions::Of(
    const v1::SessionStatus& session) {
  return Keep(polaris_session_info_t{
      sizeof(polaris_session_info_t), session.id(), Of(session.tenant()),
      Of(session.peer()), session.age_ms(), session.buffers(),
      session.memory_bytes(), session.commands(), session.moved_bytes(),
      session.busy_ns()});
}

}  // namespace polaris::c_api
