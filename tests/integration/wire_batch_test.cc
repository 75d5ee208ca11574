// The memory that a received batch holds.
#include <google/protobuf/arena.h>

#include <memory>
#include <string>

#include "proto/chunk_codec.h"
#include "server/rpc/batch.h"
#include "server/tenant/tenant.h"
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

TEST(Batch, ItPaysForWhatItsArenaHoldsAndNotForTheWorstCase) {
  const auto arenas = std::make_shared<Budget>("bytes", 64 * kMiB);
  v1::SubmitRequest request;
  request.add_commands()->mutable_memcpy()->set_data(
      std::string(200 * kKiB, 'x'));
  grpc::ByteBuffer wire = Encode(request);
  const absl::StatusOr<Batch> batch = Batch::Decode(wire, *arenas);
  EXPECT_GT(arenas->used(), 200 * kKiB);
  EXPECT_LT(arenas->used(), 256 * kKiB);
}

TEST(Batch, OneTenantCannotUseUpTheArenasOfAll) {
  const Budgets daemon("in this daemon");
  const Tenant greedy("greedy", {}, &daemon);
  const Tenant modest("modest", {}, &daemon);
  std::vector<Budget::Charge> held;
  for (uint64_t size = kGiB; size > 0; size /= 2) {
    auto charge = greedy.budgets().arenas->Take(size);
    if (charge.ok()) held.push_back(*std::move(charge));
  }
  const auto has_arena = [](const Tenant& tenant) {
    grpc::ByteBuffer wire = TwoLaunches();
    return Batch::Decode(wire, *tenant.budgets().arenas)
               ->request()
               .GetArena() != nullptr;
  };
  EXPECT_FALSE(has_arena(greedy));
  EXPECT_TRUE(has_arena(modest));
}

}  // namespace
}  // namespace polaris::server
