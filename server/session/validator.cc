#include "server/session/validator.h"

#include <utility>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "server/session/limits.h"
#include "server/session/scalar.h"

namespace polaris::server {
namespace {

using Checked = absl::StatusOr<checked::Operation>;

// A Memcpy is a Memcpy2D of one row.
struct Shape {
  uint64_t width, height, destination_pitch, source_pitch;
};

Shape ShapeOf(const v1::MemcpyRequest& request) {
  return {request.size(), 1, request.size(), request.size()};
}

Shape ShapeOf(const v1::Memcpy2DRequest& request) {
  return {request.width(), request.height(), request.destination_pitch(),
          request.source_pitch()};
}

std::string Signature(const xclbin::Kernel& kernel) {
  return absl::StrJoin(kernel.parameters, ", ",
                       [](std::string* out, const xclbin::Parameter& each) {
                         absl::StrAppend(out, each.type, " ", each.name);
                       });
}

struct Validator {
  bool streams_data;
  const Cards& cards;
  const HandleTable& handles;

  Checked Malloc(const v1::MallocRequest& request) const {
    ASSIGN_OR_RETURN(const Card* card, FindCard(request.device()));
    checked::Malloc malloc{request.device(), request.size(), std::nullopt};
    if (!request.has_bank()) return malloc;
    const size_t banks = card->device().loaded().banks.size();
    if (request.bank() >= banks) {
      return Invalid(card->device().name(), " has no bank ", request.bank(),
                     "; its banks are 0 to ", banks - 1);
    }
    malloc.bank = request.bank();
    return malloc;
  }

  Checked Memset(const v1::MemsetRequest& request) const {
    if (request.value() > UINT8_MAX) {
      return Invalid("Memset value ", request.value(), " is not a byte");
    }
    ASSIGN_OR_RETURN(Region to, Locate("destination", request.destination(),
                                       Rect::Flat(0, request.size())));
    return checked::Fill{std::move(to), static_cast<uint8_t>(request.value())};
  }

  template <typename Request>
  Checked Memcpy(const Request& request) const {
    const Shape shape = ShapeOf(request);
    const auto destination = [&] {
      return Locate("destination", request.destination(),
                    {0, shape.width, shape.height, shape.destination_pitch});
    };
    const auto source = [&] {
      return Locate("source", request.source(),
                    {0, shape.width, shape.height, shape.source_pitch});
    };
    switch (request.kind()) {
      case v1::COPY_KIND_HOST_TO_DEVICE: {
        if (request.has_source()) {
          return Invalid("a copy from the host takes no `source`");
        }
        ASSIGN_OR_RETURN(Region to, destination());
        RETURN_IF_ERROR(CheckInlineSize(to));
        const std::string& data = request.data();
        if (!streams_data && data.size() != to.size()) {
          return Invalid("a copy of ", to.size(), " bytes came with ",
                         data.size(), " bytes of data");
        }
        return checked::Upload{std::move(to),
                               AsBytes(data.data(), data.size())};
      }
      case v1::COPY_KIND_DEVICE_TO_HOST: {
        if (request.has_destination() || !request.data().empty()) {
          return Invalid("a copy to the host takes no `destination` or `data`");
        }
        ASSIGN_OR_RETURN(Region from, source());
        RETURN_IF_ERROR(CheckInlineSize(from));
        return checked::Download{std::move(from)};
      }
      case v1::COPY_KIND_DEVICE_TO_DEVICE: {
        if (!request.data().empty()) {
          return Invalid("a copy within the device takes no `data`");
        }
        ASSIGN_OR_RETURN(Region to, destination());
        ASSIGN_OR_RETURN(Region from, source());
        return checked::Copy{std::move(to), std::move(from)};
      }
      default:
        return Invalid("copy kind ", static_cast<int>(request.kind()),
                       " is not a direction; set `kind`");
    }
  }

  Checked RunKernel(const v1::RunKernelRequest& request) const {
    ASSIGN_OR_RETURN(const Card* card, FindCard(request.device()));
    const Catalogue::Entry* entry = card->catalogue().Find(request.kernel());
    if (request.kernel().empty()) return Invalid("the launch names no kernel");
    if (entry == nullptr) {
      return absl::UnimplementedError(absl::StrCat(
          card->device().name(), " has no kernel ", Quoted(request.kernel()),
          "; `polarisctl devices` lists its kernels"));
    }
    absl::StatusOr<CheckedLaunch> launch = Arguments(request, *card, *entry);
    if (!launch.ok()) return Prefixed(launch.status(), request.kernel(), ": ");
    return checked::Run{request.device(), *std::move(launch)};
  }

