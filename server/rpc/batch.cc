#include "server/rpc/batch.h"

#include <google/protobuf/arena.h>

#include <array>
#include <utility>

#include "base/status.h"
#include "proto/protobuf_compat.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

using google::protobuf::Arena;

// Enough for a small command or two.
constexpr size_t kFirstBlockBytes = 768;
constexpr size_t kLargestBlockBytes = 32 * kKiB;

struct ChargedArena {
  explicit ChargedArena(Budget::Charge paid)
      : charge(std::move(paid)), arena(OptionsFor(first_block.data())) {}

  static google::protobuf::ArenaOptions OptionsFor(char* first_block) {
    google::protobuf::ArenaOptions options;
    options.initial_block = first_block;
    options.initial_block_size = kFirstBlockBytes;
    options.max_block_size = kLargestBlockBytes;
    return options;
  }

  Budget::Charge charge;
  alignas(std::max_align_t) std::array<char, kFirstBlockBytes> first_block;
  Arena arena;
};

}  // namespace

absl::StatusOr<Batch> Batch::Decode(grpc::ByteBuffer& wire, Budget& arenas) {
  Batch batch;
  std::shared_ptr<ChargedArena> owner;
  if (absl::StatusOr<Budget::Charge> charge =
          arenas.Take(sizeof(ChargedArena) + kBytesPerWireByte * wire.Length());
      charge.ok()) {
    owner = std::make_shared<ChargedArena>(*std::move(charge));
    batch.request_ = {owner, NewInArena<v1::SubmitRequest>(owner->arena)};
  } else {
    batch.request_ = std::make_shared<v1::SubmitRequest>();
  }
  // The bytes of long strings lie outside the arena.
  const uint64_t strings = wire.Length();
  RETURN_IF_ERROR(DecodeAtMost(limits::kBatchBytes, wire, *batch.request_));
  if (owner) {
    owner->charge.ShrinkTo(sizeof(ChargedArena) +
                           owner->arena.SpaceAllocated() + strings);
  }
  return batch;
}

std::shared_ptr<const v1::Command> Batch::TakeCommand(int index) {
  v1::Command& command = *request_->mutable_commands(index);
  if (request_->GetArena() != nullptr) return {request_, &command};
  return std::make_shared<const v1::Command>(std::move(command));
}

}  // namespace polaris::server
