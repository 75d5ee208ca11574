#include "virtual_card/xocl.h"

#include "absl/strings/str_cat.h"

namespace polaris::virtual_card::xocl {
namespace {

// The driver's own calls are counted from here.
constexpr uint32_t kFirst = 0x40;
constexpr uint32_t kAbsent = UINT32_MAX;

constexpr struct {
  Call call;
  uint32_t up_to_2_14;
  uint32_t from_2_15;
} kNumbers[] = {
    {Call::kVersion, 0x00, 0x00},
    {Call::kFreeBuffer, 0x09, 0x09},
    {Call::kShareBuffer, 0x2d, 0x2d},
    {Call::kShareBuffer, 0x2e, 0x2e},
    {Call::kCreateBuffer, kFirst, kFirst},
    {Call::kWrapUserMemory, kFirst + 1, kFirst + 1},
    {Call::kMapBuffer, kFirst + 2, kFirst + 2},
    {Call::kSyncBuffer, kFirst + 3, kFirst + 3},
    {Call::kDescribeBuffer, kFirst + 4, kFirst + 4},
    {Call::kWriteBuffer, kFirst + 5, kFirst + 5},
    {Call::kReadBuffer, kFirst + 6, kFirst + 6},
    {Call::kChangeContext, kFirst + 8, kFirst + 8},
    {Call::kCreateHardwareContext, kAbsent, kFirst + 9},
    {Call::kDestroyHardwareContext, kAbsent, kFirst + 10},
    {Call::kOpenUnit, kAbsent, kFirst + 11},
    {Call::kCloseUnit, kAbsent, kFirst + 12},
    {Call::kExecute, kFirst + 13, kFirst + 17},
    // Within a hardware context.
    {Call::kExecute, kAbsent, kFirst + 18},
    {Call::kLoadXclbin, kFirst + 15, kFirst + 20},
    {Call::kCopyBuffer, kFirst + 20, kFirst + 25},
};

}  // namespace

absl::StatusOr<Generation> GenerationOf(
    const server::xrt_backend::InstalledXrt& xrt) {
  if (xrt.IsAtLeast(15)) return Generation::kFrom2_15;
  if (xrt.IsAtLeast(13)) return Generation::kUpTo2_14;
  return absl::FailedPreconditionError(
      absl::StrCat("the XRT in ", xrt.libraries.string(), " is ",
                   xrt.version.empty() ? "of an unknown version" : xrt.version,
                   "; install XRT 2.13 or later"));
}

Call CallNumbered(uint32_t number, Generation generation) {
  for (const auto& [call, up_to_2_14, from_2_15] : kNumbers) {
    if (number ==
        (generation == Generation::kUpTo2_14 ? up_to_2_14 : from_2_15))
      return call;
  }
  return Call::kUnsupported;
}

}  // namespace polaris::virtual_card::xocl
