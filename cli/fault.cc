// polarisctl fault
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/device_list.h"
#include "polaris/client.h"

namespace polaris::cli {
namespace {

constexpr Option kFaultOptions[] = {
    {"device", "ID", "As `devices` lists it (0). A pool needs it."},
    {"at_launch", "N", "Strike at the Nth launch from now."}};

constexpr std::pair<const char*, Fault> kFaults[] = {
    {"hang", Fault::kHang},
    {"reset", Fault::kReset},
    {"unplug", Fault::kUnplug},
    {"plug", Fault::kPlug},
    {"fail-load", Fault::kFailLoad}};

absl::StatusOr<int> Inject(const CommandLine& line) {
  ASSIGN_OR_RETURN(const int id, line.GetNumber("device"));
  ASSIGN_OR_RETURN(const int at_launch, line.GetNumber("at_launch"));
  for (const auto& [name, fault] : kFaults) {
    if (line.operands.size() == 1 &&
        absl::StrReplaceAll(Normalized(line.operands[0]), {{"_", "-"}}) ==
            name) {
      ASSIGN_OR_RETURN(const DeviceList list, DeviceList::Take());
      const bool pool = list.daemons().size() > 1;
      if (pool && !line.Has("device")) {
        return Invalid(
            "POLARIS_SERVER is a pool, so choose with --device; "
            "`polarisctl devices` lists the IDs");
      }
      ASSIGN_OR_RETURN(const Device device, list.Open(id));
      device.InjectFault(fault, at_launch);
      // IDs shift when a daemon comes or goes.
      if (pool) {
        absl::PrintF("Injected %s into %s at %s\n", name,
                     Printable(device.info().name),
                     Printable(device.info().server));
      }
      return 0;
    }
  }
  return Invalid("name one fault: hang, reset, unplug, plug or fail-load");
}

}  // namespace

const Command kFault = {"fault",
                        "Make an emulated device fail, to test a program.",
                        R"([OPTIONS] FAULT

Makes an emulated device of $POLARIS_SERVER fail as a card can. It takes an
administrator. FAULT is one of:

  hang       the next launch never ends, until a reset or an unplugging
  reset      the device loses its memory and its hangs, and comes back
  unplug     as reset, but the device stays away
  plug       the device is back, and faults still to come are called off
  fail-load  the next attempt to load an xclbin fails

--at_launch is for the first three.
)",
                        kFaultOptions,
                        Operands::kSome,
                        Inject};

}  // namespace polaris::cli
