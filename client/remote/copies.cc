#include "client/remote/copies.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/rect.h"
#include "base/status.h"
#include "proto/protocol.h"

namespace polaris::internal {
namespace {

// Above this, a stream's set-up costs less than the extra copies of a command.
constexpr uint64_t kLargestInline = 128 * kKiB;
// Narrower rows are packed into chunks instead of being lent one by one.
constexpr uint64_t kNarrowestLent = 256 * kKiB;
// Chunks in flight. This bounds the memory of a copy at both ends, and is more
// than Linux lets TCP have in flight by default.
constexpr uint32_t kWindow = 4;

absl::Status Check(const HostRows& rows) {
  const Rect rect{reinterpret_cast<uintptr_t>(rows.first), rows.width,
                  rows.height, rows.pointers ? rows.width : rows.pitch};
  if (rect.empty()) return absl::OkStatus();
  if (!rows.pointers && !rows.first) return Invalid("the host pointer is null");
  if (rect.pitch < rect.width) {
    return Invalid("the host pitch, ", rect.pitch, ", is less than the width, ",
                   rect.width);
  }
  if (rect.CheckedEnd().value_or(UINT64_MAX) > PTRDIFF_MAX) {
    return Invalid(
        rect.height == 1 ? "" : absl::StrCat(rect.height, " rows of "),
        rect.width, " bytes do not fit in the host's address space");
  }
  for (uint64_t row = 0; rows.pointers && row < rows.height; ++row) {
    if (!rows.pointers[row]) return Invalid("host row ", row, " is null");
  }
  return absl::OkStatus();
}

// Walks through host rows as if they were laid end to end.
class Cursor {
 public:
  explicit Cursor(const HostRows& rows)
      : rows_(rows), remaining_(rows.width * rows.height) {
    if (!rows.pointers && (rows.height == 1 || rows.pitch == rows.width)) {
      rows_.width = remaining_;
    }
  }

  uint64_t remaining() const { return remaining_; }
  uint64_t width() const { return rows_.width; }

  // The next contiguous bytes, at most `limit`.
  std::span<std::byte> Next(uint64_t limit) {
    const void* row =
        rows_.pointers
            ? rows_.pointers[row_]
            : static_cast<const std::byte*>(rows_.first) + row_ * rows_.pitch;
    const std::span run(
        static_cast<std::byte*>(const_cast<void*>(row)) + column_,
        std::min(limit, rows_.width - column_));
    remaining_ -= run.size();
    column_ += run.size();
    if (column_ == rows_.width) {
      column_ = 0;
      ++row_;
    }
    return run;
  }

  void Gather(void* packed, uint64_t size) {
    for (uint64_t done = 0; done < size;) {
      const std::span<std::byte> run = Next(size - done);
      std::memcpy(static_cast<std::byte*>(packed) + done, run.data(),
                  run.size());
      done += run.size();
    }
  }

  absl::Status Scatter(ByteReader& packed) {
    if (packed.remaining() > remaining_) {
      return absl::InternalError("the daemon sent too many bytes");
    }
    while (packed.remaining() > 0) {
      const std::span<std::byte> run = Next(packed.remaining());
      packed.CopyTo(run.data(), run.size());
    }
    return absl::OkStatus();
  }

