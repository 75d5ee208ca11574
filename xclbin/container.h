// The outer layer of an xclbin file: a header, and sections of any content.
#ifndef XCLBIN_CONTAINER_H_
#define XCLBIN_CONTAINER_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::xclbin {

struct Section {
  // A SectionKind, or a number that XRT does not know.
  uint32_t kind = 0;
  // Not owned.
  absl::string_view bytes;
  // At most 15 bytes are kept.
  std::string name = {};
};

struct Container {
  // The first section of a kind, which is the one that XRT uses. Empty if there
  // is none.
  absl::string_view Find(uint32_t kind) const;

  // A Mode.
  uint16_t mode = 0;
  // At most 63 bytes are kept.
  std::string platform;
  std::array<uint8_t, 16> uuid = {};
  // The UUID of the shell's feature ROM if `rom_time` is set, else of its
  // interface.
  std::array<uint8_t, 16> shell_uuid = {};
  uint64_t rom_time = 0;
  std::vector<Section> sections;
};

// Splits a file into its sections, which point into `bytes`.
absl::StatusOr<Container> Unpack(absl::string_view bytes);

// Joins the sections into a file. This is not `polarisctl pack`.
std::string Pack(const Container& container);

}  // namespace polaris::xclbin

#endif  // XCLBIN_CONTAINER_H_
