#include "proto/chunk_codec.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <optional>
#include <utility>

#include "base/status.h"

namespace polaris {
namespace {

using google::protobuf::io::CodedOutputStream;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
constexpr uint32_t kDataTag = 15 << 3 | kDelimited;
constexpr int kMaxVarintBytes = 10;
// Protobuf reads tags and sizes as 32-bit numbers.
constexpr int kMaxVarint32Bytes = 5;
// A real header is under 2 KiB, even with a full `wait_for`.
constexpr size_t kMaxHeaderBytes = 64 * kKiB;

// Appends the bytes that it consumes to `copy`.
std::optional<uint64_t> ReadVarint(ByteReader& reader, int max_bytes,
                                   std::string& copy) {
  uint64_t value = 0;
  for (int i = 0; i < max_bytes && reader.remaining() > 0; ++i) {
    uint8_t byte = 0;
    reader.CopyTo(&byte, 1);
    copy.push_back(static_cast<char>(byte));
    value |= static_cast<uint64_t>(byte & 0x7f) << (7 * i);
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// Reads what follows `tag`, up to the field's payload, and returns its size.
std::optional<uint64_t> ReadPayloadSize(uint64_t tag, ByteReader& reader,
                                        std::string& copy) {
  switch (tag & 7) {
    case kVarint:
      if (!ReadVarint(reader, kMaxVarintBytes, copy)) return std::nullopt;
      return 0;
    case kFixed64:
      return 8;
    case kFixed32:
      return 4;
    case kDelimited:
      return ReadVarint(reader, kMaxVarint32Bytes, copy);
    default:
      return std::nullopt;
  }
}

}  // namespace

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message) {
  grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(
      const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

absl::Status Decode(grpc::ByteBuffer& wire,
                    google::protobuf::MessageLite& message) {
  grpc::ProtoBufferReader reader(&wire);
  if (!reader.status().ok() || !message.ParseFromZeroCopyStream(&reader)) {
    return Invalid("the message is not a valid ", message.GetTypeName());
  }
  return absl::OkStatus();
}

grpc::ByteBuffer EncodeChunk(SharedBytes data) {
  using Owner = std::shared_ptr<const void>;
  std::array<uint8_t, 1 + kMaxVarintBytes> prefix = {kDataTag};
  const uint8_t* end =
      CodedOutputStream::WriteVarint64ToArray(data.bytes.size(), &prefix[1]);
  const std::array slices = {
      grpc::Slice(prefix.data(), end - prefix.data()),
      grpc::Slice(
          const_cast<std::byte*>(data.bytes.data()), data.bytes.size(),
          [](void* owner) { delete static_cast<Owner*>(owner); },
          new Owner(std::move(data.owner)))};
  return {slices.data(), slices.size()};
}

absl::StatusOr<Chunk> Chunk::Decode(const grpc::ByteBuffer& wire) {
  const auto malformed = [] {
    return Invalid("a message of the copy is not valid protobuf");
  };
  Chunk chunk;
  if (!wire.Dump(&chunk.slices_).ok()) return malformed();
  ByteReader reader;
  for (const grpc::Slice& slice : chunk.slices_) {
    reader.Append(AsBytes(slice.begin(), slice.size()));
  }
  std::string& header = chunk.header_;
  while (reader.remaining() > 0) {
    const size_t field_start = header.size();
    const std::optional<uint64_t> tag =
        ReadVarint(reader, kMaxVarint32Bytes, header);
    if (!tag) return malformed();
    const std::optional<uint64_t> size = ReadPayloadSize(*tag, reader, header);
    if (!size || *size > reader.remaining()) return malformed();
    if (static_cast<uint32_t>(*tag) == kDataTag) {
      header.resize(field_start);
      chunk.data_ = {};  // As in protobuf, the last value of a field wins.
      reader.Consume(*size, [&](ByteSpan run) { chunk.data_.Append(run); });
    } else if (header.size() + *size > kMaxHeaderBytes) {
      return Invalid("a message of the copy has over ", kMaxHeaderBytes,
                     " bytes beside its data");
    } else {
      header.resize(header.size() + *size);
      reader.CopyTo(header.data() + header.size() - *size, *size);
    }
  }
  return chunk;
}

}  // namespace polaris
