#include <unistd.h>

#include <cstring>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/random.h"
#include "base/status.h"
#include "server/device/conformance/checks.h"

namespace polaris::server::conformance {
namespace {

constexpr uint64_t kUsualSize = 256 * kKiB;

// An allocation, and the bytes that it should hold.
struct Modelled {
  static absl::StatusOr<Modelled> Of(absl::StatusOr<Subject::Memory> memory,
                                     std::string bytes) {
    RETURN_IF_ERROR(memory.status());
    RETURN_IF_ERROR(WriteBytes(**memory, Rect::Flat(0, bytes.size()), bytes));
    return Modelled{*std::move(memory), std::move(bytes)};
  }

  std::string Gather(const Rect& rect) const {
    std::string packed;
    for (uint64_t row = 0; row < rect.height; ++row) {
      packed += bytes.substr(rect.RowOffset(row), rect.width);
    }
    return packed;
  }

  // Checks all bytes, once the rows should have changed to `packed`.
  absl::Status CheckChanged(const Rect& rect, const std::string& packed) {
    for (uint64_t row = 0; row < rect.height; ++row) {
      bytes.replace(rect.RowOffset(row), rect.width, packed, row * rect.width,
                    rect.width);
    }
    return CheckHolds(*memory, Rect::Flat(0, bytes.size()), bytes);
  }

  absl::Status Fill(const Rect& rect, uint8_t value) {
    RETURN_IF_ERROR(memory->Fill(rect.offset, rect.width, value));
    return CheckChanged(rect,
                        std::string(rect.width, static_cast<char>(value)));
  }

  absl::Status Copy(const Rect& to, const Modelled& source, const Rect& from) {
    RETURN_IF_ERROR(memory->Copy(to, *source.memory, from));
    return CheckChanged(to, source.Gather(from));
  }

