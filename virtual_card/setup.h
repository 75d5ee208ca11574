// What `polarisctl run --xrt` does before it starts the program. Functions
// throw std::system_error if they cannot write to the folder.
#ifndef VIRTUAL_CARD_SETUP_H_
#define VIRTUAL_CARD_SETUP_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace polaris::virtual_card {

struct RemoteDevice {
  std::string platform;
  // In bytes; 0 if it is not known.
  uint64_t memory = 0;
};

// Plugs in a card for each device, so that XRT lists them in this order.
void PlugRemoteCards(const std::filesystem::path& folder,
                     std::span<const RemoteDevice> devices);

// Finds XRT and checks its version, and adds to the folder what XRT needs.
// `libraries` holds the preloaded library and the driver library. Returns the
// variables to set, which build on those of this process.
absl::StatusOr<std::map<std::string, std::string>> PrepareEnvironment(
    const std::filesystem::path& folder,
    const std::filesystem::path& libraries);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_SETUP_H_
