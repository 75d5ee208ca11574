// The stand-ins for Vitis's tools. polarisctl acts as one if it is called by
// the tool's name.
#ifndef PACK_VITIS_TOOLS_H_
#define PACK_VITIS_TOOLS_H_

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "xclbin/platforms.h"

namespace polaris::pack::vitis {

// The last release of Vitis with software emulation. Builds read it from the
// name of the install's folder.
inline constexpr char kVersion[] = "2024.2";

// Names a folder in which the tools note the platform of the build, for a host
// that has no emconfig.json of its own.
inline constexpr char kNotesVariable[] = "POLARIS_VIRTUAL_CARDS";

// If this is set, v++ builds the target hw_emu as it does sw_emu.
inline constexpr char kHwEmuVariable[] = "POLARIS_RUN_HW_EMU";

struct Call {
  absl::string_view tool;
  std::span<const std::string> arguments;
  // Replaces a file, only when all of the new one is there.
  std::function<absl::Status(const std::string& path, const std::string& bytes)>
      save;
};

struct Tool {
  absl::string_view name;
  absl::Status (*run)(const Call& call);
};

std::span<const Tool> Tools();

absl::Status RunCompiler(const Call& call);
absl::Status RunEmconfigutil(const Call& call);
absl::Status RunPlatforminfo(const Call& call);

// If Vitis is installed, replaces this process by its tool. Otherwise returns a
// failure that starts with `why`.
absl::Status HandToVitis(const Call& call, absl::string_view why);

// As FindPlatform(), but one that is not emulated goes to Vitis.
absl::StatusOr<xclbin::Platform> PlatformOrVitis(const Call& call,
                                                 const std::string& name);

// Writes an emconfig.json for the folder of kNotesVariable.
void NotePlatform(const Call& call, const xclbin::Platform& platform);

}  // namespace polaris::pack::vitis

#endif  // PACK_VITIS_TOOLS_H_
