#include "client/compat/operation.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_format.h"
#include "client/compat/launch_check.h"
#include "client/compat/report.h"

namespace polaris::compat {

Operation::Operation(std::shared_ptr<Context> context)
    : context_(std::move(context)) {
  if (pipelined()) {
    device().CheckSession();
  } else {
    queue_.emplace(device().CreateQueue());
  }
}

Operation::Operation(const PolarisContext* visible)
    : Operation(Runtime::Get().FindContext(visible)) {}

Location Operation::Input(const char* name, const void* pointer, Bytes size) {
  return Add(name, pointer, size, /*written=*/false);
}

Location Operation::Output(const char* name, const void* pointer, Bytes size) {
  return Add(name, pointer, size, /*written=*/true);
}

bool Operation::MeetsOutput(const void* pointer, Bytes size) const {
  const Bytes begin = reinterpret_cast<uintptr_t>(pointer);
  return std::any_of(ranges_.begin(), ranges_.end(), [&](const Range& range) {
    const Bytes other = reinterpret_cast<uintptr_t>(range.pointer);
    return range.written && begin < other + range.size && other < begin + size;
  });
}

Location Operation::StableInput(const char* name, const void* pointer,
                                Bytes size) {
  const Location source = Input(name, pointer, size);
  if (!MeetsOutput(pointer, size)) return source;
  snapshots_.push_back({source, device().Malloc(ranges_.back().size)});
  return snapshots_.back().copy;
}

bool Operation::HasMappedInput() const {
  return std::any_of(ranges_.begin(), ranges_.end(), [](const Range& range) {
    return range.target.mirror && !range.written;
  });
}

void Operation::TreatInputsAsOutputs() {
  for (Range& range : ranges_) range.written = true;
}

void Operation::Run(absl::FunctionRef<void(Queue&)> work) {
  Do([&](Queue& queue, int, polaris_event_t**) { work(queue); },
     /*defer=*/false);
}

void Operation::Defer(absl::FunctionRef<polaris_error_t*(polaris_queue_t*, int,
                                                         polaris_event_t**)>
                          command) {
  Do(
      [&](Queue& queue, int mode, polaris_event_t** event) {
        internal::Check(command(queue.c_handle(), mode, event));
      },
      /*defer=*/true);
}

void Operation::Launch(const char* kernel,
                       const std::vector<Argument>& arguments, bool checked,
                       absl::FunctionRef<void()> then) {
  absl::InlinedVector<polaris_argument_t, 16> values;
  for (const Argument& argument : arguments)
    values.push_back(argument.c_value());
  const auto launch = [&](Queue& queue, int mode, polaris_event_t** event) {
    internal::Check(polaris_queue_run(queue.c_handle(), kernel, values.data(),
                                      values.size(), nullptr, mode, event));
    if (mode == POLARIS_BLOCKING) then();
  };
  Do(launch, checked && pipelined() &&
                 CanDefer(device().info(), context_->xclbin, kernel, values));
}

void Operation::Synchronize() {
  Run([](Queue& queue) { queue.Finish(); });
  if (pipelined()) Runtime::Get().pipelined_calls().Synchronize(context_->id);
}

void Operation::Do(Work work, bool defer) {
  const auto coherent = [&](Queue& queue, int mode, polaris_event_t** event) {
    DoCoherently(queue, [&] { work(queue, mode, event); });
  };
  if (queue_) return coherent(*queue_, POLARIS_BLOCKING, nullptr);
  absl::InlinedVector<PipelinedCalls::Use, 4> uses;
  for (const auto& [pointer, target, size, written] : ranges_) {
    uses.push_back(
        {reinterpret_cast<uintptr_t>(pointer) - target.offset, written});
    // The program may look at mapped memory as soon as the call returns.
    if (target.mirror) defer = false;
  }
  Runtime::Get().pipelined_calls().Run(device(), context_->id, uses,
                                       defer && snapshots_.empty(), coherent);
}

void Operation::DoCoherently(Queue& queue, absl::FunctionRef<void()> work) {
  // In address order, so that two calls cannot wait for each other.
  std::set<Mirror*> mirrors;
  for (const Range& range : ranges_) {
    if (range.target.mirror) mirrors.insert(range.target.mirror.get());
  }
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(mirrors.size());
  for (Mirror* mirror : mirrors) locks.emplace_back(mirror->mutex());

  try {
    // Outputs too, since the work may write only some of their bytes.
    for (const auto& [pointer, target, size, written] : ranges_) {
      if (!target.mirror) continue;
      target.mirror->Push(queue, target.buffer, target.offset, size);
    }
    for (const auto& [source, copy] : snapshots_) {
      queue.Copy(copy, source, copy.size());
    }
    work();
    for (const auto& [pointer, target, size, written] : ranges_) {
      if (!target.mirror || !written) continue;
      target.mirror->Pull(queue, target.buffer, target.offset, size);
    }
  } catch (...) {
    for (Mirror* mirror : mirrors) mirror->Distrust();
    throw;
  }
}

Location Operation::Add(const char* name, const void* pointer, Bytes size,
                        bool written) {
  Target target = Runtime::Get().Resolve(*context_, name, pointer, any_daemon_);
  if (size == kRest) size = target.available;
  if (size > target.available) {
    Refuse(absl::StrFormat("%s needs %d bytes, but only %d remain in its block",
                           name, size, target.available));
  }
  const Location location = target.buffer + target.offset;
  ranges_.push_back(
      {pointer, std::move(target), absl::Uint128Low64(size), written});
  return location;
}

}  // namespace polaris::compat