  absl::StatusOr<CheckedLaunch> Arguments(const v1::RunKernelRequest& request,
                                          const Card& card,
                                          const Catalogue::Entry& entry) const {
    const xclbin::Kernel& kernel = *entry.kernel;
    const size_t count = kernel.parameters.size();
    if (static_cast<size_t>(request.arguments_size()) != count) {
      return Invalid("takes ", count, " arguments (", Signature(kernel),
                     "), not ", request.arguments_size());
    }
    CheckedLaunch launch{entry.index, {}, std::nullopt};
    launch.arguments.reserve(count);
    absl::FixedArray<Integer, 16> integers(count);
    absl::FixedArray<SizeRule::Pointer, 16> pointers(count);
    for (size_t i = 0; i < count; ++i) {
      auto argument =
          Argument(request.arguments(i), kernel.parameters[i], card);
      if (!argument.ok()) {
        return Prefixed(argument.status(), NameArgument(kernel, i), " ");
      }
      integers[i] = DecodeInteger(argument->value, kernel.parameters[i]);
      if (const std::optional<Region>& region = argument->buffer) {
        const uint64_t offset = region->rect().offset;
        pointers[i] = {false, offset, region->buffer().size - offset};
      }
      launch.arguments.push_back(*std::move(argument));
    }
    if (entry.rule) {
      ASSIGN_OR_RETURN(launch.bytes_touched,
                       entry.rule->Check(integers, pointers));
    }
    return launch;
  }

  absl::StatusOr<CheckedLaunch::Argument> Argument(
      const v1::Argument& argument, const xclbin::Parameter& parameter,
      const Card& card) const {
    if (argument.value_case() == v1::Argument::VALUE_NOT_SET) {
      return Invalid("has no value");
    }
    CheckedLaunch::Argument result;
    if (parameter.kind != xclbin::Parameter::Kind::kBuffer) {
      ASSIGN_OR_RETURN(result.value, EncodeScalar(argument, parameter));
    } else if (argument.has_buffer()) {
      ASSIGN_OR_RETURN(result.buffer,
                       Locate("is bad", argument.buffer(), Rect::Flat(0, 0)));
      const Device& home = result.buffer->buffer().block->device();
      if (&home != &card.device()) {
        return Invalid("is on ", home.name(), ", but the launch is on ",
                       card.device().name());
      }
    } else if (!argument.has_null()) {
      return Invalid("has type ", parameter.type,
                     ", so it takes a buffer or null, not ",
                     argument.has_raw() ? "raw bytes" : "a number");
    }
    return result;
  }

  absl::StatusOr<const Card*> FindCard(uint32_t device) const {
    if (device < cards.all().size()) return cards.all()[device].get();
    return Invalid("there is no device ", device, "; this daemon has ",
                   cards.all().size());
  }

  // `rect`, moved to `location`.
  absl::StatusOr<Region> Locate(absl::string_view what,
                                const v1::Location& location, Rect rect) const {
    auto buffer = handles.Find(location.handle());
    if (!buffer.ok()) return Prefixed(buffer.status(), what, ": ");
    rect.offset = location.offset();
    absl::StatusOr<Region> region = Region::Within(*std::move(buffer), rect);
    if (!region.ok()) return Prefixed(region.status(), what, ": ");
    return region;
  }

  absl::Status CheckInlineSize(const Region& region) const {
    if (streams_data || region.size() <= limits::kInlineBytes) {
      return absl::OkStatus();
    }
    return Exhausted("a copy of ", region.size(),
                     " bytes is past the limit of ", limits::kInlineBytes,
                     " on the Submit stream; use the Memcpy RPC");
  }
};

}  // namespace

Checked Validate(const v1::Command& command, bool streams_data,
                 const Cards& cards, const HandleTable& handles) {
  const Validator validator{streams_data, cards, handles};
  switch (command.request_case()) {
    case v1::Command::kMalloc:
      return validator.Malloc(command.malloc());
    case v1::Command::kFree:
      return checked::Free{command.free().handle()};
    case v1::Command::kMemcpy:
      return validator.Memcpy(command.memcpy());
    case v1::Command::kMemset:
      return validator.Memset(command.memset());
    case v1::Command::kMemcpy2D:
      return validator.Memcpy(command.memcpy_2d());
    case v1::Command::kRunKernel:
      return validator.RunKernel(command.run_kernel());
    default:
      return Invalid("the command has no request");
  }
}

}  // namespace polaris::server
