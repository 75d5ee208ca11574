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

// Each `place` is a line, for messages, such as: link.cfg:3: "nk=vadd:2"
struct LinkSettings {
  // nk=
  struct Units {
    std::string place;
    std::string kernel;
    std::vector<std::string> names;
  };

  // sp=
  struct Wire {
    std::string place;
    std::string unit;
    // An argument's name, or a port's.
    std::string target;
    // In upper case, such as "HBM". bankN is DDR[N].
    std::string memory;
    uint32_t first = 0;
    // Nothing if it gives no index, which means all of that memory.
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

// Adds what the text of the file `name` says.
absl::Status ParseLinkFile(absl::string_view name, absl::string_view text,
                           LinkSettings& settings);

}  // namespace polaris::pack

#endif  // PACK_LINK_FILE_H_
