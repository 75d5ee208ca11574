#include "server/command/validator.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "base/status.h"
#include "server/command/launch_validator.h"
#include "server/command/register_validator.h"
#include "server/command/shared_copy.h"
#include "server/tenant/limits.h"

namespace polaris::server {
namespace {

using Checked = absl::StatusOr<checked::Operation>;

bool IsBrief(const Rect& rows) {
  return rows.Footprint() <= WorkerThreads::kBriefBytes;
}

bool IsBrief(const Region& region) {
  return !region.may_block() && IsBrief(region.rect());
}

Heap* HeapOf(const Region& region) { return &region.buffer().heap(); }

// Has a function for each kind of Command::request.
struct Validator {
  const Command& command;
  const Scope& scope;

  Checked operator()(const v1::MallocRequest* request) const {
    ASSIGN_OR_RETURN(Card* const card,
                     scope.cards.FindWorking(request->device()));
    checked::Malloc malloc{card, request->size(), {}};
    if (request->has_for_argument()) {
      ASSIGN_OR_RETURN(malloc.preference,
                       PreferenceFor(request->for_argument(), request->size(),
                                     *card, scope));
    } else if (request->has_bank()) {
      RETURN_IF_ERROR(CheckBank(*card, request->bank()));
      malloc.preference = {.banks = BankSet().set(request->bank()),
                           .must_be_in_bank = true};
    }
    return malloc;
  }

  Checked operator()(const v1::FreeRequest* request) const {
    return checked::Free{request->handle()};
  }

  Checked operator()(const v1::MemsetRequest* request) const {
    if (request->value() > UINT8_MAX) {
      return Invalid("Memset value ", request->value(), " is not a byte");
    }
    ASSIGN_OR_RETURN(const Region to,
                     Locate(scope, "destination", request->destination(),
                            Rect::Flat(0, request->size())));
    return checked::MemoryWork{IsBrief(to), HeapOf(to),
                               FillSteps(to, request->value())};
  }

  Checked operator()(const CopyRequest& copy) const {
    switch (copy.kind) {
      case v1::COPY_KIND_HOST_TO_DEVICE:
        return Upload(copy);
      case v1::COPY_KIND_DEVICE_TO_HOST:
        return Download(copy);
      case v1::COPY_KIND_DEVICE_TO_DEVICE:
        return CopyOnDevice(copy);
      default:
        return Invalid("copy kind ", static_cast<int>(copy.kind),
                       " is not a direction; set `kind`");
    }
  }

  Checked operator()(const v1::RunKernelRequest* request) const {
    ASSIGN_OR_RETURN(Card* const card,
                     scope.cards.FindWorking(request->device()));
    ASSIGN_OR_RETURN(CheckedLaunch launch,
                     ValidateLaunch(*request, *card, scope));
    return checked::Run{card, std::move(launch)};
  }

  Checked operator()(const v1::AccessRegisterRequest* request) const {
    return ValidateAccess(*request, scope);
  }

  Checked operator()(const v1::FixAddressRequest* request) const {
    return ValidateAddress(*request, scope);
  }

  // The sequencer answers waits and cancellations itself.
  template <typename Other>
  Checked operator()(Other /*request*/) const {
    return Invalid("the command has no request");
  }

  // Any xclbin will do, since another session may have the card reprogrammed at
  // any moment.
  absl::Status CheckBank(const Card& card, uint32_t bank) const {
    const auto uses_it = [bank](const auto& xclbin) {
      const std::vector<xclbin::Bank>& banks = xclbin->metadata().banks;
      return bank < banks.size() && banks[bank].usable();
    };
    if (absl::c_any_of(card.state()->catalogue->xclbins(), uses_it) ||
        absl::c_any_of(scope.xclbins.All(card), uses_it)) {
      return absl::OkStatus();
    }
    return Invalid(card.name(), " has no bank ", bank,
                   " that any of its xclbins uses; `polarisctl inspect` lists "
                   "their banks");
  }

