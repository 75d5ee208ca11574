// Gives kernels their compute units and banks, as `v++ --link` would.
#ifndef PACK_LAYOUT_H_
#define PACK_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pack/languages.h"
#include "pack/link_file.h"
#include "xclbin/metadata.h"

namespace polaris::pack {

// The memory of a card.
struct Layout {
  struct Memory {
    const char* name;
    xclbin::Bank::Kind kind;
    uint32_t banks;
    uint64_t bank_size;
  };

  const char* name;
  // In the order of their banks' indices. Bank 0 is the default.
  Memory memories[2];
};

// Returns the layout of that name. If the name is empty, returns the one that
// has the memory which the settings use, or that of their platform, or else the
// U250's.
absl::StatusOr<const Layout*> ChooseLayout(absl::string_view name,
                                           const LinkSettings& settings);

// Returns all of the xclbin's metadata but its UUID.
absl::StatusOr<xclbin::Metadata> Link(const std::vector<Kernel>& kernels,
                                      const Layout& layout,
                                      const LinkSettings& settings);

}  // namespace polaris::pack

#endif  // PACK_LAYOUT_H_
