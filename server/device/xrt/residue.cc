#include "server/device/xrt/residue.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/device/xrt/card_buffer.h"

namespace polaris::server::xrt_backend {
namespace {

constexpr uint64_t kLargestPiece = 16 * kMiB;
constexpr int kAttempts = 3;

// The driver takes no address, but fills an empty bank from its start. So this
// allocates piece after piece. All share one host side, which is all zeros.
absl::Status WipeStartOfBank(CardProcess& process, uint32_t index,
                             const xclbin::Bank& bank, uint64_t extent) {
  ASSIGN_OR_RETURN(HostSide zeros, HostSides(process).Take(kLargestPiece));
  std::vector<std::unique_ptr<CardBuffer>> pieces;
  const uint64_t whole_bank = bank.size / kPageSize * kPageSize;
  bool in_order = true;
  for (uint64_t done = 0; done < (in_order ? extent : whole_bank);) {
    const uint64_t size = zeros.size =
        std::min(kLargestPiece, whole_bank - done);
    ASSIGN_OR_RETURN(auto piece, CardBuffer::Create(process, index, zeros));
    RETURN_IF_ERROR(piece->SyncToCard(Rect::Flat(0, size)));
    in_order &= piece->address() == bank.address + done;
    pieces.push_back(std::move(piece));
    done += size;
  }
  return absl::OkStatus();
}

}  // namespace

void Residue::Add(std::shared_ptr<const xclbin::Image> xclbin, uint32_t bank,
                  uint64_t end) {
  MutexLock lock(mutex_);
  uint64_t& known_end = ranges_[xclbin->metadata.banks[bank].address];
  known_end = std::max(known_end, end);
  xclbin_ = std::move(xclbin);
  attempts_left_ = kAttempts;
}

std::shared_ptr<const xclbin::Image> Residue::xclbin_for_wiping() {
  MutexLock lock(mutex_);
  return xclbin_;
}

void Residue::CountAttempt() {
  MutexLock lock(mutex_);
  if (--attempts_left_ <= 0) xclbin_.reset();
}

absl::Status Residue::Wipe(CardProcess& process,
                           const xclbin::Metadata& xclbin) {
  MutexLock lock(mutex_);
  // A group comes after its members, and finds what they have left.
  for (uint32_t index = 0; index < xclbin.banks.size(); ++index) {
    const xclbin::Bank& bank = xclbin.banks[index];
    if (!bank.usable()) continue;
    const uint64_t bank_end = bank.address + bank.size / kPageSize * kPageSize;
    uint64_t dirty_end = bank.address;
    std::map<uint64_t, uint64_t> rest;
    const auto keep = [&rest](uint64_t start, uint64_t end) {
      if (start < end) rest[start] = std::max(rest[start], end);
    };
    for (const auto& [start, end] : ranges_) {
      if (start < bank_end) dirty_end = std::max(dirty_end, end);
      keep(start, std::min(end, bank.address));
      keep(std::max(start, bank_end), end);
    }
    const uint64_t extent = std::min(dirty_end, bank_end) - bank.address;
    if (extent == 0) continue;
    const absl::Status wiped = WipeStartOfBank(process, index, bank, extent);
    if (!wiped.ok()) {
      return Prefixed(wiped, "cannot wipe what lost buffers left in ", bank.tag,
                      ": ");
    }
    ranges_ = std::move(rest);
  }
  if (ranges_.empty()) xclbin_.reset();
  return absl::OkStatus();
}

}  // namespace polaris::server::xrt_backend
