#include "server/device/xrt/card_allocation.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"
#include "server/device/xrt/route_cost.h"

namespace polaris::server::xrt_backend {
namespace {

// Bounds how long one piece holds a compute unit or the copy engine.
constexpr uint64_t kCardPiece = 256 * kMiB;
// Bounds how long others wait for the same allocation.
constexpr uint64_t kHostPiece = 4 * kMiB;

// What the host fills before the engine takes over.
constexpr uint64_t kSeedBytes = 256 * kKiB;

constexpr uint64_t kEngineBlock = 64;

// Calls `each(to_piece, from_piece)` until it fails. Each piece touches about
// `footprint` bytes at most.
template <typename Each>
absl::Status InPieces(Rect to, Rect from, uint64_t footprint, Each each) {
  if (to.contiguous() && from.contiguous()) {
    to = to.Flattened();
    from = from.Flattened();
  }
  const uint64_t limit =
      std::min(to.BytesWithin(footprint), from.BytesWithin(footprint));
  for (uint64_t done = 0; done < to.size();) {
    const Rect piece = to.Piece(done, limit);
    RETURN_IF_ERROR(each(piece, from.Piece(done, limit)));
    done += piece.size();
  }
  return absl::OkStatus();
}

template <typename Each>
absl::Status InPieces(const Rect& rect, uint64_t footprint, Each each) {
  return InPieces(rect, rect, footprint,
                  [&](const Rect& piece, const Rect&) { return each(piece); });
}

uint64_t BytesToNextBlock(uint64_t offset) {
  return RoundUp(offset, kEngineBlock) - offset;
}

bool EngineReaches(const xclbin::Bank& bank) {
  return bank.kind == xclbin::Bank::Kind::kDdr ||
         bank.kind == xclbin::Bank::Kind::kHbm;
}

// Returns the index of our krnl_copy2d, if the xclbin has it. A kernel with the
// same name and other parameters is somebody else's. How Vitis spells their
// types does not matter.
std::optional<uint32_t> FindHelper(const xclbin::Metadata& xclbin) {
  // A buffer has size 0.
  static constexpr std::pair<const char*, uint32_t> kParameters[] = {
      {"src", 0},       {"dest", 0},       {"src_skip", 8}, {"dest_skip", 8},
      {"src_pitch", 8}, {"dest_pitch", 8}, {"width", 8},    {"height", 8}};
  const auto matches = [](const xclbin::Parameter& has, const auto& wanted) {
    return has.name == wanted.first && has.size == wanted.second;
  };
  for (uint32_t i = 0; i < xclbin.kernels.size(); ++i) {
    const xclbin::Kernel& kernel = xclbin.kernels[i];
    if (kernel.name == "krnl_copy2d" && kernel.streams.empty() &&
        !kernel.free_running &&
        std::ranges::equal(kernel.parameters, kParameters, matches)) {
      return i;
    }
  }
  return std::nullopt;
}

double CostOfHostFill(uint64_t size) {
  return kHostCost.Of(0, size) +
         kDmaCost.Of(RoundUp(size, kHostPiece) / kHostPiece, size);
}

double CostOfEngineFill(uint64_t size) {
  return CostOfHostFill(kSeedBytes) +
         kEngineCost.Of(std::bit_width((size - 1) / kSeedBytes),
                        size - kSeedBytes);
}

double CostOfHostCopy(const Rect& to, const Rect& from) {
  const Rect fetched = MirroredMemory::RowsToFetch(from);
  return kDmaCost.Of(fetched.height, fetched.size()) +
         kHostCost.Of(0, to.size()) +
         kDmaCost.Of(to.Flattened().height, to.size());
}

// The host copies the ends of rows that are not whole blocks, with two DMAs.
double CostOfEngineCopy(const Rect& to) {
  const uint64_t pitch = to.height > 1 ? to.pitch : 0;
  const bool whole_blocks = (to.offset | to.width | pitch) % kEngineBlock == 0;
  return kEngineCost.Of(to.height, to.size()) +
         kDmaCost.Of(whole_blocks ? 0 : 4 * to.height, 0);
}

double CostOfKernelCopy(const Rect& to) {
  return kLaunchCost + kKernelRowCost.Of(to.height, to.size());
}

}  // namespace

CardAllocation::CardAllocation(const Owner& owner, uint32_t bank, uint64_t size,
                               std::unique_ptr<MirroredMemory> memory)
    : owner_(owner),
      bank_(bank),
      size_(size),
      engine_reaches_(owner.copy_engine &&
                      EngineReaches(owner.xclbin->metadata.banks[bank])),
      memory_(std::move(memory)) {}

CardAllocation::~CardAllocation() {
  // A helper that was in the way has ended by now. Memory that still cannot be
  // wiped must not go to another owner.
  if (wiping_ == Wiping::kFailed && !Wipe().ok()) {
    owner_.process.EndBecause("was given up, since memory could not be wiped")
        .IgnoreError();
  }
  if (wiping_ == Wiping::kDone || owner_.process.status().ok()) return;
  owner_.residue.Add(owner_.xclbin, bank_, address() + size_);
}

absl::Status CardAllocation::CheckUsable() const {
  RETURN_IF_ERROR(owner_.process.status());
  if (*overdue_ == 0) return absl::OkStatus();
  return absl::DeadlineExceededError(
      "a copy kernel has hung, and may yet write this memory; the card "
      "needs `xbutil reset`");
}

absl::Status CardAllocation::Write(const Rect& to, ByteReader& bytes) {
  RETURN_IF_ERROR(CheckUsable());
  return InPieces(to, kHostPiece, [&](const Rect& piece) {
    return memory_->Write(piece, bytes);
  });
}

// A copy, not a view: Wipe() may have to go through the host side.
absl::StatusOr<SharedBytes> CardAllocation::Read(const Rect& from) {
  RETURN_IF_ERROR(CheckUsable());
  absl::Status status;
  SharedBytes bytes = MakeSharedBytes(from.size(), [&](std::byte* packed) {
    status = InPieces(from, kHostPiece, [&](const Rect& piece) {
      return memory_->Read(piece, std::exchange(packed, packed + piece.size()));
    });
  });
  RETURN_IF_ERROR(status);
  return bytes;
}

absl::Status CardAllocation::Fill(uint64_t offset, uint64_t size,
                                  uint8_t value) {
  RETURN_IF_ERROR(CheckUsable());
  return InPieces(Rect::Flat(offset, size), kCardPiece, [&](const Rect& piece) {
    return FillPiece(piece.offset, piece.width, value);
  });
}

absl::Status CardAllocation::Wipe() {
  absl::Status status = Fill(0, size_, 0);
  wiping_ = status.ok() ? Wiping::kDone : Wiping::kFailed;
  return status;
}

absl::Status CardAllocation::FillPiece(uint64_t offset, uint64_t size,
                                       uint8_t value) {
  const bool by_engine = engine_reaches_ && size >= 2 * kSeedBytes &&
                         CostOfEngineFill(size) < CostOfHostFill(size);
  return by_engine ? FillByEngine(offset, size, value)
                   : FillByHost(offset, size, value);
}

// The host fills a seed, which the engine doubles until the range is full.
absl::Status CardAllocation::FillByEngine(uint64_t offset, uint64_t size,
                                          uint8_t value) {
  const uint64_t start = offset + BytesToNextBlock(offset);
  const uint64_t end = offset + size;
  const uint64_t body = (end - start) / kEngineBlock * kEngineBlock;
  RETURN_IF_ERROR(
      FillByHost(offset, BytesToNextBlock(offset) + kSeedBytes, value));
  for (uint64_t done = kSeedBytes; done < body; done *= 2) {
    RETURN_IF_ERROR(memory_->CopyByEngine(start + done, *memory_, start,
                                          std::min(done, body - done)));
  }
  return FillByHost(start + body, end - start - body, value);
}

absl::Status CardAllocation::FillByHost(uint64_t offset, uint64_t size,
                                        uint8_t value) {
  for (uint64_t done = 0; done < size; done += kHostPiece) {
    RETURN_IF_ERROR(
        memory_->Fill(offset + done, std::min(kHostPiece, size - done), value));
  }
  return absl::OkStatus();
}

absl::Status CardAllocation::Copy(const Rect& to, Allocation& source,
                                  const Rect& from) {
  auto& origin = static_cast<CardAllocation&>(source);
  RETURN_IF_ERROR(CheckUsable());
  RETURN_IF_ERROR(origin.CheckUsable());
  return InPieces(to, from, kCardPiece,
                  [&](const Rect& to_piece, const Rect& from_piece) {
                    return CopyPiece(to_piece, origin, from_piece);
                  });
}

absl::Status CardAllocation::CopyPiece(const Rect& to, CardAllocation& source,
                                       const Rect& from) {
  const bool rows_line_up =
      BytesToNextBlock(to.offset) == BytesToNextBlock(from.offset) &&
      (to.height == 1 ||
       BytesToNextBlock(to.pitch) == BytesToNextBlock(from.pitch));
  const double by_host = CostOfHostCopy(to, from);
  const bool by_engine = engine_reaches_ && source.engine_reaches_ &&
                         rows_line_up && to.width >= 2 * kEngineBlock &&
                         CostOfEngineCopy(to) < by_host;
  if (CostOfKernelCopy(to) < (by_engine ? CostOfEngineCopy(to) : by_host)) {
    if (const auto ran = CopyByKernel(to, source, from)) return *ran;
  }
  return by_engine ? CopyByEngine(to, source, from)
                   : CopyByHost(to, source, from);
}

// The engine moves whole blocks, and the host the ends of each row.
absl::Status CardAllocation::CopyByEngine(const Rect& to,
                                          CardAllocation& source,
                                          const Rect& from) {
  for (uint64_t row = 0; row < to.height; ++row) {
    const uint64_t here = to.RowOffset(row);
    const uint64_t there = from.RowOffset(row);
    const uint64_t head = BytesToNextBlock(here);
    const uint64_t body = (to.width - head) / kEngineBlock * kEngineBlock;
    RETURN_IF_ERROR(memory_->CopyByEngine(here + head, *source.memory_,
                                          there + head, body));
    for (const Rect& end : {Rect::Flat(0, head),
                            Rect::Flat(head + body, to.width - head - body)}) {
      if (end.empty()) continue;
      RETURN_IF_ERROR(memory_->Copy(Rect::Flat(here + end.offset, end.width),
                                    *source.memory_,
                                    Rect::Flat(there + end.offset, end.width)));
    }
  }
  return absl::OkStatus();
}

absl::Status CardAllocation::CopyByHost(const Rect& to, CardAllocation& source,
                                        const Rect& from) {
  return InPieces(to, from, kHostPiece,
                  [&](const Rect& to_piece, const Rect& from_piece) {
                    return memory_->Copy(to_piece, *source.memory_, from_piece);
                  });
}

std::optional<absl::Status> CardAllocation::CopyByKernel(const Rect& to,
                                                         CardAllocation& source,
                                                         const Rect& from) {
  const std::optional<uint32_t> kernel = FindHelper(owner_.xclbin->metadata);
  if (!kernel) return std::nullopt;
  const xclbin::Kernel& described = owner_.xclbin->metadata.kernels[*kernel];

  struct Completion {
    Mutex mutex;
    CondVar ended;
    std::optional<absl::Status> result ABSL_GUARDED_BY(mutex);
    bool overdue ABSL_GUARDED_BY(mutex) = false;
  };
  const auto completion = std::make_shared<Completion>();
  Launcher::Request request{*kernel, 0, {}, nullptr};
  Launcher::Arguments& arguments = request.launches.emplace_back();
  arguments.allocations = {source.shared_from_this(), shared_from_this()};
  for (const uint64_t value :
       {source.address(), address(), from.offset, to.offset, from.pitch,
        to.pitch, to.width, to.height}) {
    arguments.values.push_back(ValueOf(value));
  }
  request.done = [completion, overdue = overdue_](absl::Status result) {
    MutexLock lock(completion->mutex);
    if (completion->overdue) --*overdue;
    completion->result = std::move(result);
    completion->ended.Signal();
  };

  for (;; ++request.unit) {
    if (request.unit == described.units.size()) return std::nullopt;
    const xclbin::ComputeUnit& unit = described.units[request.unit];
    const bool wired = unit.Reaches(0, source.bank_) && unit.Reaches(1, bank_);
    if (wired && owner_.launcher.TryStartHelper(request)) break;
  }

  MutexLock lock(completion->mutex);
  const Instant deadline = SteadyNow() + owner_.helper_limit;
  while (!completion->result &&
         completion->ended.WaitUntil(completion->mutex, deadline)) {
  }
  if (completion->result) return completion->result;
  completion->overdue = true;
  ++*overdue_;
  return absl::DeadlineExceededError(absl::StrCat(
      described.name, " did not end within ", owner_.helper_limit.count(),
      " ms; the card needs `xbutil reset`"));
}

}  // namespace polaris::server::xrt_backend
