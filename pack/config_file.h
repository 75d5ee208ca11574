// The files that `v++ --config` takes.
#ifndef PACK_CONFIG_FILE_H_
#define PACK_CONFIG_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris::pack {

// A line of such a file, or an option of v++.
struct Setting {
  // In lower case, with its section, as in "connectivity.sp".
  std::string key;
  std::string value;
  // For messages, such as: link.cfg:3: "nk=vadd:2"
  std::string place;
};

absl::StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path);

}  // namespace polaris::pack

#endif  // PACK_CONFIG_FILE_H_
