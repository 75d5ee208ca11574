#include "client/c_api/relay.h"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <memory>

#include "client/c_api/queue_call.h"
#include "polaris/internal/convert.h"

namespace polaris::c_api {
namespace {

// One piece comes in while the other goes out. Smaller ones cost more calls,
// and more or larger ones leave the CPU's cache.
constexpr uint64_t kRelayPiece = 8 * kMiB;
constexpr uint64_t kRelayPieces = 2;

// Faulting in small pages would take a twentieth of a long copy's time.
void AdviseHugePages(std::byte* memory, uint64_t size) {
  const uint64_t before_page = -reinterpret_cast<uintptr_t>(memory) % kPageSize;
  if (size > before_page)
    madvise(memory + before_page, size - before_page, MADV_HUGEPAGE);
}

// One end of the copy, with a queue of its own. Its destructor waits for that.
class RelayEnd {
 public:
  RelayEnd(const polaris_location_t& place, const char* name)
      : place_(place),
        session_(FindSession(place, name)),
        queue_{session_, ValueOrThrow(session_->queues().Take(/*spare=*/0)),
               0} {}

  // Has the daemon refuse rows that leave the buffer, before any byte is
  // copied.
  void Check(const Rect& rows) {
    if (rows.pitch < rows.width || !rows.CheckedEnd()) {
      ThrowIfFailed(Invalid("rows of ", rows.width, " bytes with a pitch of ",
                            rows.pitch, " fit no buffer"));
    }
    internal::Check(polaris_queue_fill(&queue_, At(*rows.CheckedEnd()), 0, 0,
                                       POLARIS_BLOCKING, nullptr));
  }

  void StartRead(const Rect& piece, std::byte* to) {
    polaris_event_t* event = nullptr;
    internal::Check(polaris_queue_read_2d(
        &queue_, to, piece.width, At(piece.offset), piece.pitch, piece.width,
        piece.height, POLARIS_QUEUED, &event));
    reads_.emplace_back(event);
  }

  // Waits for the oldest.
  void FinishRead() {
    internal::Check(polaris_event_wait(reads_.front().get()));
    reads_.pop_front();
  }

  void Write(const Rect& piece, const std::byte* from) {
    internal::Check(polaris_queue_write_2d(
        &queue_, At(piece.offset), piece.pitch, from, piece.width, piece.width,
        piece.height, POLARIS_BLOCKING, nullptr));
  }

 private:
  static std::shared_ptr<internal::Session> FindSession(
      const polaris_location_t& place, const char* name) {
    auto session = internal::Session::Find(place.daemon);
    if (session == nullptr)
      ThrowIfFailed(Invalid(name, ": its buffer has been freed"));
    return session;
  }

  polaris_location_t At(uint64_t offset) const {
    return {place_.daemon, place_.handle, offset};
  }

  const polaris_location_t place_;
  const std::shared_ptr<internal::Session> session_;
  polaris_queue_t queue_;
  std::deque<std::unique_ptr<polaris_event_t>> reads_;
};

}  // namespace

void CopyBetweenDaemons(const polaris_location_t& to, Rect to_rows,
                        const polaris_location_t& from, Rect from_rows) {
  // Declared first, so that it outlasts the reads that are under way.
  std::unique_ptr<std::byte[]> memory;
  RelayEnd source(from, "source");
  RelayEnd destination(to, "destination");
  source.Check(from_rows);
  destination.Check(to_rows);
  const uint64_t size = to_rows.size();
  const uint64_t piece_size = std::min(size, kRelayPiece);
  const uint64_t room = piece_size * (size > kRelayPiece ? kRelayPieces : 1);
  memory = std::make_unique_for_overwrite<std::byte[]>(room);
  AdviseHugePages(memory.get(), room);
  const auto slot = [&](uint64_t turn) {
    return &memory[turn % kRelayPieces * piece_size];
  };

  uint64_t asked = 0;
  for (uint64_t done = 0, written = 0, read = 0; done < size; ++written) {
    for (; asked < size && read < written + kRelayPieces; ++read) {
      const Rect next = from_rows.Piece(asked, kRelayPiece);
      source.StartRead(next, slot(read));
      asked += next.size();
    }
    const Rect piece = to_rows.Piece(done, kRelayPiece);
    source.FinishRead();
    destination.Write(piece, slot(written));
    done += piece.size();
  }
}

}  // namespace polaris::c_api
