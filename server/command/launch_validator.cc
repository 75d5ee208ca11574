#include "server/command/launch_validator.h"

#include <map>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/fixed_array.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "server/catalogue/incoming_xclbin.h"
#include "server/command/scalar.h"
#include "server/device/hidden_value.h"
#include "server/tenant/limits.h"
#include "xclbin/limits.h"

namespace polaris::server {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

// Every unit if none is named.
absl::StatusOr<UnitList> FindUnits(const xclbin::Kernel& kernel,
                                   const Names& names) {
  UnitList units(names.empty() ? kernel.units.size() : 0);
  std::iota(units.begin(), units.end(), 0);
  for (const std::string& name : names) {
    // XRT's tools show a unit as "kernel:unit".
    const absl::string_view bare = absl::StripPrefix(name, kernel.name + ":");
    const size_t index =
        absl::c_find_if(kernel.units,
                        [&](const auto& unit) { return unit.name == bare; }) -
        kernel.units.begin();
    if (index == kernel.units.size()) {
      return Invalid("has no compute unit ", Quoted(name), ", only ",
                     absl::StrJoin(kernel.units, ", ",
                                   [](std::string* out, const auto& unit) {
                                     out->append(unit.name);
                                   }));
    }
    if (!absl::c_linear_search(units, index)) units.push_back(index);
  }
  if (units.empty()) return Invalid("has no compute unit in its xclbin");
  return units;
}

// Finds the xclbin that a kernel's name means. A failure's message continues a
// sentence that begins with the device's name.
struct KernelLookup {
  using Found = absl::StatusOr<Catalogue::KernelRef>;

  const std::string& kernel;
  const Catalogue& catalogue;
  const Card& card;
  const Scope& scope;

  // In an xclbin that the session keeps.
  Found InKeptXclbin(std::shared_ptr<const ApprovedXclbin> kept) const {
    // The operator may have changed the size rules, or what the tenant may do.
    if (auto served = catalogue.Find(kept->image.get()))
      kept = std::move(served);
    const auto tenant = scope.tenant.settings();
    if (kept->uploaded ? !tenant->upload : !tenant->MayUse(kept->name)) {
      return absl::PermissionDeniedError(absl::StrCat(
          "no longer serves xclbin ", Quoted(kept->name), " to this tenant"));
    }
    const std::vector<xclbin::Kernel>& kernels = kept->metadata().kernels;
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (kernels[i].name == kernel)
        return Catalogue::KernelRef{std::move(kept), i};
    }
    return absl::UnimplementedError(absl::StrCat(
        "has no kernel ", Quoted(kernel), " in xclbin ", Quoted(kept->name),
        "; `polarisctl inspect` lists a file's kernels"));
  }

  Found InCatalogue(const std::string& xclbin) const {
    const auto tenant = scope.tenant.settings();
    ASSIGN_OR_RETURN(
        Catalogue::KernelRef entry,
        catalogue.Resolve(
            {kernel, xclbin,
             [&](const std::string& name) { return tenant->MayUse(name); },
             [&](const std::string& name) {
               return scope.xclbins.HasUsed(card, name);
             }}));
    scope.xclbins.NoteUse(card, entry.xclbin->name);
    return entry;
  }

  // A kernel's name alone keeps the meaning that it first had in the session,
  // whatever is loaded, added to the catalogue or replaced there.
  Found ByKernelAlone() const {
    std::shared_ptr<const ApprovedXclbin> meant =
        scope.xclbins.XclbinOfKernel(card, kernel);
    if (meant == nullptr) {
      ASSIGN_OR_RETURN(const Catalogue::KernelRef first, InCatalogue(""));
      meant = scope.xclbins.BindKernelName(card, kernel, first.xclbin);
    }
    if (absl::c_none_of(catalogue.xclbins(), [&](const auto& served) {
          return served->image == meant->image || served->name == meant->name;
        })) {
      return absl::UnimplementedError(absl::StrCat(
          "no longer serves xclbin ", Quoted(meant->name), ", whose kernel ",
          Quoted(kernel), " this session has used; to use another, name it in ",
          "the launch"));
    }
    return InKeptXclbin(std::move(meant));
  }

