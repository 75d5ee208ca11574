#ifndef SERVER_RPC_BATCH_H_
#define SERVER_RPC_BATCH_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/budget.h"
#include "polaris/v1/accelerator.pb.h"

namespace polaris::server {

// A received SubmitRequest.
//
// A launch is a dozen small objects, which an arena makes and frees far sooner
// than the heap. But then one waiting command keeps its whole batch, for which
// no session pays. So each tenant has a budget for arenas, and past it, each
// command is on the heap by itself.
class Batch {
 public:
  // The most memory that a byte of the wire turns into. Two bytes can name a
  // message of over a hundred, and an arena keeps even those that a later field
  // replaces.
  static constexpr uint64_t kBytesPerWireByte = 128;

  static absl::StatusOr<Batch> Decode(grpc::ByteBuffer& wire, Budget& arenas);

  const v1::SubmitRequest& request() const { return *request_; }
  // Once for each command. It may outlive this object.
  std::shared_ptr<const v1::Command> TakeCommand(int index);

 private:
  Batch() = default;

  std::shared_ptr<v1::SubmitRequest> request_;
};

}  // namespace polaris::server

#endif  // SERVER_RPC_BATCH_H_
