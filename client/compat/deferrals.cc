#include "client/compat/deferrals.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cmath>
#include <optional>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/numeric/int128.h"
#include "client/access.h"

namespace polaris::compat {
namespace {

using internal::Access;

// Whether a parameter surely takes a value.
struct Takes {
  using Kind = ParameterInfo::Kind;

  bool operator()(std::nullptr_t) const {
    return parameter.kind == Kind::kBuffer;
  }
  bool operator()(Location) const { return parameter.kind == Kind::kBuffer; }
  bool operator()(int64_t value) const { return Integer(value); }
  bool operator()(uint64_t value) const { return Integer(value); }
  bool operator()(double value) const {
    if (parameter.kind != Kind::kFloat) {
      return std::abs(value) <= 0x1p53 && std::trunc(value) == value &&
             Integer(static_cast<int64_t>(value));
    }
    return parameter.size == sizeof(double) || !std::isfinite(value) ||
           std::abs(value) <= FLT_MAX;
  }
  bool operator()(const std::string& bytes) const {
    return parameter.kind != Kind::kBuffer && bytes.size() == parameter.size;
  }

  bool Integer(absl::int128 value) const {
    if (parameter.kind == Kind::kFloat) {
      return value >= -(1 << FLT_MANT_DIG) && value <= 1 << FLT_MANT_DIG;
    }
    if (parameter.kind != Kind::kInt && parameter.kind != Kind::kUint) {
      return false;
    }
    const absl::int128 count = absl::int128{1}
                               << 8 * std::min(parameter.size, 8U);
    const absl::int128 lowest = parameter.kind == Kind::kInt ? -count / 2 : 0;
    return value >= lowest && value < lowest + count;
  }

  const ParameterInfo& parameter;
};

bool IsSameDevice(const Device& one, const Device& other) {
  return Access::ConnectionOf(one) == Access::ConnectionOf(other) &&
         one.info().index == other.info().index;
}

// A std::thread::id passes to a new thread, which would inherit a failure.
uint64_t ThisThread() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = ++threads;
  return number;
}

}  // namespace

bool CanDefer(const Device& device, std::string_view kernel,
              const std::vector<Argument>& arguments) {
  const std::string& xclbin = Access::ConnectionOf(device)->settings().xclbin;
  const KernelInfo* found = nullptr;
  for (const KernelInfo& each : device.info().kernels) {
    if (each.name != kernel || (!xclbin.empty() && each.xclbin != xclbin))
      continue;
    // Which of two is meant depends on what the card holds.
    if (found != nullptr) return false;
    found = &each;
  }
  if (found == nullptr || found->free_running || found->stateful ||
      found->parameters.size() != arguments.size()) {
    return false;
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!std::visit(Takes{found->parameters[i]}, Access::Value(arguments[i])))
      return false;
  }
  return true;
}

void Deferrals::Run(const Device& device, ContextId context,
                    std::span<const Use> uses, bool defer,
                    absl::FunctionRef<void(Queue&)> work) {
  const Lease lease = Take(ThisThread(), device);
  std::optional<Queue> spare;
  Queue& queue =
      lease.strand ? lease.strand->queue : spare.emplace(device.CreateQueue());
  std::vector<Event> earlier;
  std::unique_lock lock(mutex_);
  for (const auto& [block, written] : uses) {
    const auto found = touches_.find(block);
    if (found == touches_.end()) continue;
    for (const Touch& touch : found->second) {
      if (touch.strand != lease.index && (written || touch.written) &&
          !Access::Excused(touch.event)) {
        earlier.push_back(touch.event);
      }
    }
  }
  lock.unlock();
  for (const Event& event : earlier) Access::OrderNextCallAfter(queue, event);
  // A thread that only feeds others would never wait, and so never recover.
  if (!defer || !lease.strand || Access::HasKnownFailure(queue)) {
    return work(queue);
  }

  Event last;
  {
    Access::Defer(queue, &last);
    const absl::Cleanup stop = [&] { Access::Defer(queue, nullptr); };
    work(queue);
  }
  lock.lock();
  lease.strand->calls[context] = lease.strand->last = last;
  for (const Use& use : uses) {
    std::vector<Touch>& touches = touches_[use.block];
    std::erase_if(touches, [&](const Touch& touch) {
      return (touch.strand == lease.index && (use.written || !touch.written)) ||
             Access::Excused(touch.event);
    });
    touches.push_back({lease.index, context, use.written, last});
  }
}

void Deferrals::Free(const Device& device, ContextId context, Buffer buffer) {
  const Lease lease = Take(kNoThread, device);
  // Then the buffer's destructor waits.
  if (!lease.strand) return;
  // Held throughout, so that `last` is the last.
  std::lock_guard in_turn(free_mutex_);
  const Event freed = Access::FreeAsync(lease.strand->queue, std::move(buffer));
  std::lock_guard lock(mutex_);
  lease.strand->calls[context] = lease.strand->last = freed;
}

void Deferrals::Forget(uintptr_t block) {
  std::lock_guard lock(mutex_);
  touches_.erase(block);
}

