// What Linux says about cards. XRT looks only once in a process, so whatever
// can change is read here.
#ifndef SERVER_DEVICE_XRT_SYSFS_H_
#define SERVER_DEVICE_XRT_SYSFS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/device/device.h"

namespace polaris::server::xrt_backend {

// The cards that the xocl driver holds, in PCI order. If there is none, fails
// with UNAVAILABLE and says what is missing. Cheap and silent.
absl::StatusOr<std::vector<std::string>> FindCards();

// Takes either letter case, with or without the domain.
absl::StatusOr<std::string> ParseBdf(absl::string_view text);

// Whether the driver holds the card, and it is not being reset.
absl::Status CheckOnline(const std::string& bdf);

// Whether, besides that, this process could open and program it.
absl::Status CheckReady(const std::string& bdf);

// Such as "/dev/dri/renderD128". Empty if there is none.
std::string RenderNode(const std::string& bdf);

// The words of one of the card's attributes; none if it cannot be read.
std::vector<std::string> ReadAttribute(const std::string& bdf,
                                       const char* name);

// From the card's management controller, if its shell has one.
Sensors ReadCardSensors(const std::string& bdf);

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SYSFS_H_
