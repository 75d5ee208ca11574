// Gives kernels their compute units, banks and streams, as `v++ --link` would.
#ifndef PACK_LINKER_H_
#define PACK_LINKER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "pack/compiled.h"
#include "pack/link_settings.h"
#include "xclbin/metadata.h"
#include "xclbin/packed.h"
#include "xclbin/platforms.h"

namespace polaris::pack {

// For when no platform is named: the emulated device's own, with the banks of a
// board that has the memory which the settings use.
xclbin::Platform ChoosePlatform(const LinkSettings& settings);

// Returns all of the xclbin's metadata but its UUID.
absl::StatusOr<xclbin::Metadata> Link(const std::vector<Kernel>& kernels,
                                      const xclbin::Platform& platform,
                                      const LinkSettings& settings);

// `linked` is what Link() made of `kernels`.
absl::StatusOr<std::vector<xclbin::Link>> JoinStreams(
    const std::vector<Kernel>& kernels, const xclbin::Metadata& linked,
    const LinkSettings& settings);

}  // namespace polaris::pack

#endif  // PACK_LINKER_H_