 private:
  HostRows rows_;
  uint64_t remaining_;
  uint64_t row_ = 0;
  uint64_t column_ = 0;
};

// A flat copy is one row, so Memcpy2D serves for both.
void Describe(v1::Memcpy2DRequest& request, v1::CopyKind kind,
              const DeviceRows& device, const HostRows& host) {
  const bool upload = kind == v1::COPY_KIND_HOST_TO_DEVICE;
  v1::Location& location =
      upload ? *request.mutable_destination() : *request.mutable_source();
  location.set_handle(device.handle);
  location.set_offset(device.offset);
  if (upload) {
    request.set_destination_pitch(device.pitch);
  } else {
    request.set_source_pitch(device.pitch);
  }
  request.set_kind(kind);
  request.set_window(kWindow);
  request.set_width(host.width);
  request.set_height(host.height);
}

bool FitsInline(const Lane& lane, const Cursor& cursor) {
  return cursor.remaining() <=
         std::min(kLargestInline,
                  lane.connection().limits().max_inline_bytes());
}

SharedBytes NextChunk(Cursor& cursor, const std::shared_ptr<void>& loan) {
  if (cursor.width() >= std::min(kNarrowestLent, cursor.remaining())) {
    return {cursor.Next(kChunkBytes), loan};
  }
  const uint64_t size = std::min(kChunkBytes, cursor.remaining());
  return MakeSharedBytes(
      size, [&](std::byte* packed) { cursor.Gather(packed, size); });
}

absl::Status StreamUp(Connection& connection, const v1::Memcpy2DRequest& header,
                      Cursor& cursor) {
  // gRPC can hold a chunk for longer than the call lasts.
  auto returned = std::make_shared<std::promise<void>>();
  std::shared_ptr<void> loan(nullptr,
                             [returned](void*) { returned->set_value(); });
  const absl::Cleanup await_chunks = [&] {
    loan.reset();
    returned->get_future().wait();
  };
  return connection.WithBulkStream("Memcpy2D", [&](Stream& stream) {
    bool ok = stream.Write(Encode(header), /*last=*/false);
    for (uint64_t sent = 0; ok && cursor.remaining() > 0; ++sent) {
      grpc::ByteBuffer answer;
      if (sent >= kWindow && !stream.Read(answer)) break;
      const grpc::ByteBuffer chunk = EncodeChunk(NextChunk(cursor, loan));
      ok = stream.Write(chunk, /*last=*/cursor.remaining() == 0);
    }
    return stream.Finish();
  });
}

absl::Status StreamDown(Connection& connection,
                        const v1::Memcpy2DRequest& header, Cursor& cursor) {
  return connection.WithBulkStream("Memcpy2D", [&](Stream& stream) {
    grpc::ByteBuffer wire;
    const bool asked = stream.Write(Encode(header), /*last=*/false);
    while (asked && stream.Read(wire)) {
      ASSIGN_OR_RETURN(Chunk chunk, Chunk::Decode(wire));
      wire.Clear();
      RETURN_IF_ERROR(cursor.Scatter(chunk.data()));
      // This fails once the daemon has sent everything, which is no matter.
      stream.Write(Encode(v1::Memcpy2DRequest()), /*last=*/false);
    }
    return stream.Finish();
  });
}

}  // namespace

absl::Status Upload(Lane& lane, const DeviceRows& to, const HostRows& from) {
  RETURN_IF_ERROR(Check(from));
  Cursor cursor(from);
  if (!FitsInline(lane, cursor)) {
    v1::Memcpy2DRequest header;
    Describe(header, v1::COPY_KIND_HOST_TO_DEVICE, to, from);
    return StreamUp(lane.connection(), header, cursor);
  }
  v1::Memcpy2DRequest& request = lane.Add(&v1::Command::mutable_memcpy_2d);
  Describe(request, v1::COPY_KIND_HOST_TO_DEVICE, to, from);
  std::string& data = *request.mutable_data();
  data.resize(cursor.remaining());
  cursor.Gather(data.data(), data.size());
  return lane.Run().status();
}

absl::Status Download(Lane& lane, const HostRows& to, const DeviceRows& from) {
  RETURN_IF_ERROR(Check(to));
  Cursor cursor(to);
  if (FitsInline(lane, cursor)) {
    Describe(lane.Add(&v1::Command::mutable_memcpy_2d),
             v1::COPY_KIND_DEVICE_TO_HOST, from, to);
    ASSIGN_OR_RETURN(const v1::Result* result, lane.Run());
    const std::string& data = result->memcpy_2d().data();
    ByteReader reader(AsBytes(data.data(), data.size()));
    RETURN_IF_ERROR(cursor.Scatter(reader));
  } else {
    v1::Memcpy2DRequest header;
    Describe(header, v1::COPY_KIND_DEVICE_TO_HOST, from, to);
    RETURN_IF_ERROR(StreamDown(lane.connection(), header, cursor));
  }
  if (cursor.remaining() == 0) return absl::OkStatus();
  return absl::InternalError("the daemon sent too few bytes");
}

}  // namespace polaris::internal
