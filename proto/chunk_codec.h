// Turns messages into gRPC's byte buffers and back. The `data` field of the
// Memcpy and Memcpy2D messages is not copied on the way, yet the bytes on the
// wire are ordinary protobuf.
#ifndef PROTO_CHUNK_CODEC_H_
#define PROTO_CHUNK_CODEC_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace polaris {

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message);

// Fails with INVALID_ARGUMENT if `wire` is not such a message.
absl::Status Decode(grpc::ByteBuffer& wire,
                    google::protobuf::MessageLite& message);

// A message whose only field is `data`. It holds `data.owner` until gRPC has
// let go of the bytes, which can be after the call has ended, on any thread.
grpc::ByteBuffer EncodeChunk(SharedBytes data);

// A received Memcpy or Memcpy2D message, split into `data` and the rest.
class Chunk {
 public:
  static absl::StatusOr<Chunk> Decode(const grpc::ByteBuffer& wire);

  Chunk() = default;
  Chunk(Chunk&&) = default;
  Chunk& operator=(Chunk&&) = default;

  // The other fields, still encoded.
  const std::string& header() const { return header_; }
  // Reads straight from gRPC's slices.
  ByteReader& data() { return data_; }

 private:
  std::vector<grpc::Slice> slices_;
  std::string header_;
  ByteReader data_;
};

}  // namespace polaris

#endif  // PROTO_CHUNK_CODEC_H_