  Found In(const std::string& xclbin) const {
    if (xclbin.empty()) return ByKernelAlone();
    if (auto kept = scope.xclbins.Find(card, xclbin)) {
      return InKeptXclbin(std::move(kept));
    }
    if (absl::StartsWith(xclbin, IncomingXclbin::kPrefix)) {
      return absl::UnimplementedError(absl::StrCat(
          "has no xclbin ", Quoted(xclbin),
          " in this session; each session must add an upload to each device"));
    }
    return InCatalogue(xclbin);
  }
};

template <typename Request>
absl::StatusOr<LaunchPlan> FindKernel(const Request& request, const Card& card,
                                      const Scope& scope) {
  if (request.kernel().empty()) return Invalid("the request names no kernel");
  const std::shared_ptr<const CardState> state = card.state();
  const KernelLookup lookup{request.kernel(), *state->catalogue, card, scope};
  KernelLookup::Found entry = lookup.In(request.xclbin());
  if (!entry.ok()) return Prefixed(entry.status(), card.name(), " ");
  absl::StatusOr<UnitList> units =
      FindUnits(entry->kernel(), request.compute_units());
  if (!units.ok()) return Prefixed(units.status(), request.kernel(), " ");
  return LaunchPlan{*std::move(entry), *std::move(units)};
}

// Such as "const int* a, int n".
std::string ListParameters(const Catalogue::KernelRef& entry) {
  std::string list;
  for (size_t i = 0; i < entry.signature().size(); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : ", ", entry.signature()[i].name, " ",
                    entry.kernel().parameters[i].name);
  }
  return list;
}

absl::StatusOr<Binding::Argument> CheckArgument(
    const v1::Argument& argument, const xclbin::Parameter& parameter,
    const ArgumentType& type, Card& card, const Scope& scope) {
  if (argument.value_case() == v1::Argument::VALUE_NOT_SET) {
    return Invalid("has no value");
  }
  Binding::Argument result;
  if (parameter.kind != xclbin::Parameter::Kind::kBuffer) {
    ASSIGN_OR_RETURN(result.value,
                     EncodeScalar(argument, type, parameter.size));
  } else if (argument.has_buffer()) {
    ASSIGN_OR_RETURN(result.buffer, Locate(scope, "is bad", argument.buffer(),
                                           Rect::Flat(0, 0)));
    const Buffer& buffer = result.buffer->buffer();
    if (&buffer.memory() != &card.memory()) {
      return Invalid("is on ", buffer.memory().name(),
                     ", but the launch is on ", card.name());
    }
    if (const absl::Status status = buffer.CheckInService(); !status.ok()) {
      return Prefixed(status, "is bad: ");
    }
  } else if (!argument.has_null()) {
    return Invalid("has type ", parameter.type,
                   ", so it takes a buffer or null, not ",
                   argument.has_raw() ? "raw bytes" : "a number");
  }
  return result;
}

