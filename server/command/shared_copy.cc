#include "server/command/shared_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "base/streaming_copy.h"

namespace polaris::server {
namespace {

// Of a copy that is larger, little would be left in the cache anyway.
constexpr uint64_t kLargestCached = 32 * kMiB;
// Each row of a step costs a span in a list.
constexpr uint64_t kMostRowsInStep = 16384;

// Steps that each pass `copy` the next piece of both sides.
template <typename Copy>
Steps EachSharedPiece(Region device, SharedRows host, Copy copy) {
  if (device.size() == 0) return [] { return true; };
  if (device.rect().contiguous() && host.rect.contiguous()) {
    device = device.Flattened();
    host.rect = host.rect.Flattened();
  }
  const uint64_t limit = std::min(
      {device.rect().BytesWithin(kStepBytes), host.rect.BytesWithin(kStepBytes),
       std::min(host.rect.width, kStepBytes) * kMostRowsInStep});
  return [device = std::move(device), host = std::move(host), limit,
          copy = std::move(copy),
          position = uint64_t{0}]() mutable -> absl::StatusOr<bool> {
    const Region piece = device.Piece(position, limit);
    RETURN_IF_ERROR(
        copy(piece, host.base.get(), host.rect.Piece(position, limit)));
    position += piece.size();
    return position == device.size();
  };
}

}  // namespace

Steps FromSharedSteps(const Region& to, SharedRows from) {
  return EachSharedPiece(
      to, std::move(from),
      [streaming = to.size() > kLargestCached](
          const Region& piece, const std::byte* base, Rect rows) {
        rows = rows.Flattened();
        ByteReader bytes;
        if (streaming) bytes.BypassCache();
        for (uint64_t row = 0; row < rows.height; ++row) {
          bytes.Append({base + rows.RowOffset(row), rows.width});
        }
        return piece.Flattened().Write(bytes);
      });
}

Steps ToSharedSteps(SharedRows to, const Region& from, Region whole) {
  // A device packs rows that have gaps, which is a second copy. Where its
  // memory can be viewed and the rows are close, the gaps are viewed too.
  const Rect& rect = from.rect();
  const bool with_gaps = !from.may_block() && (rect.pitch <= kPageSize ||
                                               rect.pitch / 4 <= rect.width);
  return EachSharedPiece(
      from, std::move(to),
      [whole = std::move(whole), with_gaps,
       streaming = from.size() > kLargestCached](
          const Region& piece, std::byte* base, const Rect& rows) {
        const Rect& source = piece.rect();
        const uint64_t pitch = with_gaps ? source.pitch : source.width;
        const Region shown =
            with_gaps ? whole.Piece(source.offset, source.end() - source.offset)
                      : piece.Flattened();
        return shown.Show([&](ByteSpan bytes) {
          for (uint64_t row = 0; row < rows.height; ++row) {
            std::byte* const out = base + rows.RowOffset(row);
            const std::byte* const in = bytes.data() + row * pitch;
            if (streaming) {
              StreamingCopy(out, in, rows.width);
            } else {
              std::memcpy(out, in, rows.width);
            }
          }
        });
      });
}

}  // namespace polaris::server
