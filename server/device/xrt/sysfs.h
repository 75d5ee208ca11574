// What Linux says about cards and their driver. Reading it needs no XRT.
#ifndef SERVER_DEVICE_XRT_SYSFS_H_
#define SERVER_DEVICE_XRT_SYSFS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::server::xrt_backend {

// Returns the PCI addresses of the cards that the xocl driver holds, in PCI
// order. If there is none, fails with UNAVAILABLE and says what is missing. It
// is cheap, and logs nothing.
absl::StatusOr<std::vector<std::string>> FindCards();

// Returns a PCI address in the form that sysfs uses. Takes either letter case,
// with or without the domain.
absl::StatusOr<std::string> ParseBdf(absl::string_view text);

// Fails unless the driver holds the card, and the card is not being reset.
absl::Status CheckOnline(const std::string& bdf);

// Fails unless the card is online, and this process could open and program it.
absl::Status CheckReady(const std::string& bdf);

// The release of XRT that the xocl driver is from, such as "2.13". Empty if
// that is not known.
std::string DriverVersion();

// Fails if the driver would misread the calls of the libraries of this version.
absl::Status CheckDriverSuits(const std::string& libraries_version);

// The card's device node, such as "/dev/dri/renderD128". Empty if there is
// none.
std::string RenderNode(const std::string& bdf);

// The words of one of the card's attributes; none if it cannot be read.
std::vector<std::string> ReadAttribute(const std::string& bdf,
                                       const std::string& name);

// The names of the card's attributes, or of those in one of its folders.
std::vector<std::string> ListAttributes(const std::string& bdf,
                                        const std::string& folder = "");

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_SYSFS_H_
