#include "server/memory/banks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

// Four channels of 8 MiB, which are not listed in the order of their addresses,
// and their group. Like the driver, it gives each buffer one contiguous range.
class Hbm {
 public:
  static constexpr uint32_t kGroup = 4;

  // The banks that each argument of a kernel is wired to.
  explicit Hbm(std::vector<std::vector<uint32_t>> wiring) {
    for (const uint64_t place : {2, 0, 3, 1}) {
      image_->metadata.banks.push_back({.tag = absl::StrCat("HBM[", place, "]"),
                                        .size = 8 * kMiB,
                                        .address = place * 8 * kMiB});
    }
    image_->metadata.banks.push_back(
        {.tag = "HBM[0:3]", .size = 32 * kMiB, .members = {0, 1, 2, 3}});
    image_->metadata.kernels.push_back({"k", {}, {{"k_1", std::move(wiring)}}});
    ledger_.emplace(image_);
  }

  // Returns the bank, or nothing if the bank that is chosen has no such range.
  std::optional<uint32_t> Allocate(size_t mebibytes) {
    const auto chosen = ledger_->Choose(mebibytes * kMiB, ledger_->usable());
    if (!chosen) return std::nullopt;
    const xclbin::Bank& bank = image_->metadata.banks[*chosen];
    const auto begin = taken_.begin() + bank.address / kMiB;
    const auto end = begin + bank.size / kMiB;
    const auto range = std::search_n(begin, end, mebibytes, false);
    if (range == end) return std::nullopt;
    std::fill_n(range, mebibytes, true);
    ledger_->Add(*chosen, mebibytes * kMiB, {});
    return chosen;
  }

 private:
  const std::shared_ptr<xclbin::Image> image_ =
      std::make_shared<xclbin::Image>();
  std::optional<BankLedger> ledger_;
  // By mebibyte.
  std::vector<bool> taken_ = std::vector<bool>(32);
};

TEST(BankLedger, SmallBuffersLeaveTheRestOfAGroupInOnePiece) {
  Hbm hbm({{0, 1, 2, 3, Hbm::kGroup}});
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(hbm.Allocate(5));
  EXPECT_EQ(hbm.Allocate(12), Hbm::kGroup);
}

TEST(BankLedger, ChannelsThatAreAlsoUsedAloneFillFromTheLowestAddress) {
  Hbm hbm({{0, 1, 2, 3, Hbm::kGroup}, {0}, {1}, {2}, {3}});
  for (int i = 0; i < 8; ++i) EXPECT_EQ(hbm.Allocate(1), 1);
  EXPECT_EQ(hbm.Allocate(1), 3);
  EXPECT_EQ(hbm.Allocate(23), Hbm::kGroup);
}

TEST(BankLedger, TheChannelThatMostArgumentsReachStillComesFirst) {
  EXPECT_EQ(Hbm({{0, 1, 2, 3, Hbm::kGroup}, {2}}).Allocate(1), 2);
}

}  // namespace
}  // namespace polaris::server
