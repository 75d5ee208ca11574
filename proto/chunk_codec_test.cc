#include "proto/chunk_codec.h"

#include "polaris/v1/accelerator.pb.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

grpc::ByteBuffer InRandomSlices(const std::string& wire, Random& random) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at < wire.size(); at += slices.back().size()) {
    slices.emplace_back(wire.substr(at, random.Skewed(100)));
  }
  return {slices.data(), slices.size()};
}

v1::MemcpyRequest RandomRequest(Random& random) {
  v1::MemcpyRequest request;
  request.set_size(random.Skewed(UINT64_MAX - 1));
  request.mutable_destination()->set_handle(random.Skewed(1000));
  request.set_data(random.Bytes(random.Skewed(300)));
  return request;
}

TEST(ChunkCodec, AgreesWithProtobufOnWholeAndDamagedMessages) {
  Random random;
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    // Joined messages merge, so fields repeat and come in any order.
    std::string wire = RandomRequest(random).SerializeAsString() +
                       RandomRequest(random).SerializeAsString();
    const bool damaged = random.OneIn(2);
    if (damaged) {
      wire[random.Between(0, wire.size() - 1)] = random.Bytes(1)[0];
      if (random.OneIn(2)) wire.resize(random.Between(1, wire.size()));
    }
    absl::StatusOr<Chunk> chunk = Chunk::Decode(InRandomSlices(wire, random));
    v1::MemcpyRequest ours;
    if (!chunk.ok() || !ours.ParseFromString(chunk->header())) {
      ASSERT_TRUE(damaged);
      ++refused;
      continue;
    }
    std::string data(chunk->data().remaining(), '?');
    chunk->data().CopyTo(data.data(), data.size());
    ours.set_data(data);
    v1::MemcpyRequest theirs;
    ASSERT_TRUE(theirs.ParseFromString(wire));
    ASSERT_EQ(ours.SerializeAsString(), theirs.SerializeAsString());
  }
  EXPECT_GT(refused, 500);
}

TEST(ChunkCodec, LendsBytesAsOrdinaryProtobufAndCopiesNothing) {
  auto bytes = std::make_shared<std::string>(Random().Bytes(100000));
  {
    grpc::ByteBuffer wire =
        EncodeChunk({AsBytes(bytes->data(), bytes->size()), bytes});
    EXPECT_EQ(bytes.use_count(), 2);
    absl::StatusOr<Chunk> chunk = Chunk::Decode(wire);
    chunk.value().data().Consume(bytes->size(), [&](ByteSpan run) {
      EXPECT_EQ(static_cast<const void*>(run.data()), bytes->data());
    });
    v1::Memcpy2DResponse response;
    ASSERT_THAT(Decode(wire, response), IsOk());
    EXPECT_EQ(response.data(), *bytes);
  }
  EXPECT_EQ(bytes.use_count(), 1);
}

}  // namespace
}  // namespace polaris
