#include "server/inventory/inventory.h"

#include "base/text.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "server/flags.h"

ABSL_FLAG(std::string, device, "",
          "What to serve. Required. `emulated` is a device made of this "
          "machine's memory and CPU.");
ABSL_FLAG(std::string, emulated_memory, "8GiB",
          "The memory of each emulated device. It costs nothing until used.");
ABSL_FLAG(int, emulated_banks, 1,
          "Into how many equal banks that memory is split.");
ABSL_FLAG(int, emulated_devices, 1, "How many devices to emulate.");

namespace polaris::server {

constexpr int kMaxEmulatedDevices = 16;

absl::StatusOr<std::unique_ptr<Inventory>> Inventory::FromFlags() {
  const std::string device = Normalized(absl::GetFlag(FLAGS_device));
  if (device.empty()) return Invalid("say what to serve: --device=emulated");
  if (device != "emulated") {
    return Invalid("--device: cannot serve ", Quoted(device),
                   ": this release drives no cards; use --device=emulated");
  }
  const int count = absl::GetFlag(FLAGS_emulated_devices);
  if (count < 1 || count > kMaxEmulatedDevices) {
    return Invalid("--emulated_devices: ", count, " is not between 1 and ",
                   kMaxEmulatedDevices);
  }
  emulated::Options options;
  ASSIGN_OR_RETURN(options.memory,
                   ParseFlag(FLAGS_emulated_memory, ParseByteSize));
  options.banks = absl::GetFlag(FLAGS_emulated_banks);
  options.kernels = emulated::BuiltinKernels();
  auto inventory = std::make_unique<Inventory>();
  for (int i = 0; i < count; ++i) {
    options.name = absl::StrCat("emulated:", i);
    ASSIGN_OR_RETURN(auto opened, emulated::CreateDevice(options));
    ASSIGN_OR_RETURN(auto card, Card::Create(std::move(opened),
                                             emulated::BuiltinSizeRules()));
    inventory->cards_->Add(std::move(card));
  }
  return inventory;
}

}  // namespace polaris::server
