#include "client/queue/batch.h"

#include <google/protobuf/io/coded_stream.h>

namespace polaris::internal {
namespace {

using Output = google::protobuf::io::CodedOutputStream;

// Field numbers below 16 take one byte.
size_t FieldSize(size_t payload) {
  return 1 + Output::VarintSize64(payload) + payload;
}

// Writes the tag and the size of a length-delimited field.
uint8_t* BeginField(uint32_t number, size_t payload, uint8_t* out) {
  constexpr uint32_t kDelimited = 2;
  return Output::WriteVarint64ToArray(
      payload, Output::WriteTagToArray(number << 3 | kDelimited, out));
}

void Put(CommandId id, v1::CommandId& out) {
  out.set_queue(id.queue);
  out.set_sequence(id.sequence);
}

}  // namespace

grpc::ByteBuffer EncodeBatch(const Batch& batch) {
  if (batch.commands.empty()) {
    v1::SubmitRequest request;
    Put({batch.first.queue, batch.acknowledged}, *request.add_acknowledged());
    return Encode(request);
  }
  size_t bound = 0;
  for (const Command* command : batch.commands)
    bound += EncodedSizeBound(*command);
  const grpc::Slice slice(bound);
  auto* out = const_cast<uint8_t*>(slice.begin());
  v1::Order order;
  order.set_queue(batch.first.queue);
  order.set_sequence(batch.first.sequence);
  order.set_acknowledged(batch.acknowledged);
  for (const Command* command : batch.commands) {
    for (const CommandPtr& other : command->waits.in_daemon) {
      Put(other->id(), *order.add_wait_for());
    }
    const size_t order_size = order.ByteSizeLong();
    const size_t size = FieldSize(order_size) + command->request.encoded.size();
    out = BeginField(v1::SubmitRequest::kCommandsFieldNumber, FieldSize(size),
                     out);
    out = BeginField(command->request.kind, size, out);
    // The order has this field number in every request.
    out = BeginField(v1::WaitRequest::kOrderFieldNumber, order_size, out);
    out = order.SerializeWithCachedSizesToArray(out);
    out = Output::WriteStringToArray(command->request.encoded, out);
    order.set_sequence(order.sequence() + 1);
    order.clear_acknowledged();
    order.clear_wait_for();
  }
  const grpc::Slice used = slice.sub(0, out - slice.begin());
  return {&used, 1};
}

char* AppendData(std::string& encoded, size_t size) {
  const size_t start = encoded.size();
  encoded.resize(start + FieldSize(size));
  return reinterpret_cast<char*>(
      BeginField(v1::Memcpy2DRequest::kDataFieldNumber, size,
                 reinterpret_cast<uint8_t*>(&encoded[start])));
}

}  // namespace polaris::internal
