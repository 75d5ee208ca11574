// The Alveo cards that the emulated device can stand for.
#ifndef XCLBIN_PLATFORMS_H_
#define XCLBIN_PLATFORMS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "xclbin/metadata.h"

namespace polaris::xclbin {

struct Board {
  struct Memory {
    const char* name;
    Bank::Kind kind;
    uint32_t banks;
    uint64_t bank_size;
  };

  // The word that the names of its platforms have, such as "u250".
  const char* name;
  const char* part;
  // In the order of their banks' indices. Bank 0 is the default.
  std::vector<Memory> memories;
  // The platforms that AMD has released for it, the newest first.
  std::vector<const char*> platforms;
};

struct Platform {
  // Such as "xilinx_u250_gen3x16_xdma_4_1_202210_1".
  std::string name;
  const Board* board = nullptr;
};

std::span<const Board> Boards();

// Takes a board's name, which means its newest platform; any platform's name
// that has a board's in it; or the path of such a platform's .xpfm file, which
// need not exist.
absl::StatusOr<Platform> FindPlatform(absl::string_view text);

}  // namespace polaris::xclbin

#endif  // XCLBIN_PLATFORMS_H_
