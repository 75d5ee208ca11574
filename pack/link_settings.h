// What `v++ --link` is told of compute units, banks and streams.
#ifndef PACK_LINK_SETTINGS_H_
#define PACK_LINK_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pack/config_file.h"

namespace polaris::pack {

// Each `place` is that of a Setting.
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

  // A stream_connect= line.
  struct Connection {
    struct End {
      std::string unit;
      std::string port;

      bool operator==(const End&) const = default;
    };

    std::string place;
    End from;
    End to;
    // 0 if the line gives none.
    uint32_t depth = 0;
  };

  // Returns false if the setting is about something else.
  absl::StatusOr<bool> Add(const Setting& setting);

  std::vector<Units> units;
  std::vector<Wire> wires;
  std::vector<Connection> connections;
  // A Tcl script changes the platform before linking, as is done to make its
  // PLRAM larger.
  bool changes_platform = false;
};

}  // namespace polaris::pack

#endif  // PACK_LINK_SETTINGS_H_