  Subject::Memory memory;
  std::string bytes;
};

// Somewhere in [begin, end).
Rect Place(Random& random, uint64_t width, uint64_t height, uint64_t begin,
           uint64_t end) {
  Rect rect{0, width, height, width + random.Skewed(200)};
  rect.offset = random.Between(begin, end - rect.end());
  return rect;
}

bool Shows(const SharedBytes& read, absl::string_view text) {
  return std::memcmp(read.bytes.data(), text.data(), text.size()) == 0;
}

// A bank, and a size of which it holds one allocation but not two.
absl::StatusOr<std::pair<uint32_t, uint64_t>> MostOfABank(const Subject& it) {
  ASSIGN_OR_RETURN(const auto banks, it.BanksOfAtLeast(8 * kMiB));
  const uint64_t size = it.loaded().banks[banks.front()].size;
  if (size > sysconf(_SC_PHYS_PAGES) * kPageSize / 2) {
    return Skipped("filling a bank would pin too much of the host's memory");
  }
  return std::pair(banks.front(), RoundUp(size / 4 * 3, kPageSize));
}

absl::Status RefusesAnXclbinForAnotherPlatform(const Subject& it) {
  xclbin::Metadata foreign = it.loaded();
  foreign.platform = "some_other_card";
  foreign.interface_uuid = std::string(32, 'f');
  RETURN_IF_ERROR(Require(!it.device().Accepts(foreign).ok(), "it took one"));
  return it.device().Check();
}

absl::Status WipingClearsMemoryButNotWhatWasRead(const Subject& it) {
  const Rect place = Rect::Flat(kUsualSize / 2, 6);
  ASSIGN_OR_RETURN(auto memory, it.Allocate(kUsualSize));
  RETURN_IF_ERROR(WriteBytes(*memory, place, "secret"));
  {
    ASSIGN_OR_RETURN(const SharedBytes lent, memory->Read(place));
    RETURN_IF_ERROR(memory->Wipe());
    memory.reset();
    RETURN_IF_ERROR(Require(Shows(lent, "secret"), "what was read changed"));
  }
  ASSIGN_OR_RETURN(memory, it.Allocate(kUsualSize));
  ASSIGN_OR_RETURN(const std::string next,
                   ReadBytes(*memory, Rect::Flat(0, kUsualSize)));
  return Require(!absl::StrContains(next, "secret"), "the bytes remained");
}

absl::Status RowsAtAnyOffsetLeaveTheirNeighboursAlone(const Subject& it) {
  Random random;
  ASSIGN_OR_RETURN(Modelled one, Modelled::Of(it.Allocate(kUsualSize),
                                              random.Bytes(kUsualSize)));
  for (int i = 0; i < 200; ++i) {
    const Rect rect = Place(random, 1 + random.Skewed(5000),
                            1 + random.Skewed(20), 0, kUsualSize);
    RETURN_IF_ERROR(CheckHolds(*one.memory, rect, one.Gather(rect)));
    const std::string bytes = random.Bytes(rect.size());
    RETURN_IF_ERROR(WriteBytes(*one.memory, rect, bytes));
    RETURN_IF_ERROR(one.CheckChanged(rect, bytes));
  }
  return absl::OkStatus();
}

absl::Status FillsExactlyItsRange(const Subject& it) {
  Random random;
  const absl::StatusOr<Subject::Memory> memory = it.Allocate(kUsualSize);
  for (int i = 0; i < 200; ++i) {
    ASSIGN_OR_RETURN(Modelled one,
                     Modelled::Of(memory, random.Bytes(kUsualSize)));
    const Rect rect =
        Place(random, 1 + random.Skewed(kUsualSize - 1), 1, 0, kUsualSize);
    RETURN_IF_ERROR(
        one.Fill(rect, random.OneIn(2) ? 0 : random.Between(1, 255)));
  }
  return absl::OkStatus();
}

absl::Status CopiesRowsBetweenAndWithinAllocations(const Subject& it) {
  Random random;
  ASSIGN_OR_RETURN(Modelled one, Modelled::Of(it.Allocate(kUsualSize),
                                              random.Bytes(kUsualSize)));
  ASSIGN_OR_RETURN(Modelled other, Modelled::Of(it.Allocate(kUsualSize),
                                                random.Bytes(kUsualSize)));
  for (int i = 0; i < 200; ++i) {
    const uint64_t width = 1 + random.Skewed(5000);
    const uint64_t height = 1 + random.Skewed(20);
    Rect to = Place(random, width, height, 0, kUsualSize / 2);
    Rect from = Place(random, width, height, kUsualSize / 2, kUsualSize);
    if (random.OneIn(2)) std::swap(to, from);
    RETURN_IF_ERROR(one.Copy(to, random.OneIn(2) ? one : other, from));
  }
  return absl::OkStatus();
}

// Large enough, and often aligned enough, for every route of a back end.
absl::Status LargeFillsAndCopiesBetweenBanksAreExact(const Subject& it) {
  constexpr uint64_t kLarge = 2 * kMiB;
  Random random;
  ASSIGN_OR_RETURN(const auto banks, it.BanksOfAtLeast(4 * kLarge));
  ASSIGN_OR_RETURN(Modelled one,
                   Modelled::Of(it.device().Allocate(banks.front(), kLarge),
                                random.Bytes(kLarge)));
  ASSIGN_OR_RETURN(Modelled other,
                   Modelled::Of(it.device().Allocate(banks.back(), kLarge),
                                random.Bytes(kLarge)));
  for (int i = 0; i < 30; ++i) {
    const uint64_t height = random.Between(1, 3);
    const uint64_t width = random.Between(60 * kKiB, 300 * kKiB);
    const Rect to = Place(random, width, height, 0, kLarge / 2 - 256);
    Rect from = Place(random, width, height, kLarge / 2, kLarge);
    if (!random.OneIn(4)) {
      from = to;
      from.offset += kLarge / 2 + 64 * random.Between(0, 3);
    }
    RETURN_IF_ERROR(one.Copy(to, random.OneIn(2) ? one : other, from));
    RETURN_IF_ERROR(one.Fill(Place(random, 6 * width, 1, 0, kLarge), i));
  }
  return absl::OkStatus();
}

absl::Status ABankIsFiniteAndGetsItsMemoryBack(const Subject& it) {
  ASSIGN_OR_RETURN(const auto most, MostOfABank(it));
  const auto [bank, size] = most;
  for (int round = 0; round < 3; ++round) {
    ASSIGN_OR_RETURN(const auto memory, it.device().Allocate(bank, size));
    RETURN_IF_ERROR(Require(
        absl::IsResourceExhausted(it.device().Allocate(bank, size).status()),
        "an allocation past the bank's size did not fail for lack of room"));
  }
  return absl::OkStatus();
}

absl::Status BytesThatWereReadHoldNoCapacityAndNoSecrets(const Subject& it) {
  ASSIGN_OR_RETURN(const auto most, MostOfABank(it));
  const auto [bank, size] = most;
  ASSIGN_OR_RETURN(auto memory, it.device().Allocate(bank, size));
  RETURN_IF_ERROR(WriteBytes(*memory, Rect::Flat(0, 6), "public"));
  ASSIGN_OR_RETURN(const SharedBytes lent, memory->Read(Rect::Flat(0, 6)));
  memory.reset();
  ASSIGN_OR_RETURN(memory, it.device().Allocate(bank, size));
  RETURN_IF_ERROR(WriteBytes(*memory, Rect::Flat(0, 6), "secret"));
  return Require(!Shows(lent, "secret"), "they show the next owner's bytes");
}

absl::Status ThreadsCanShareAnAllocation(const Subject& it) {
  constexpr uint64_t kShare = 1001;
  ASSIGN_OR_RETURN(const auto memory, it.Allocate(kUsualSize));
  const auto use_share = [&memory](uint64_t thread) -> absl::Status {
    Random random(thread);
    const Rect share = Rect::Flat(thread * kShare, kShare);
    for (int i = 0; i < 200; ++i) {
      const std::string bytes = random.Bytes(kShare);
      RETURN_IF_ERROR(WriteBytes(*memory, share, bytes));
      RETURN_IF_ERROR(CheckHolds(*memory, share, bytes));
    }
    return absl::OkStatus();
  };
  std::vector<std::future<absl::Status>> threads(4);
  for (uint64_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::async(std::launch::async, use_share, i);
  }
  for (auto& thread : threads) RETURN_IF_ERROR(thread.get());
  return absl::OkStatus();
}

}  // namespace

std::vector<Check> MemoryChecks() {
  return {
      POLARIS_CHECK(RefusesAnXclbinForAnotherPlatform),
      POLARIS_CHECK(WipingClearsMemoryButNotWhatWasRead),
      POLARIS_CHECK(RowsAtAnyOffsetLeaveTheirNeighboursAlone),
      POLARIS_CHECK(FillsExactlyItsRange),
      POLARIS_CHECK(CopiesRowsBetweenAndWithinAllocations),
      POLARIS_CHECK(LargeFillsAndCopiesBetweenBanksAreExact),
      POLARIS_CHECK(ABankIsFiniteAndGetsItsMemoryBack),
      POLARIS_CHECK(BytesThatWereReadHoldNoCapacityAndNoSecrets),
      POLARIS_CHECK(ThreadsCanShareAnAllocation),
  };
}

}  // namespace polaris::server::conformance