absl::Status AddArguments(const v1::RunKernelRequest& request,
                          const LaunchPlan& plan, Card& card,
                          const Scope& scope, Binding& binding) {
  const xclbin::Kernel& kernel = plan.entry.kernel();
  const size_t count = kernel.parameters.size();
  if (static_cast<size_t>(request.arguments_size()) != count) {
    return Invalid("takes ", count, " arguments (", ListParameters(plan.entry),
                   "), not ", request.arguments_size(),
                   kernel.streams.empty() ? "" : "; streams are left out");
  }
  binding.arguments.reserve(count);
  absl::FixedArray<Integer, 16> integers(count);
  absl::FixedArray<SizeRule::Pointer, 16> pointers(count);
  for (size_t i = 0; i < count; ++i) {
    const ArgumentType& type = plan.entry.signature()[i];
    auto argument = CheckArgument(request.arguments(i), kernel.parameters[i],
                                  type, card, scope);
    if (!argument.ok()) {
      return Prefixed(argument.status(), NameArgument(kernel, i), " ");
    }
    integers[i] = DecodeInteger(argument->value, type);
    if (const std::optional<Region>& region = argument->buffer) {
      const uint64_t offset = region->rect().offset;
      pointers[i] = {false, offset, region->buffer().size() - offset};
    }
    binding.arguments.push_back(*std::move(argument));
  }
  if (const std::optional<SizeRule>& rule = plan.entry.rule()) {
    ASSIGN_OR_RETURN(binding.bytes_touched, rule->Check(integers, pointers));
    if (kernel.prints || rule->MayTouchNull(integers, pointers)) {
      binding.bytes_touched.reset();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<WorkGroup> CheckWorkGroup(const v1::WorkGroup& request) {
  const int dimensions = request.global_size_size();
  const auto optional = [&](int size) {
    return size == 0 || size == dimensions;
  };
  if (dimensions < 1 || dimensions > 3 ||
      request.local_size_size() != dimensions ||
      !optional(request.global_offset_size()) ||
      !optional(request.group_id_size())) {
    return Invalid(
        "global_size and local_size need a number for each of 1, 2 or 3 "
        "dimensions, and global_offset and group_id as many or none");
  }
  WorkGroup group;
  group.dimensions = dimensions;
  absl::c_copy(request.global_size(), group.global_size.begin());
  absl::c_copy(request.local_size(), group.local_size.begin());
  absl::c_copy(request.global_offset(), group.global_offset.begin());
  absl::c_copy(request.group_id(), group.group_id.begin());
  uint64_t items = 1;
  for (int i = 0; i < dimensions; ++i) {
    const uint64_t global = group.global_size[i];
    const uint64_t local = group.local_size[i];
    if (global == 0 || local == 0 || global % local != 0) {
      return Invalid("in dimension ", i, ", global_size ", global,
                     " is not a positive multiple of local_size ", local);
    }
    if (group.group_id[i] >= global / local) {
      return Invalid("in dimension ", i, ", there is no group ",
                     group.group_id[i], " among ", global / local);
    }
    if (group.global_offset[i] > UINT64_MAX - global ||
        __builtin_mul_overflow(items, global, &items)) {
      return Invalid("in dimension ", i, ", the range does not fit 64 bits");
    }
  }
  return group;
}

// A launch with no work-group is a task of one item. A card would run all the
// items that the kernel was built for, and tell them that there is only one.
absl::Status CheckKernelTakesTask(const xclbin::Kernel& kernel) {
  if (*absl::c_max_element(kernel.group_size) <= 1) return absl::OkStatus();
  return Invalid(kernel.name, ": it requires a work-group of ",
                 absl::StrJoin(kernel.group_size, "x"),
                 ", so the launch must set work_group");
}

absl::Status CheckKernelTakes(const Catalogue::KernelRef& entry,
                              const WorkGroup& group) {
  const xclbin::Kernel& kernel = entry.kernel();
  const bool required = kernel.group_size[0] > 0;
  WorkGroup::Numbers size = {1, 1, 1};
  if (required) absl::c_copy(kernel.group_size, size.begin());
  if (required && group.local_size != size) {
    return Invalid("it requires a work-group of ", absl::StrJoin(size, "x"),
                   ", not ", absl::StrJoin(group.local_size, "x"));
  }
  // A rule sees only the arguments, and a kernel may index by its IDs.
  if (entry.rule() && (group.global_size != size ||
                       group.global_offset != WorkGroup::Numbers{})) {
    return Invalid("a kernel with a size rule runs only as one group of ",
                   absl::StrJoin(size, "x"), " at offset 0, not as ",
                   absl::StrJoin(group.global_size, "x"), " items at offset ",
                   absl::StrJoin(group.global_offset, ","));
  }
  // A name comes once for each dimension.
  std::map<absl::string_view, size_t> seen;
  for (const xclbin::Parameter& hidden : kernel.hidden) {
    const size_t dimension = seen[hidden.name]++;
    uint64_t value = HiddenValue(hidden.name, dimension, group);
    // The kernel counts on to the group's last item.
    if (hidden.name == "global_id" && dimension < group.dimensions) {
      value += group.local_size[dimension] - 1;
    }
    const bool narrow = hidden.size > 0 && hidden.size < sizeof(value);
    if (narrow && value >> (8 * hidden.size) != 0) {
      return Invalid("in dimension ", dimension, ", ", hidden.name, " ", value,
                     " does not fit the kernel's register of ", hidden.size,
                     " bytes");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckedLaunch> ValidateLaunch(
    const v1::RunKernelRequest& request, Card& card, const Scope& scope) {
  if (static_cast<size_t>(request.arguments_size()) > xclbin::kMaxArguments) {
    return Exhausted("past the limit of ", xclbin::kMaxArguments,
                     " kernel arguments");
  }
  ASSIGN_OR_RETURN(LaunchPlan plan, FindKernel(request, card, scope));
  if (plan.entry.kernel().free_running) {
    return Invalid(request.kernel(),
                   " is free-running, so it cannot be launched");
  }
  ASSIGN_OR_RETURN(Binding binding,
                   ValidateBinding(request, plan, card, scope));
  return CheckedLaunch{std::move(plan), std::move(binding)};
}

absl::StatusOr<Binding> ValidateBinding(const v1::RunKernelRequest& request,
                                        const LaunchPlan& plan, Card& card,
                                        const Scope& scope) {
  Binding binding;
  const absl::Status status = AddArguments(request, plan, card, scope, binding);
  if (!status.ok()) return Prefixed(status, request.kernel(), ": ");
  if (request.has_work_group()) {
    const absl::StatusOr<WorkGroup> group =
        CheckWorkGroup(request.work_group());
    const absl::Status taken =
        group.ok() ? CheckKernelTakes(plan.entry, *group) : group.status();
    if (!taken.ok()) return Prefixed(taken, request.kernel(), ": work_group: ");
    binding.work_group = *group;
  } else {
    RETURN_IF_ERROR(CheckKernelTakesTask(plan.entry.kernel()));
  }
  return binding;
}

absl::StatusOr<LaunchPlan> FindUnitsOf(const v1::KernelArgument& request,
                                       const Card& card, const Scope& scope) {
  return FindKernel(request, card, scope);
}

absl::StatusOr<BankPreference> PreferenceFor(const v1::KernelArgument& argument,
                                             uint64_t size, const Card& card,
                                             const Scope& scope) {
  ASSIGN_OR_RETURN(const LaunchPlan plan, FindKernel(argument, card, scope));
  const xclbin::Kernel& kernel = plan.entry.kernel();
  const size_t index = argument.index();
  if (index >= kernel.parameters.size() ||
      kernel.parameters[index].kind != xclbin::Parameter::Kind::kBuffer) {
    return Invalid(kernel.name, "(", ListParameters(plan.entry),
                   ") has no buffer as argument ", index);
  }
  const xclbin::Metadata& xclbin = plan.entry.xclbin->metadata();
  const auto reach = [&](size_t unit) {
    return UsableBanks(xclbin, kernel.units[unit].banks[index]);
  };
  // Banks that all the units reach; or else those of the first that can hold
  // it, so that the buffers of one launch agree on a unit.
  BankSet common = BankSet().set();
  for (const size_t unit : plan.units) common &= reach(unit);
  const auto holds = [&](const BankSet& banks) {
    return banks.any() && CapacityOf(xclbin, banks).largest >= size;
  };
  if (holds(common)) return BankPreference{common, plan.entry.xclbin->image};
  for (const size_t unit : plan.units) {
    if (holds(reach(unit))) {
      return BankPreference{reach(unit), plan.entry.xclbin->image};
    }
  }
  const BankSet first = reach(plan.units[0]);
  return Exhausted(
      "cannot allocate ", size, " bytes for ", NameArgument(kernel, index),
      " of ", kernel.name, ": no more than ", CapacityOf(xclbin, first).largest,
      " fit in ", first.any() ? NameBanks(xclbin, first) : "its memory");
}

}  // namespace polaris::server