void Deferrals::AwaitFrees(const Device& device) {
  std::vector<Event> frees;
  std::unique_lock lock(mutex_);
  for (const auto& strand : strands_) {
    if (strand && strand->thread == kNoThread &&
        Access::ConnectionOf(strand->device) == Access::ConnectionOf(device)) {
      frees.push_back(strand->last);
    }
  }
  lock.unlock();
  for (const Event& event : frees) Access::Peek(event).IgnoreError();
}

void Deferrals::Synchronize(ContextId context) {
  const absl::Status status = Await(context);
  if (status.ok()) return;
  std::unique_lock lock(mutex_);
  for (const auto& strand : strands_) {
    if (!strand) continue;
    std::erase_if(strand->calls, [&](const auto& call) {
      return call.first == context && Access::Failed(call.second);
    });
  }
  for (const auto& [block, touches] : touches_) {
    for (const Touch& touch : touches) {
      if (touch.context == context && Access::Failed(touch.event)) {
        Access::Excuse(touch.event);
      }
    }
  }
  lock.unlock();
  internal::ThrowIfFailed(status);
}

void Deferrals::Close(ContextId context) {
  const absl::Status status = Await(context);
  std::unique_lock lock(mutex_);
  for (const auto& strand : strands_) {
    if (strand) strand->calls.erase(context);
  }
  lock.unlock();
  internal::ThrowIfFailed(status);
}

absl::Status Deferrals::Await(ContextId context) {
  std::vector<Event> calls;
  std::unique_lock lock(mutex_);
  for (const auto& strand : strands_) {
    if (!strand) continue;
    const auto found = strand->calls.find(context);
    if (found != strand->calls.end() && !Access::Settled(found->second)) {
      calls.push_back(found->second);
    }
  }
  lock.unlock();
  absl::Status first;
  for (const Event& event : calls) first.Update(Access::Peek(event));
  return first;
}

void Deferrals::DropIdle() {
  std::vector<std::shared_ptr<Strand>> dropped;
  std::lock_guard lock(mutex_);
  for (size_t i = 0; i < strands_.size(); ++i) {
    if (IsDead(i) || IsIdle(i)) dropped.push_back(std::move(strands_[i]));
  }
}

void Deferrals::Abandon(std::string_view server) {
  std::unique_lock lock(mutex_);
  for (const auto& strand : strands_) {
    if (!strand) continue;
    internal::Link& link = Access::ConnectionOf(strand->device)->link();
    if (link.server() == server) {
      link.Lose("its daemon was stopped").IgnoreError();
    }
  }
  lock.unlock();
  DropIdle();
}

bool Deferrals::IsSpent(size_t strand) const {
  const Strand& own = *strands_[strand];
  if (!Access::Failed(own.last) || Access::Settled(own.last)) return false;
  const auto settled = [](const auto& call) {
    return Access::Settled(call.second);
  };
  const auto misleads = [&](const Touch& touch) {
    return touch.strand == strand && !Access::Excused(touch.event);
  };
  return std::ranges::all_of(own.calls, settled) &&
         std::none_of(touches_.begin(), touches_.end(), [&](const auto& block) {
           return std::ranges::any_of(block.second, misleads);
         });
}

bool Deferrals::IsDead(size_t strand) const {
  const std::shared_ptr<Strand>& own = strands_[strand];
  return !own || (own.use_count() == 1 &&
                  (!Access::ConnectionOf(own->device)->link().Check().ok() ||
                   IsSpent(strand)));
}

bool Deferrals::IsIdle(size_t strand) const {
  const std::shared_ptr<Strand>& own = strands_[strand];
  return own.use_count() == 1 && Access::Settled(own->last);
}

Deferrals::Lease Deferrals::Take(uint64_t thread, const Device& device) {
  // It may close a session, which should not hold up other threads.
  std::shared_ptr<Strand> replaced;
  std::lock_guard lock(mutex_);
  const size_t none = strands_.size();
  const auto find = [&](const auto& suits) {
    size_t i = 0;
    while (i < none && !suits(i)) ++i;
    return i;
  };
  const auto is_here = [&](size_t i) {
    return strands_[i] && IsSameDevice(strands_[i]->device, device);
  };
  size_t place = find(
      [&](size_t i) { return is_here(i) && strands_[i]->thread == thread; });
  if (place != none) {
    if (strands_[place].use_count() > 1 || !IsSpent(place)) {
      return {place, strands_[place]};
    }
  } else {
    place = find([&](size_t i) { return is_here(i) && IsIdle(i); });
    if (place != none) {
      strands_[place]->thread = thread;
      return {place, strands_[place]};
    }
    place = find([&](size_t i) { return IsDead(i); });
    // Another device's goes last, since its thread may soon be back.
    if (place == kMostQueues) place = find([&](size_t i) { return IsIdle(i); });
    if (place == kMostQueues) return {};
  }
  auto fresh =
      std::make_shared<Strand>(Strand{thread, device, device.CreateQueue()});
  if (place == none) strands_.emplace_back();
  replaced = std::exchange(strands_[place], fresh);
  return {place, std::move(fresh)};
}

}  // namespace polaris::compat
