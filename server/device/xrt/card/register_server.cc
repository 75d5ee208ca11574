#include "server/device/xrt/card/register_server.h"

#include <dlfcn.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {
namespace {

// Calls one of XRT's C functions, which fail with a negative errno.
template <typename... Arguments>
int CallShim(const char* name, Arguments... arguments) {
  const auto function =
      reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
  return function == nullptr ? -ENOSYS : function(arguments...);
}

// The driver has a line for each unit, in which its number comes before its
// name.
absl::StatusOr<uint32_t> DriversNumberOf(const std::string& bdf,
                                         const std::string& name) {
  for (const std::string& line : ReadAttribute(bdf, "kds_custat_raw")) {
    const std::vector<std::string> fields = absl::StrSplit(line, ',');
    const auto found = std::ranges::find(fields, name);
    uint32_t number = 0;
    if (found != fields.begin() && found != fields.end() &&
        absl::SimpleAtoi(found[-1], &number)) {
      return number;
    }
  }
  return Invalid("the driver knows no registers of ", name);
}

}  // namespace

absl::StatusOr<uint32_t> RegisterServer::Access(const RegisterAccess& access) {
  using enum RegisterAccess::Operation;
  MutexLock lock(mutex_);
  const std::pair key(access.kernel, access.unit);
  if (!units_.contains(key)) {
    ASSIGN_OR_RETURN(Unit opened, Open(access));
    units_.emplace(key, std::move(opened));
  }
  Unit& unit = units_.at(key);
  if (access.operation == kTakeInterrupt) return TakeInterrupt(unit);

  void* const shim = design_.context().shim();
  uint32_t value = 0;
  const int error =
      access.operation == kRead
          ? CallShim("xclRegRead", shim, unit.index, access.offset, &value)
          : CallShim("xclRegWrite", shim, unit.index, access.offset,
                     access.value);
  if (error == 0) return value;
  return Invalid("XRT refused register 0x", absl::Hex(access.offset), " of ",
                 unit.name, " (", std::strerror(std::abs(error)),
                 "), which may be past the unit's last");
}

absl::StatusOr<RegisterServer::Unit> RegisterServer::Open(
    const RegisterAccess& access) const {
  const xclbin::Kernel& kernel = design_.metadata().kernels[access.kernel];
  const std::string& name = kernel.units[access.unit].name;
  ASSIGN_OR_RETURN(const uint32_t index,
                   DriversNumberOf(bdf_, kernel.name + ":" + name));
  if (kernel.free_running) {
    RETURN_IF_ERROR(CallXrt("open " + name, [&] {
      design_.context().OpenUnitWithoutControl(
          absl::StrCat(kernel.name, ":{", name, "}"));
    }));
  }
  return Unit{name, index};
}

absl::StatusOr<uint32_t> RegisterServer::TakeInterrupt(Unit& unit) const {
  // The driver turns the interrupt off each time that it comes.
  const auto enable = [&] {
    const int32_t on = 1;
    return write(unit.interrupts.get(), &on, sizeof(on)) == sizeof(on)
               ? absl::OkStatus()
               : CouldNot("enable the interrupt of " + unit.name);
  };
  if (!unit.interrupts) {
    const int file = CallShim("xclOpenIPInterruptNotify",
                              design_.context().shim(), unit.index, 0U);
    if (file < 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the driver passes on no interrupts of ", unit.name, " (",
          std::strerror(-file), "); poll a register instead"));
    }
    unit.interrupts = Descriptor(file);
    RETURN_IF_ERROR(enable());
  }
  pollfd pending{unit.interrupts.get(), POLLIN, 0};
  int32_t count = 0;
  if (poll(&pending, 1, 0) != 1 ||
      read(pending.fd, &count, sizeof(count)) != sizeof(count)) {
    return 0;
  }
  RETURN_IF_ERROR(enable());
  return 1;
}

}  // namespace polaris::server::xrt_backend
