// The memory that a received batch holds.
#include <google/protobuf/arena.h>

#include <memory>
#include <string>

#include "proto/chunk_codec.h"
#include "server/rpc/batch.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

grpc::ByteBuffer TwoLaunches() {
  v1::SubmitRequest request;
  request.add_commands()->mutable_run_kernel()->set_kernel("first");
  request.add_commands()->mutable_run_kernel()->set_kernel("second");
  return Encode(request);
}

TEST(Batch, ItsArenaCountsUntilItsLastCommandGoes) {
  const auto arenas = std::make_shared<Budget>("bytes", kMiB);
  grpc::ByteBuffer wire = TwoLaunches();
  auto command = Batch::Decode(wire, *arenas)->TakeCommand(1);
  EXPECT_EQ(command->run_kernel().kernel(), "second");
  EXPECT_GT(arenas->used(), 0);
  command.reset();
  EXPECT_EQ(arenas->used(), 0);
}

TEST(Batch, PastTheBudgetEachCommandStandsAlone) {
  const auto arenas = std::make_shared<Budget>("bytes", 1);
  grpc::ByteBuffer wire = TwoLaunches();
  absl::StatusOr<Batch> batch = Batch::Decode(wire, *arenas);
  ASSERT_THAT(batch, IsOk());
  const auto command = batch->TakeCommand(1);
  EXPECT_EQ(command->run_kernel().kernel(), "second");
  EXPECT_EQ(command.use_count(), 1);
  EXPECT_EQ(arenas->used(), 0);
}

// Each kind of request replaces the one before it, in two bytes.
TEST(Batch, NoPairOfRequestsOutgrowsTheCharge) {
  const auto arenas = std::make_shared<Budget>("bytes", kGiB);
  const int kinds = v1::Command::descriptor()->field_count();
  for (int pair = 0; pair < kinds * kinds; ++pair) {
    std::string command;
    for (int i = 0; i < 5000; ++i) {
      const int kind = i % 2 == 0 ? pair / kinds : pair % kinds;
      const int number = v1::Command::descriptor()->field(kind)->number();
      command += {static_cast<char>(number << 3 | 2), '\0'};
    }
    v1::SubmitRequest request;
    v1::SubmitRequest::GetReflection()
        ->MutableUnknownFields(&request)
        ->AddLengthDelimited(v1::SubmitRequest::kCommandsFieldNumber, command);
    grpc::ByteBuffer wire = Encode(request);
    const absl::StatusOr<Batch> batch = Batch::Decode(wire, *arenas);
    ASSERT_THAT(batch, IsOk());
    EXPECT_LE(batch->request().GetArena()->SpaceAllocated(), arenas->used());
  }
}

}  // namespace
}  // namespace polaris::server
