#include "server/device/emulated/worker_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"

namespace polaris::server::emulated {
namespace {

using Member = WorkerPlan::Member;

std::vector<Member> AllUnits(const xclbin::Metadata& xclbin,
                             const std::vector<xclbin::Module>& modules) {
  std::vector<Member> all;
  for (size_t k = 0; k < xclbin.kernels.size(); ++k) {
    const xclbin::Kernel& kernel = xclbin.kernels[k];
    const auto module = absl::c_find_if(modules, [&](const auto& each) {
      return absl::c_linear_search(each.kernels, kernel.name);
    });
    for (size_t u = 0; u < kernel.units.size(); ++u) {
      all.push_back({k, u, static_cast<size_t>(module - modules.begin())});
    }
  }
  return all;
}

// Returns a number for each unit. Those that are joined have the same.
std::vector<size_t> GroupUnits(const xclbin::Metadata& xclbin,
                               const xclbin::PackedCode& code,
                               const std::vector<Member>& all) {
  std::vector<size_t> groups(all.size());
  std::map<std::string, size_t> by_name;
  // Any kernel may use any pipe.
  std::optional<size_t> with_pipes;
  for (size_t i = 0; i < all.size(); ++i) {
    groups[i] = i;
    const xclbin::Kernel& kernel = xclbin.kernels[all[i].kernel];
    if (!kernel.streams.empty()) by_name[kernel.units[all[i].unit].name] = i;
    if (!code.modules[all[i].module].traits.pipes) continue;
    with_pipes = with_pipes.value_or(i);
    groups[i] = *with_pipes;
  }
  for (const xclbin::Link& link : code.links) {
    const size_t merged = groups[by_name[link.from.unit]];
    const size_t kept = groups[by_name[link.to.unit]];
    std::ranges::replace(groups, merged, kept);
  }
  return groups;
}

void AddMember(const xclbin::Metadata& xclbin, const xclbin::PackedCode& code,
               const Member& member, WorkerPlan& plan) {
  const xclbin::Kernel& kernel = xclbin.kernels[member.kernel];
  const xclbin::Module& module = code.modules[member.module];
  plan.members.push_back(member);
  plan.joined |= !kernel.streams.empty() || module.traits.pipes;
  plan.setup.opencl |= module.language == xclbin::Module::Language::kOpenCl;
  plan.setup.sanitized |= module.traits.sanitized;
  wire::Setup::Unit& unit = plan.setup.units.emplace_back();
  unit = {kernel.units[member.unit].name, kernel.name, kernel.free_running, {}};
  for (const xclbin::Stream& stream : kernel.streams) {
    unit.ports.push_back({stream.name, stream.id});
  }
}

// Returns false if the port is another worker's.
bool Connect(const xclbin::Link::End& end, bool writes, wire::Setup& setup) {
  for (wire::Setup::Unit& unit : setup.units) {
    for (wire::Setup::Port& port : unit.ports) {
      if (port.id != end.stream || unit.name != end.unit) continue;
      port.link = setup.link_depths.size();
      port.writes = writes;
      return true;
    }
  }
  return false;
}

}  // namespace

std::vector<WorkerPlan> PlanWorkers(const xclbin::Metadata& xclbin,
                                    const xclbin::PackedCode& code) {
  const std::vector<Member> all = AllUnits(xclbin, code.modules);
  const std::vector<size_t> groups = GroupUnits(xclbin, code, all);
  std::map<size_t, WorkerPlan> by_group;
  for (size_t i = 0; i < all.size(); ++i) {
    AddMember(xclbin, code, all[i], by_group[groups[i]]);
  }
  std::vector<WorkerPlan> plans;
  for (auto& [group, plan] : by_group) {
    for (const xclbin::Link& link : code.links) {
      if (Connect(link.from, /*writes=*/true, plan.setup) &&
          Connect(link.to, /*writes=*/false, plan.setup)) {
        plan.setup.link_depths.push_back(link.depth);
      }
    }
    plans.push_back(std::move(plan));
  }
  return plans;
}

}  // namespace polaris::server::emulated
