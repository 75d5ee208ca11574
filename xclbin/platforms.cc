#include "xclbin/platforms.h"

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

namespace polaris::xclbin {
namespace {

// The field of an xclbin's header.
constexpr size_t kLongestPlatformName = 63;

Board::Memory Ddr(uint32_t banks) {
  return {"DDR", Bank::Kind::kDdr, banks, 16 * kGiB};
}
Board::Memory Hbm(uint64_t bank_size) {
  return {"HBM", Bank::Kind::kHbm, 32, bank_size};
}
Board::Memory Plram(uint32_t banks) {
  return {"PLRAM", Bank::Kind::kPlram, banks, 128 * kKiB};
}
constexpr Board::Memory kHostMemory = {"HOST", Bank::Kind::kHost, 1, 16 * kGiB};

}  // namespace

std::span<const Board> Boards() {
  static const auto& boards = *new std::vector<Board>{
      {"u50",
       "xcu50-fsvh2104-2-e",
       {Hbm(256 * kMiB), Plram(4), kHostMemory},
       {"xilinx_u50_gen3x16_xdma_5_202210_1",
        "xilinx_u50_gen3x16_xdma_4_202020_1",
        "xilinx_u50_gen3x16_xdma_201920_3", "xilinx_u50_xdma_201920_1"}},
      {"u55c",
       "xcu55c-fsvh2892-2L-e",
       {Hbm(512 * kMiB), Plram(6), kHostMemory},
       {"xilinx_u55c_gen3x16_xdma_3_202210_1",
        "xilinx_u55c_gen3x16_xdma_2_202110_1"}},
      {"u200",
       "xcu200-fsgd2104-2-e",
       {Ddr(4), Plram(3), kHostMemory},
       {"xilinx_u200_gen3x16_xdma_2_202110_1",
        "xilinx_u200_gen3x16_xdma_1_202110_1", "xilinx_u200_xdma_201830_2",
        "xilinx_u200_xdma_201830_1"}},
      {"u250",
       "xcu250-figd2104-2L-e",
       {Ddr(4), Plram(4), kHostMemory},
       {"xilinx_u250_gen3x16_xdma_4_1_202210_1",
        "xilinx_u250_gen3x16_xdma_3_1_202020_1", "xilinx_u250_xdma_201830_2",
        "xilinx_u250_xdma_201830_1"}},
      {"u280",
       "xcu280-fsvh2892-2L-e",
       {Hbm(256 * kMiB), Ddr(2), Plram(6), kHostMemory},
       {"xilinx_u280_gen3x16_xdma_1_202211_1", "xilinx_u280_xdma_201920_3",
        "xilinx_u280_xdma_201920_2", "xilinx_u280_xdma_201920_1"}},
      // The card of AWS's F1 machines, for which many older hosts were written.
      {"aws-vu9p-f1",
       "xcvu9p-flgb2104-2-i",
       {Ddr(4), Plram(3)},
       {"xilinx_aws-vu9p-f1_shell-v04261818_201920_2",
        "xilinx_aws-vu9p-f1-04261818_dynamic_5_0"}},
  };
  return boards;
}

absl::StatusOr<Platform> FindPlatform(absl::string_view text) {
  std::string name = Normalized(text);
  while (name.ends_with('/')) name.pop_back();
  name.erase(0, name.rfind('/') + 1);
  name = std::string(absl::StripSuffix(name, ".xpfm"));
  const bool plain =
      name.size() <= kLongestPlatformName && absl::c_all_of(name, [](char c) {
        return absl::ascii_isalnum(c) || absl::StrContains("_-.:", c);
      });
  std::vector<absl::string_view> known;
  for (const Board& board : Boards()) {
    if (name == board.name) return Platform{board.platforms[0], &board};
    for (const absl::string_view word :
         absl::StrSplit(name, absl::ByAnyChar("_:"))) {
      const bool names_it =
          word == board.name ||
          absl::StartsWith(word, absl::StrCat(board.name, "-"));
      if (plain && names_it) return Platform{name, &board};
    }
    known.emplace_back(board.name);
  }
  return Invalid(Quoted(text), " is not a platform of ",
                 absl::StrJoin(known, ", "), ", which are the emulated cards");
}

}  // namespace polaris::xclbin
