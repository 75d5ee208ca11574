// The chunk codec reads a message as protobuf's own parser does, however gRPC
// slices it.
#include "proto/chunk_codec.h"

#include "absl/strings/match.h"
#include "polaris/v1/accelerator.pb.h"
#include "proto/protobuf_compat.h"
#include "tests/fuzz/fuzz.h"

namespace polaris::fuzz {
namespace {

using google::protobuf::UnknownField;
using Request = v1::Memcpy2DRequest;

grpc::ByteBuffer InSlices(absl::string_view wire, size_t size) {
  std::vector<grpc::Slice> slices(1);  // gRPC passes empty ones too.
  for (size_t at = 0; at < wire.size(); at += size) {
    slices.emplace_back(&wire[at], std::min(size, wire.size() - at));
  }
  return {slices.data(), slices.size()};
}

// The codec refuses groups, which proto3 does not have.
bool HasGroup(const Request& request) {
  const auto& fields = Request::GetReflection()->GetUnknownFields(request);
  for (int i = 0; i < fields.field_count(); ++i) {
    if (fields.field(i).type() == UnknownField::TYPE_GROUP) return true;
  }
  return false;
}

}  // namespace

// The first byte of an input sets the size of the slices.
std::vector<std::string> Seeds() {
  Request header;
  header.mutable_destination()->set_handle(7);
  header.set_width(UINT64_MAX);
  header.set_height(300);
  Request data;
  data.set_data(std::string(200, 'd'));
  const std::string first = header.SerializeAsString();
  const std::string second = data.SerializeAsString();
  const std::string unknown = "\241\001eightbit\245\001four";
  // The tag and size of `data`, at the greatest length that protobuf takes.
  const std::string padded("\xfa\x80\x80\x80\x10\x81\x80\x80\x80\x00z", 11);
  return {"\x03" + padded, "\x01" + first, "\x40" + second,
          "\x02" + first + second,
          "\xff" + second + unknown + first + "\x7a\x01z"};
}

bool Run(absl::string_view input) {
  if (input.empty()) return false;
  polaris::SilenceProtobuf();
  const absl::string_view bytes = input.substr(1);
  grpc::ByteBuffer wire = InSlices(bytes, 1 + static_cast<uint8_t>(input[0]));
  Request theirs;
  const bool valid = theirs.ParseFromArray(bytes.data(), bytes.size());

  absl::StatusOr<Chunk> chunk = Chunk::Decode(wire);
  Request ours;
  if (chunk.ok() && ours.ParseFromString(chunk->header())) {
    FUZZ_CHECK(valid && ours.data().empty());
    std::string& data = *ours.mutable_data();
    data.resize(chunk->data().remaining());
    chunk->data().CopyTo(data.data(), data.size());
    FUZZ_CHECK(ours.SerializeAsString() == theirs.SerializeAsString());
  } else {
    FUZZ_CHECK(!valid || HasGroup(theirs) ||
               absl::StrContains(chunk.status().message(), "beside its data"));
  }

  Request whole;
  FUZZ_CHECK(Decode(wire, whole).ok() == valid);
  FUZZ_CHECK(!valid || whole.SerializeAsString() == theirs.SerializeAsString());
  return valid;
}

}  // namespace polaris::fuzz
