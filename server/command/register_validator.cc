#include "server/command/register_validator.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "server/command/launch_validator.h"
#include "xclbin/limits.h"

namespace polaris::server {
namespace {

absl::Status CheckOwned(const Card& card, const char* what,
                        const Scope& scope) {
  if (scope.cards.Owns(card)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(what, " need a card of your own, and ", card.name(),
                   " is shared; use `polarisctl run --reserve=DURATION`"));
}

// Where a register is, by names.
struct RegisterPlace {
  v1::KernelArgument unit;
  uint64_t offset = 0;
};

// The unit that begins last at or before `address`, if the address can be in
// it.
std::optional<RegisterPlace> PlaceOfAddress(const ApprovedXclbin& xclbin,
                                            uint64_t address) {
  std::optional<RegisterPlace> nearest;
  for (const xclbin::Kernel& kernel : xclbin.metadata().kernels) {
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      const uint64_t bound =
          nearest ? nearest->offset : xclbin::kMaxRegisterBytes;
      if (unit.address > address || address - unit.address >= bound) continue;
      nearest.emplace().offset = address - unit.address;
      nearest->unit.set_xclbin(xclbin.name);
      nearest->unit.set_kernel(kernel.name);
      nearest->unit.add_compute_units(unit.name);
    }
  }
  return nearest;
}

// Of several xclbins with a unit at the address, the loaded one is meant.
absl::StatusOr<RegisterPlace> FindByAddress(
    const v1::AccessRegisterRequest& request, const Card& card,
    const Scope& scope) {
  const std::shared_ptr<const CardState> state = card.state();
  ApprovedXclbins usable = scope.xclbins.All(card);
  for (const auto& served : state->catalogue->xclbins()) {
    if (scope.tenant.settings()->MayUse(served->name)) usable.push_back(served);
  }
  std::map<const xclbin::Image*, RegisterPlace> places;
  for (const auto& xclbin : usable) {
    const bool is_named = request.xclbin().empty() ||
                          request.xclbin() == xclbin->name ||
                          request.xclbin() == xclbin->name + ".xclbin" ||
                          scope.xclbins.Find(card, request.xclbin()) == xclbin;
    const bool has_registers =
        state->has_registers || xclbin->metadata().packed_version > 0;
    auto place = is_named && has_registers
                     ? PlaceOfAddress(*xclbin, request.offset())
                     : std::nullopt;
    if (!place) continue;
    if (!request.xclbin().empty()) place->unit.set_xclbin(request.xclbin());
    places.emplace(xclbin->image.get(), *std::move(place));
  }
  if (places.size() == 1) return places.begin()->second;
  if (state->loaded && places.contains(state->loaded->image.get())) {
    return places.at(state->loaded->image.get());
  }
  return Invalid("the address 0x", absl::Hex(request.offset()), " is in ",
                 places.empty()
                     ? "no compute unit; see `polarisctl inspect --registers`"
                     : "compute units of several xclbins; name one, as with "
                       "POLARIS_XCLBIN");
}

absl::StatusOr<RegisterPlace> FindPlace(
    const v1::AccessRegisterRequest& request, const Card& card,
    const Scope& scope) {
  if (request.kernel().empty()) return FindByAddress(request, card, scope);
  RegisterPlace place{{}, request.offset()};
  place.unit.set_kernel(request.kernel());
  place.unit.set_xclbin(request.xclbin());
  *place.unit.mutable_compute_units() = request.compute_units();
  return place;
}

}  // namespace

absl::StatusOr<checked::AccessRegister> ValidateAccess(
    const v1::AccessRegisterRequest& request, const Scope& scope) {
  using Request = v1::AccessRegisterRequest;
  ASSIGN_OR_RETURN(Card* const card, scope.cards.FindWorking(request.device()));
  RETURN_IF_ERROR(CheckOwned(*card, "registers", scope));
  if (request.operation() < Request::OPERATION_READ ||
      request.operation() > Request::OPERATION_TAKE_INTERRUPT) {
    return Invalid(static_cast<int>(request.operation()),
                   " is not an operation; set `operation`");
  }
  ASSIGN_OR_RETURN(const RegisterPlace place, FindPlace(request, *card, scope));
  ASSIGN_OR_RETURN(const LaunchPlan found,
                   FindUnitsOf(place.unit, *card, scope));
  const xclbin::Kernel& kernel = found.entry.kernel();
  if (found.units.size() != 1) {
    return Invalid(kernel.name, " has ", kernel.units.size(),
                   " compute units; name the one whose registers you mean");
  }
  const xclbin::ComputeUnit& unit = kernel.units[found.units[0]];
  if (unit.address == xclbin::ComputeUnit::kNoAddress ||
      !(card->state()->has_registers ||
        found.entry.xclbin->metadata().packed_version > 0)) {
    return Invalid(unit.name, " has no registers");
  }
  if (place.offset % sizeof(uint32_t) != 0 ||
      place.offset >= xclbin::kMaxRegisterBytes) {
    return Invalid(unit.name, " has no register at offset 0x",
                   absl::Hex(place.offset),
                   "; an offset is a multiple of 4, below 0x",
                   absl::Hex(xclbin::kMaxRegisterBytes));
  }
  const RegisterAccess access{
      static_cast<RegisterAccess::Operation>(request.operation() -
                                             Request::OPERATION_READ),
      static_cast<uint32_t>(found.entry.index),
      static_cast<uint32_t>(found.units[0]),
      static_cast<uint32_t>(place.offset), request.value()};
  return checked::AccessRegister{card, found.entry.xclbin, access,
                                 place.unit.xclbin()};
}

absl::StatusOr<checked::FixAddress> ValidateAddress(
    const v1::FixAddressRequest& request, const Scope& scope) {
  ASSIGN_OR_RETURN(std::shared_ptr<Buffer> buffer,
                   scope.handles.Find(request.handle()));
  const std::vector<Card*> cards = scope.cards.List();
  Card& card = **std::ranges::find(cards, &buffer->memory(),
                                   [](Card* each) { return &each->memory(); });
  RETURN_IF_ERROR(CheckOwned(card, "device addresses", scope));
  const std::shared_ptr<const CardState> state = card.state();
  RETURN_IF_ERROR(state->problem);
  checked::FixAddress checked{&card,   request.handle(), std::move(buffer),
                              nullptr, BankSet().set(),  request.address()};
  if (!state->has_registers) return checked;

  if (request.address() != 0) {
    return Invalid("on a card, the driver chooses a buffer's address");
  }
  checked.xclbin = state->loaded;
  if (request.has_for_argument()) {
    const v1::KernelArgument& argument = request.for_argument();
    ASSIGN_OR_RETURN(const LaunchPlan found,
                     FindUnitsOf(argument, card, scope));
    ASSIGN_OR_RETURN(
        const BankPreference wired,
        PreferenceFor(argument, checked.buffer->size(), card, scope));
    checked.xclbin = found.entry.xclbin;
    checked.banks = wired.banks;
  }
  if (checked.xclbin != nullptr) return checked;
  return absl::FailedPreconditionError(absl::StrCat(
      card.name(), " holds no xclbin yet, and so has no addresses; name the ",
      "kernel and the argument that the buffer is for"));
}

}  // namespace polaris::server
