#include "server/upload/kernel_list.h"

#include <optional>

namespace polaris::server {
namespace {

v1::Parameter::Kind KindOnWire(xclbin::Parameter::Kind kind) {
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

void DescribeKernel(const xclbin::Kernel& kernel, const Signature& signature,
                    const std::optional<SizeRule>& rule, v1::Kernel& out) {
  out.set_name(kernel.name);
  out.set_free_running(kernel.free_running);
  out.set_has_size_rule(rule.has_value());
  for (const xclbin::Parameter& parameter : kernel.parameters) {
    const size_t index = out.parameters_size();
    v1::Parameter& described = *out.add_parameters();
    described.set_name(parameter.name);
    described.set_kind(KindOnWire(signature[index].kind));
    described.set_size(parameter.size);
    described.set_type(signature[index].name);
    described.set_read_only(rule && rule->IsReadOnly(index));
  }
  for (const xclbin::ComputeUnit& unit : kernel.units) {
    out.add_compute_units(unit.name);
  }
}

}  // namespace

void ListKernels(const ApprovedXclbin& xclbin, const std::string& name,
                 google::protobuf::RepeatedPtrField<v1::Kernel>& out) {
  for (size_t i = 0; i < xclbin.metadata().kernels.size(); ++i) {
    v1::Kernel& kernel = *out.Add();
    kernel.set_xclbin(name);
    kernel.set_stateful(xclbin.stateful);
    DescribeKernel(xclbin.metadata().kernels[i], xclbin.signatures[i],
                   xclbin.rules[i], kernel);
  }
}

}  // namespace polaris::server
