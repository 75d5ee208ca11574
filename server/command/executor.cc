#include "server/command/executor.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/status.h"
#include "server/command/launch_validator.h"
#include "server/command/queued_followers.h"

namespace polaris::server {
namespace {

std::atomic<SessionId> sessions_made = 0;

v1::Result ResultOfMalloc(uint64_t handle) {
  v1::Result result;
  result.mutable_malloc()->set_handle(handle);
  return result;
}

// The `done` of a DeviceTask that fills in `result`.
auto Reporting(std::shared_ptr<v1::Result> result, Executor::Done done) {
  return [result = std::move(result),
          done = std::move(done)](const absl::Status& status) mutable {
    done(status.ok() ? std::move(*result) : ResultOf(status));
  };
}

}  // namespace

Executor::Executor(const CardView& cards, WorkerThreads& workers,
                   SessionEvictor& evictor,
                   std::shared_ptr<const Tenant> tenant,
                   std::shared_ptr<Budget> buffers, uint64_t first_handle,
                   int client_process)
    : cards_(cards),
      workers_(workers),
      evictor_(evictor),
      tenant_(std::move(tenant)),
      id_(++sessions_made),
      client_process_(client_process),
      buffers_(std::move(buffers)),
      handles_(first_handle),
      regions_(
          std::make_shared<SharedRegions>(*tenant_, workers, first_handle)) {}

void Executor::Start(const Command& command, Caller& caller, Done done,
                     std::optional<Sequencer::Successors> successors) {
  absl::StatusOr<checked::Operation> operation = Validate(command, scope());
  if (!operation.ok()) return done(ResultOf(operation.status()));
  if (auto* const launch = std::get_if<checked::Run>(&*operation);
      launch && successors) {
    launch->followers = std::make_unique<QueuedFollowers>(
        *std::move(successors), *launch->card, scope(), *meter_);
  }
  // The operation is moved: its work must be the only holder of its buffers by
  // the time it starts, so that a freed buffer is gone when the work ends.
  const auto run = [&]<typename Operation>(Operation& each) {
    if constexpr (std::is_same_v<Operation, checked::StreamedCopy>) {
      const auto transfer = std::make_shared<Transfer>(
          each.direction, Region(std::move(each.region)), std::move(done));
      caller.BeginTransfer(transfer);
    } else {
      Run(std::move(each), std::move(done));
    }
  };
  std::visit(run, *operation);
}

uint64_t Executor::AmountOf(const Budget* budget) const {
  uint64_t amount = xclbins_.AmountOf(budget) + regions_->AmountOf(budget);
  if (buffers_->CountsAgainst(budget)) amount += buffers_->used();
  MutexLock lock(mutex_);
  for (const auto& [card, heap] : heaps_) amount += heap->AmountOf(budget);
  return amount;
}

bool Executor::HasBuffersOn(const Card& card) const {
  MutexLock lock(mutex_);
  const auto found = heaps_.find(&card);
  return found != heaps_.end() && found->second->size() > 0;
}

void Executor::Close(absl::AnyInvocable<void()> done) {
  closed_ = true;
  for (Card* const card : cards_.List()) {
    card->scheduler().Withdraw(id_, absl::CancelledError());
    card->spare_slabs().Release();
  }
  handles_.Close();
  addresses_.Clear();
  registers_.Clear();
  xclbins_.Close();
  regions_->Close();

  // Each heap holds a share of this until its releases have ended.
  const std::shared_ptr<void> unreleased(
      nullptr, [done = std::move(done)](void*) mutable { done(); });
  MutexLock lock(mutex_);
  for (const auto& [card, heap] : heaps_) heap->AfterReleases([unreleased] {});
}

void Executor::Run(const checked::Malloc& operation, Done done) {
  if (const std::optional<uint64_t> handle = AllocateAtOnce(operation))
    return done(ResultOfMalloc(*handle));
  auto allocate = [self = shared_from_this(), operation,
                   done = std::move(done)]() mutable {
    const absl::StatusOr<uint64_t> handle = self->Allocate(operation);
    if (handle.ok()) return done(ResultOfMalloc(*handle));
    self->OnAllocationFailed(operation, handle.status(), std::move(done));
  };
  HeapOn(*operation.card)->RunAllocation(operation.size, std::move(allocate));
}

void Executor::OnAllocationFailed(checked::Malloc operation,
                                  const absl::Status& failure, Done done) {
  const std::vector<Card*> cards = cards_.List();
  const bool try_spares = absl::IsResourceExhausted(failure) &&
                          !std::exchange(operation.spares_released, true) &&
                          std::ranges::any_of(cards, [](Card* card) {
                            return card->spare_slabs().in_use();
                          });
  auto retry = [self = shared_from_this(), operation, failure,
                done = std::move(done)](bool made_room) mutable {
    if (!made_room) return done(ResultOf(failure));
    self->Run(operation, std::move(done));
  };
  if (!try_spares) return evictor_.MakeRoom(failure, std::move(retry));
  const std::shared_ptr<void> unreleased(
      nullptr, [retry = std::move(retry)](void*) mutable { retry(true); });
  for (Card* const card : cards) card->spare_slabs().Release(unreleased);
}

std::optional<uint64_t> Executor::AllocateAtOnce(
    const checked::Malloc& operation) {
  absl::StatusOr<Budget::Charge> charge = buffers_->Take(1);
  if (!charge.ok()) return std::nullopt;
  std::shared_ptr<Buffer> buffer =
      HeapOn(*operation.card)
          ->AllocateAtOnce(operation.size, operation.preference);
  if (buffer == nullptr) return std::nullopt;
  return handles_.Add(std::move(buffer), *std::move(charge));
}

std::shared_ptr<Heap> Executor::HeapOn(Card& card) {
  MutexLock lock(mutex_);
  std::shared_ptr<Heap>& heap = heaps_[&card];
  if (!heap)
    heap = std::make_shared<Heap>(card.memory(), tenant_id_, tenant_->memory());
  return heap;
}

absl::StatusOr<uint64_t> Executor::Allocate(const checked::Malloc& operation) {
  ASSIGN_OR_RETURN(Budget::Charge charge, buffers_->Take(1));
  const std::shared_ptr<Heap> heap = HeapOn(*operation.card);
  BankPreference preference = operation.preference;
  auto buffer = heap->Allocate(operation.size, preference);
  // A paused session must not keep a bank to itself. Its buffers make way when
  // a launch needs this one there.
  if (absl::IsResourceExhausted(buffer.status()) &&
      preference.must_be_in_bank &&
      evictor_.HasPausedSessionOn(*operation.card)) {
    preference.must_be_in_bank = false;
    buffer = heap->Allocate(operation.size, preference);
  }
  RETURN_IF_ERROR(buffer.status());
  operation.card->spare_slabs().OnAllocated(*heap, preference);
  return handles_.Add(*std::move(buffer), std::move(charge));
}

void Executor::Run(const checked::Free& operation, Done done) {
  auto buffer = handles_.Remove(operation.handle);
  if (!buffer.ok()) return done(ResultOf(buffer.status()));
  addresses_.Remove(operation.handle);
  (*buffer)->heap().AfterDropping(
      [&] { buffer->reset(); },
      [done = std::move(done)]() mutable { done({}); });
}

void Executor::Run(checked::MemoryWork work, Done done) {
  // Only the first step can be brief.
  const bool brief = std::exchange(work.brief, false);
  Heap& heap = *work.heap;
  const bool between_cards = work.between_cards;
  auto step = [self = shared_from_this(), work = std::move(work),
               done = std::move(done)]() mutable {
    const absl::StatusOr<bool> last =
        self->closed_ ? absl::CancelledError() : work.steps();
    // To the back of the line, so that one huge command cannot keep a worker.
    if (last.ok() && !*last) return self->Run(std::move(work), std::move(done));
    work.heap->AfterDropping(
        [&] { work.steps = nullptr; },
        [result = last.ok() && work.result ? std::move(*work.result)
                                           : ResultOf(last.status()),
         done = std::move(done)]() mutable { done(std::move(result)); });
  };
  // On either card's own threads, it would make that card wait for the other.
  if (between_cards) return workers_.PostLong(std::move(step), tenant_->id());
  heap.Run(brief, std::move(step));
}

void Executor::Run(checked::Run operation, Done done) {
  Card& card = *operation.card;
  if (operation.launch.entry.xclbin->metadata().packed_version > 0) {
    addresses_.AddTo(card, operation.launch);
  }
  auto ended = [this, done = std::move(done)](
                   absl::StatusOr<LaunchResult> ran,
                   std::vector<CheckedLaunch::Argument> arguments,
                   Span busy) mutable {
    meter_->CountBusy(busy);
    auto report = [ran = std::move(ran), done = std::move(done)]() mutable {
      done(ran.ok() ? ResultOfLaunch(*std::move(ran)) : ResultOf(ran.status()));
    };
    const auto first_buffer = std::ranges::find_if(
        arguments, [](const auto& each) { return each.buffer.has_value(); });
    if (first_buffer == arguments.end()) return report();
    first_buffer->buffer->buffer().heap().AfterDropping(
        [&] { arguments.clear(); }, std::move(report));
  };
  card.scheduler().Run(LaunchJob{.owner = owner(),
                                 .launch = std::move(operation.launch),
                                 .done = std::move(ended),
                                 .followers = std::move(operation.followers)});
  // Close() may have come between the checks and now, and missed this launch.
  if (closed_) card.scheduler().Withdraw(id_, absl::CancelledError());
}

LaunchOwner Executor::owner() const {
  return {tenant_id_, tenant_->settings()->weight, id_, client_process_};
}

void Executor::Run(const checked::AccessRegister& operation, Done done) {
  const auto result = std::make_shared<v1::Result>();
  v1::AccessRegisterResponse& response = *result->mutable_access_register();
  if (!operation.card->state()->has_registers) {
    auto outcome = registers_.Access(operation);
    if (!outcome.ok()) return done(ResultOf(outcome.status()));
    if (outcome->start) StartByRegisters(*std::move(outcome->start));
    response.set_value(outcome->value);
    return done(std::move(*result));
  }
  const auto access = [&response, access = operation.access](Device& device) {
    const absl::StatusOr<uint32_t> value = device.AccessRegister(access);
    response.set_value(value.value_or(0));
    return value.status();
  };
  operation.card->scheduler().Run(DeviceTask{
      owner(), operation.xclbin, access, Reporting(result, std::move(done))});
}

void Executor::StartByRegisters(EmulatedRegisters::Start start) {
  Card& card = *start.unit->first_access.card;
  auto ended = [self = shared_from_this(), &card,
                unit = start.unit](const v1::Result& result) {
    auto next = self->registers_.OnEnded(unit, StatusOf(result));
    if (!next) return;
    card.memory().workers()->Post(
        [self, next = *std::move(next)]() mutable {
          if (!self->closed_) self->StartByRegisters(std::move(next));
        },
        self->tenant_id_);
  };
  absl::StatusOr<CheckedLaunch> launch =
      start.request.ok() ? ValidateLaunch(*start.request, card, scope())
                         : start.request.status();
  if (!launch.ok()) return ended(ResultOf(launch.status()));
  Run(checked::Run{&card, *std::move(launch)}, std::move(ended));
}

void Executor::Run(checked::FixAddress operation, Done done) {
  const auto result = std::make_shared<v1::Result>();
  Card& card = *operation.card;
  DeviceTask task{owner(), operation.xclbin, nullptr,
                  Reporting(result, std::move(done))};
  task.run = [this, result, operation = std::move(operation)](Device&) {
    const absl::StatusOr<uint64_t> address = addresses_.Fix(operation);
    result->mutable_fix_address()->set_address(address.value_or(0));
    return address.status();
  };
  card.scheduler().Run(std::move(task));
}

}  // namespace polaris::server
