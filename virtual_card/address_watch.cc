#include "virtual_card/address_watch.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {
namespace {

using enum CardBackend::Addressing;

// A program can learn addresses unseen, as through Python's ctypes. So this
// much of each upload is searched even if it has asked for none.
constexpr size_t kBytesAlwaysSearched = 64 * kKiB;

std::atomic<bool> address_was_asked = false;

// Whether ordinary data is unlikely to have this value.
bool IsDistinctive(uint64_t word) {
  return word - xclbin::kEmulatedAddresses < xclbin::kEmulatedAddressRange;
}

void SetAddressOf(const AddressMap::Range& range) {
  // An old packed file has its banks where no process can map them.
  if (IsDistinctive(range.address)) range.memory->SetAddress(range.address);
}

}  // namespace

void AddressWatch::NoteAddressAsked() { address_was_asked = true; }

void AddressWatch::OnAllocated(const AddressMap::Range& range) {
  MutexLock lock(mutex_);
  if (addresses_are_set()) SetAddressOf(range);
}

void AddressWatch::SetAddresses() {
  if (backend_.addressing() != kSetOnDemand || demanded_) return;
  MutexLock lock(mutex_);
  for (const AddressMap::Range& range : addresses_.All()) SetAddressOf(range);
  demanded_ = true;
}

bool AddressWatch::addresses_are_set() const {
  return backend_.addressing() == kSetAtOnce || demanded_;
}

bool AddressWatch::IsWatching() const {
  return backend_.addressing() == kMadeUp ||
         (backend_.addressing() == kSetOnDemand && !demanded_);
}

AddressWatch::Match AddressWatch::Classify(uint64_t word, bool asked) const {
  const bool distinctive = IsDistinctive(word);
  const bool starts_page = word != 0 && word % kPageSize == 0;
  if (distinctive ? !starts_page && !asked : !starts_page || !asked) {
    return Match::kNone;
  }
  const std::optional<AddressMap::Range> range = addresses_.Find(word);
  if (!range) return Match::kNone;
  if (range->address == word) {
    return distinctive ? Match::kCertain : Match::kLikely;
  }
  return distinctive && asked ? Match::kLikely : Match::kNone;
}

void AddressWatch::CheckUpload(ByteSpan bytes) {
  if (!IsWatching()) return;
  const bool asked = address_was_asked;
  if (!asked) bytes = bytes.first(std::min(bytes.size(), kBytesAlwaysSearched));
  const size_t step = asked ? sizeof(uint32_t) : sizeof(uint64_t);
  Match best = Match::kNone;
  uint64_t last = 0;
  for (size_t at = 0; at + sizeof(last) <= bytes.size(); at += step) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof(word));
    if (std::exchange(last, word) == word) continue;
    best = std::max(best, Classify(word, asked));
    if (best == Match::kCertain) break;
  }
  Act(best, "data that the program uploads");
}

void AddressWatch::CheckScalars(absl::string_view kernel,
                                const DecodedLaunch& launch) {
  if (!IsWatching()) return;
  // An address may be split over two arguments, in either order.
  Match best = Match::kNone;
  uint64_t pair = 0;
  for (const DecodedLaunch::Argument& argument : launch.arguments) {
    for (size_t at = 0; at + sizeof(uint32_t) <= argument.value.size();
         at += sizeof(uint32_t)) {
      uint32_t half = 0;
      std::memcpy(&half, &argument.value[at], sizeof(half));
      pair = pair << 32 | half;
      best = std::max({best, Classify(pair, address_was_asked),
                       Classify(std::rotl(pair, 32), address_was_asked)});
    }
  }
  if (best != Match::kNone) Act(best, absl::StrCat("a scalar of ", kernel));
}

void AddressWatch::Act(Match match, absl::string_view where) {
  if (match == Match::kNone) return;
  if (backend_.addressing() == kSetOnDemand) return SetAddresses();
  const std::string line = absl::StrCat(
      where, match == Match::kCertain ? " holds" : " seems to hold",
      " a buffer's address, which kernels can use only on a card of your own; "
      "use `polarisctl run --reserve=DURATION --xrt`");
  if (match == Match::kCertain) EndProgram(line);
  if (!warned_.exchange(true)) Report(Severity::kNotice, line);
}

}  // namespace polaris::virtual_card