  Checked Upload(const CopyRequest& copy) const {
    if (copy.source) return Invalid("a copy from the host takes no `source`");
    ASSIGN_OR_RETURN(Region to, Destination(copy));
    if (copy.shared) {
      ASSIGN_OR_RETURN(SharedRows from, Shared(copy, copy.source_pitch));
      return checked::MemoryWork{IsBrief(to) && IsBrief(from.rect), HeapOf(to),
                                 FromSharedSteps(to, std::move(from))};
    }
    if (command.streams_data) {
      return checked::StreamedCopy{Transfer::Direction::kUpload, std::move(to)};
    }
    RETURN_IF_ERROR(CheckInlineSize(to));
    if (copy.data.size() != to.size()) {
      return Invalid("a copy of ", to.size(), " bytes came with ",
                     copy.data.size(), " bytes of data");
    }
    return checked::MemoryWork{IsBrief(to), HeapOf(to),
                               WriteSteps(to, copy.data), command.message};
  }

  Checked Download(const CopyRequest& copy) const {
    if (copy.destination || copy.has_data) {
      return Invalid("a copy to the host takes no `destination` or `data`");
    }
    ASSIGN_OR_RETURN(Region from, Source(copy));
    if (copy.shared) {
      ASSIGN_OR_RETURN(SharedRows to, Shared(copy, copy.destination_pitch));
      ASSIGN_OR_RETURN(Region whole, AllOf(copy.source->handle()));
      return checked::MemoryWork{
          IsBrief(from) && IsBrief(to.rect), HeapOf(from),
          ToSharedSteps(std::move(to), from, std::move(whole))};
    }
    if (command.streams_data) {
      return checked::StreamedCopy{Transfer::Direction::kDownload,
                                   std::move(from)};
    }
    RETURN_IF_ERROR(CheckInlineSize(from));
    auto result = std::make_unique<v1::Result>();
    std::string& data = command.metered.kind == CommandKind::kMemcpy
                            ? *result->mutable_memcpy()->mutable_data()
                            : *result->mutable_memcpy_2d()->mutable_data();
    data.reserve(from.size());
    return checked::MemoryWork{IsBrief(from), HeapOf(from),
                               ReadSteps(from, data), nullptr,
                               std::move(result)};
  }

  Checked CopyOnDevice(const CopyRequest& copy) const {
    if (copy.has_data || copy.shared) {
      return Invalid("a copy within the device takes no `data` or `shared`");
    }
    ASSIGN_OR_RETURN(const Region to, Destination(copy));
    ASSIGN_OR_RETURN(const Region from, Source(copy));
    checked::MemoryWork work{IsBrief(to) && IsBrief(from), HeapOf(to),
                             CopySteps(to, from)};
    work.between_cards =
        HeapOf(to) != HeapOf(from) && (to.may_block() || from.may_block());
    return work;
  }

  // A location that is left out has handle 0, which names no buffer.
  absl::StatusOr<Region> Destination(const CopyRequest& copy) const {
    return Locate(
        scope, "destination",
        copy.destination ? *copy.destination : v1::Location::default_instance(),
        {0, copy.width, copy.height, copy.destination_pitch});
  }
  absl::StatusOr<Region> Source(const CopyRequest& copy) const {
    return Locate(scope, "source",
                  copy.source ? *copy.source : v1::Location::default_instance(),
                  {0, copy.width, copy.height, copy.source_pitch});
  }
  absl::StatusOr<SharedRows> Shared(const CopyRequest& copy,
                                    uint64_t pitch) const {
    if (copy.has_data) return Invalid("a `shared` copy takes no `data`");
    auto rows =
        scope.regions.Locate(*copy.shared, {0, copy.width, copy.height, pitch});
    if (!rows.ok()) return Prefixed(rows.status(), "shared: ");
    return rows;
  }

  absl::StatusOr<Region> AllOf(uint64_t handle) const {
    ASSIGN_OR_RETURN(std::shared_ptr<Buffer> buffer,
                     scope.handles.Find(handle));
    const uint64_t size = buffer->size();
    return Region::Within(std::move(buffer), Rect::Flat(0, size));
  }

  static absl::Status CheckInlineSize(const Region& region) {
    if (region.size() <= limits::kInlineBytes) return absl::OkStatus();
    return Exhausted("a copy of ", region.size(),
                     " bytes is past the limit of ", limits::kInlineBytes,
                     " on the Submit stream; use the Memcpy RPC");
  }
};

}  // namespace

Checked Validate(const Command& command, const Scope& scope) {
  return std::visit(Validator{command, scope}, command.request);
}

}  // namespace polaris::server
