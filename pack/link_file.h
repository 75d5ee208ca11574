// The config files of `v++ --link`.
#ifndef PACK_LINK_FILE_H_
#define PACK_LINK_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace polaris::pack {

// Each `place` quotes a line of a file, for messages, such as: link.cfg:3:
// "nk=vadd:2"
struct LinkSettings {
  // An nk= line, which gives a kernel its compute units.
  struct Units {
    std::string place;
    std::string kernel;
    std::vector<std::string> names;
  };

  // An sp= line, which wires an argument to memory.
  struct Wire {
    std::string place;
    std::string unit;
    // An argument's name, or a port's.
    std::string target;
    // In upper case, such as "HBM". bankN is DDR[N].
    std::string memory;
    uint32_t first = 0;
    // Empty if the line gives no index, which means all of that memory.
    std::optional<uint32_t> last;
  };

  std::vector<Units> units;
  std::vector<Wire> wires;
  // In lower case. Empty if none is named.
  std::string platform;
  std::string platform_place;
  // The places of lines that mean nothing to the emulated device.
  std::vector<std::string> ignored;
};

// Adds the settings in `text` to `settings`. `name` is the file, for messages.
absl::Status ParseLinkFile(absl::string_view name, absl::string_view text,
                           LinkSettings& settings);

}  // namespace polaris::pack

#endif  // PACK_LINK_FILE_H_
