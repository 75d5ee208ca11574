#include "client/queue/stripes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "client/queue/copies.h"

namespace polaris::internal {
namespace {

// A smaller one would not make up for its thread and the extra round trip.
constexpr uint64_t kSmallestStripe = 16 * kMiB;

// A fill of no bytes at the end of the rows succeeds only if they all fit.
CommandPtr CheckOfRange(const DeviceRows& device) {
  v1::MemsetRequest request;
  request.mutable_destination()->set_handle(device.handle);
  request.mutable_destination()->set_offset(device.rect.end());
  CommandPtr check = Command::Make("Check", v1::Command::kMemset, request);
  check->trace.called = SteadyNow();
  return check;
}

// Whole rows, or else a part of the only one.
Rect StripeOf(const Rect& rows, uint64_t index, uint64_t count) {
  const uint64_t total = rows.height > 1 ? rows.height : rows.width;
  const uint64_t first = total / count * index;
  const uint64_t size = index + 1 == count ? total - first : total / count;
  if (rows.height == 1) return Rect::Flat(rows.offset + first, size);
  return {rows.RowOffset(first), rows.width, size, rows.pitch};
}

}  // namespace

unsigned CountStripes(const QueueContext& context, const Rect& rows) {
  const uint64_t height = rows.Flattened().height;
  return std::min<uint64_t>({context.copy_connections,
                             rows.size() / kSmallestStripe,
                             height > 1 ? height : UINT64_MAX});
}

std::optional<absl::Status> CopyInStripes(QueuePool& queues, bool download,
                                          const DeviceRows& device,
                                          const HostCursor& host) {
  // Giving one back waits for its stripe.
  std::vector<QueuePool::Queue> borrowed;
  const Rect rows = device.rect.Flattened();
  while (borrowed.size() < CountStripes(queues.context(), rows)) {
    absl::StatusOr<QueuePool::Queue> queue = queues.Take(kSpareQueues);
    if (!queue.ok()) return std::nullopt;
    borrowed.push_back(*std::move(queue));
  }
  const CommandPtr check = CheckOfRange(device);
  if (!borrowed.front()->Run({&check, 1}).ok()) return std::nullopt;

  std::vector<CommandPtr> stripes;
  std::vector<size_t> without_thread;
  uint64_t position = 0;
  for (size_t i = 0; i < borrowed.size(); ++i) {
    const Rect rect = StripeOf(rows, i, borrowed.size());
    stripes.push_back(StreamedCommand(queues.context(), download,
                                      {device.handle, rect},
                                      host.Part(position, rect.size()), i));
    stripes[i]->trace.called = SteadyNow();
    position += rect.size();
    if (i == 0 || !borrowed[i]->Enqueue(stripes[i]).ok())
      without_thread.push_back(i);
  }
  absl::Status status;
  for (const size_t i : without_thread)
    status.Update(borrowed[i]->Run({&stripes[i], 1}));
  for (const CommandPtr& stripe : stripes)
    status.Update(QueueDriver::WaitClearingFailure(*stripe));
  return status;
}

}  // namespace polaris::internal
