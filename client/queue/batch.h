// Encodes SubmitRequests. A command's request is encoded when the command is
// made, but its Order is known only when it is sent, so this puts the two
// together.
#ifndef CLIENT_QUEUE_BATCH_H_
#define CLIENT_QUEUE_BATCH_H_

#include <cstddef>
#include <string>

#include "client/queue/command.h"
#include "proto/chunk_codec.h"

namespace polaris::internal {

// The protocol's limit on Order.wait_for.
inline constexpr size_t kMostWaits = 64;
inline constexpr size_t kBytesPerOrder = 64;
inline constexpr size_t kBytesPerWait = 24;
inline constexpr size_t kLargestOrder =
    kBytesPerOrder + kMostWaits * kBytesPerWait;

// What one SubmitRequest holds.
struct Batch {
  // The commands have consecutive numbers from this one. There may be none.
  CommandId first;
  uint64_t acknowledged;
  absl::InlinedVector<Command*, 1> commands;
};

// The most that the command adds to a batch.
inline size_t EncodedSizeBound(const Command& command) {
  return command.request.encoded.size() + kBytesPerOrder +
         command.waits.in_daemon.size() * kBytesPerWait;
}

grpc::ByteBuffer EncodeBatch(const Batch& batch);

// Gives the encoded request of a copy its `data`, for the caller to fill.
char* AppendData(std::string& encoded, size_t size);

}  // namespace polaris::internal

#endif  // CLIENT_QUEUE_BATCH_H_
