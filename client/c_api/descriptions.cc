#include "client/c_api/descriptions.h"

#include <optional>

namespace polaris::c_api {
namespace {

static_assert(static_cast<int>(ParameterInfo::Kind::kRaw) ==
              POLARIS_PARAMETER_RAW);

// A struct for the caller, with all that it points to.
template <typename Struct, typename Info>
struct Described : Struct {
  explicit Described(Info described) : Struct{}, info(std::move(described)) {
    this->struct_size = sizeof(Struct);
  }

  const Info info;
  Descriptions parts;
};
using DeviceList = Described<polaris_device_list_t, std::vector<DeviceInfo>>;
using Xclbin = Described<polaris_xclbin_info_t, XclbinInfo>;

const double* OrNull(const std::optional<double>& reading) {
  return reading ? &*reading : nullptr;
}

}  // namespace

const polaris_bank_info_t* Descriptions::Of(const BankInfo& bank) {
  return Keep(polaris_bank_info_t{.struct_size = sizeof(polaris_bank_info_t),
                                  .index = bank.index,
                                  .tag = Of(bank.tag),
                                  .size = bank.size,
                                  .used = bank.used});
}

const polaris_parameter_info_t* Descriptions::Of(
    const ParameterInfo& parameter) {
  return Keep(
      polaris_parameter_info_t{.struct_size = sizeof(polaris_parameter_info_t),
                               .name = Of(parameter.name),
                               .kind = static_cast<int>(parameter.kind),
                               .size = parameter.size,
                               .type = Of(parameter.type),
                               .read_only = parameter.read_only});
}

const polaris_kernel_info_t* Descriptions::Of(const KernelInfo& kernel) {
  return Keep(
      polaris_kernel_info_t{.struct_size = sizeof(polaris_kernel_info_t),
                            .name = Of(kernel.name),
                            .xclbin = Of(kernel.xclbin),
                            .parameters = OfEach(kernel.parameters),
                            .parameter_count = kernel.parameters.size(),
                            .compute_units = OfEach(kernel.compute_units),
                            .compute_unit_count = kernel.compute_units.size(),
                            .has_size_rule = kernel.has_size_rule,
                            .free_running = kernel.free_running,
                            .stateful = kernel.stateful});
}

const polaris_device_info_t* Descriptions::Of(const DeviceInfo& device) {
  return Keep(polaris_device_info_t{
      .struct_size = sizeof(polaris_device_info_t),
      .id = device.id,
      .index = device.index,
      .name = Of(device.name),
      .platform = Of(device.platform),
      .server = Of(device.server),
      .server_version = Of(device.server_version),
      .banks = OfEach(device.banks),
      .bank_count = device.banks.size(),
      .kernels = OfEach(device.kernels),
      .kernel_count = device.kernels.size(),
      .loaded_xclbin = Of(device.loaded_xclbin),
      .saved_bytes = device.saved_bytes,
      .problem = Of(device.problem),
      .hung_compute_units = OfEach(device.hung_compute_units),
      .hung_compute_unit_count = device.hung_compute_units.size(),
      .sessions = device.sessions,
      .running_launches = device.running_launches,
      .waiting_launches = device.waiting_launches,
      .temperature_celsius = OrNull(device.temperature_celsius),
      .power_watts = OrNull(device.power_watts),
      .available = device.available});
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

polaris_device_list_t* NewDeviceList(std::vector<DeviceInfo> devices) {
  auto list = std::make_unique<DeviceList>(std::move(devices));
  list->devices = list->parts.OfEach(list->info);
  list->device_count = list->info.size();
  return list.release();
}

polaris_xclbin_info_t* NewXclbinInfo(XclbinInfo xclbin) {
  auto made = std::make_unique<Xclbin>(std::move(xclbin));
  made->name = made->info.name.c_str();
  made->kernels = made->parts.OfEach(made->info.kernels);
  made->kernel_count = made->info.kernels.size();
  return made.release();
}

}  // namespace polaris::c_api

void polaris_device_list_destroy(polaris_device_list_t* list) {
  delete static_cast<polaris::c_api::DeviceList*>(list);
}

void polaris_xclbin_info_destroy(polaris_xclbin_info_t* info) {
  delete static_cast<polaris::c_api::Xclbin*>(info);
}
