// A folder that looks to a build like an install of Vitis.
#ifndef PACK_VITIS_INSTALL_H_
#define PACK_VITIS_INSTALL_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace polaris::pack::vitis {

// Makes the folder, and points this process's PATH and Vitis's variables at it.
// It is in the user's cache, since CMake remembers paths, or else under
// `temporary`. Throws as std::filesystem does.
absl::Status EnterStandIns(const std::filesystem::path& temporary);

// Gives the variables the values that they had before EnterStandIns().
void LeaveStandIns();

// Whether the program is one of the stand-ins.
bool IsStandIn(const std::string& program);

}  // namespace polaris::pack::vitis

#endif  // PACK_VITIS_INSTALL_H_
