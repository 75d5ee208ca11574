#include "server/memory/steps.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"

namespace polaris::server {
namespace {

// Copies rows piece by piece, from the first piece or from the last.
class Sweep {
 public:
  Sweep(Region to, Region from, bool overlapping, bool backward,
        uint64_t step_bytes)
      : to_(std::move(to)),
        from_(std::move(from)),
        overlapping_(overlapping),
        backward_(backward) {
    const Rect& rect = to_.rect();
    limit_ = std::min(rect.BytesWithin(step_bytes),
                      from_.rect().BytesWithin(step_bytes));
    pieces_per_row_ = RoundUp(rect.width, limit_) / limit_;
    rows_per_piece_ = std::max<uint64_t>(limit_ / rect.width, 1);
    pieces_ = RoundUp(rect.height, rows_per_piece_) / rows_per_piece_ *
              pieces_per_row_;
  }

  bool done() const { return next_ == pieces_; }

  absl::Status Step() {
    const uint64_t index = backward_ ? pieces_ - 1 - next_ : next_;
    ++next_;
    const uint64_t position =
        index / pieces_per_row_ * rows_per_piece_ * to_.rect().width +
        index % pieces_per_row_ * limit_;
    const Region to = to_.Piece(position, limit_);
    const Region from = from_.Piece(position, limit_);
    if (!overlapping_ && &to.buffer().memory() == &from.buffer().memory()) {
      return to.CopyFrom(from);
    }
    ASSIGN_OR_RETURN(SharedBytes read, from.Read());
    if (overlapping_) read = Unshared(std::move(read));
    ByteReader reader(read.bytes);
    return to.Write(reader);
  }

 private:
  Region to_;
  Region from_;
  bool overlapping_;
  bool backward_;
  uint64_t limit_;
  // At least one of these two is 1.
  uint64_t pieces_per_row_;
  uint64_t rows_per_piece_;
  uint64_t pieces_;
  uint64_t next_ = 0;
};

// A copy of rows keeps bytes in their order. So a byte that moves up can land
// only on a later byte that also moves up, and one that moves down only on an
// earlier byte that also moves down. Rows that move up are therefore copied
// last to first, the others first to last, and the two sets never meet. The
// distance moved is linear in the row number, so each set is one run of rows.
std::vector<Sweep> PlanOverlapping(const Region& to, const Region& from,
                                   uint64_t step_bytes) {
  const auto moves_up = [&](uint64_t row) {
    return to.rect().RowOffset(row) > from.rect().RowOffset(row);
  };
  const uint64_t height = to.rect().height;
  uint64_t turn = 1;  // The first row that moves the other way, or the height.
  for (uint64_t end = height; turn < end;) {
    const uint64_t middle = turn + (end - turn) / 2;
    if (moves_up(middle) == moves_up(0)) {
      turn = middle + 1;
    } else {
      end = middle;
    }
  }
  std::vector<Sweep> sweeps;
  const auto add = [&](uint64_t first, uint64_t count) {
    sweeps.emplace_back(to.Rows(first, count), from.Rows(first, count),
                        /*overlapping=*/true, moves_up(first), step_bytes);
  };
  add(0, turn);
  if (turn < height) add(turn, height - turn);
  return sweeps;
}

std::vector<Sweep> Plan(const Region& to, const Region& from,
                        uint64_t step_bytes) {
  if (to.size() == 0) return {};
  if (&to.buffer() == &from.buffer() && to.rect().offset < from.rect().end() &&
      from.rect().offset < to.rect().end()) {
    return PlanOverlapping(to, from, step_bytes);
  }
  return {
      Sweep(to, from, /*overlapping=*/false, /*backward=*/false, step_bytes)};
}

// Steps that each pass `work` the next piece of the region.
template <typename Work>
Steps EachPiece(const Region& region, Work work) {
  return [region = region.Flattened(), position = uint64_t{0},
          work = std::move(work)]() mutable -> absl::StatusOr<bool> {
    if (region.size() == 0) return true;
    const Region piece =
        region.Piece(position, region.rect().BytesWithin(kStepBytes));
    RETURN_IF_ERROR(work(piece));
    position += piece.size();
    return position == region.size();
  };
}

}  // namespace

Steps FillSteps(const Region& region, uint8_t value) {
  return EachPiece(region,
                   [value](const Region& piece) { return piece.Fill(value); });
}

Steps WriteSteps(const Region& region, ByteSpan bytes) {
  return EachPiece(region,
                   [reader = ByteReader(bytes)](const Region& piece) mutable {
                     return piece.Write(reader);
                   });
}

Steps ReadSteps(const Region& region, std::string& out) {
  return EachPiece(region, [&out](const Region& piece) -> absl::Status {
    ASSIGN_OR_RETURN(const SharedBytes read, piece.Read());
    out.append(reinterpret_cast<const char*>(read.bytes.data()),
               read.bytes.size());
    return absl::OkStatus();
  });
}

Steps CopySteps(const Region& to, const Region& from, uint64_t step_bytes) {
  const bool flat = to.rect().contiguous() && from.rect().contiguous();
  return [sweeps = flat ? Plan(to.Flattened(), from.Flattened(), step_bytes)
                        : Plan(to, from,
                               step_bytes)]() mutable -> absl::StatusOr<bool> {
    if (sweeps.empty()) return true;
    RETURN_IF_ERROR(sweeps.back().Step());
    if (sweeps.back().done()) sweeps.pop_back();
    return sweeps.empty();
  };
}

}  // namespace polaris::server
