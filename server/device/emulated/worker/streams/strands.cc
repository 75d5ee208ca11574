#include "server/device/emulated/worker/streams/strands.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {
namespace {

// Tells a new strand whose it is, since makecontext() passes only ints.
thread_local Strands* switching = nullptr;

// By itself, since the compiler treats getcontext() as it does setjmp().
[[gnu::noinline]] void StartOnStack(ucontext_t& context, const Stack& stack,
                                    void (*main)()) {
  getcontext(&context);
  context.uc_stack = {stack.bottom(), 0, stack.size()};
  makecontext(&context, main, 0);
}

}  // namespace

bool Strands::Strand::CanGoOn() const {
  return state == State::kReady ||
         (state == State::kWaiting && wait->IsOver()) ||
         (state == State::kJoining && joined->unfinished == 0);
}

Strands::Strands(std::function<void()> stall)
    : stall_(std::move(stall)),
      current_(all_.emplace_back(std::make_unique<Strand>()).get()) {
  active_.push_back(current_);
}

Strands::~Strands() {
  for (const Strand* strand : spare_) strand->stack->GiveBack();
}

void Strands::Run(polaris_region& region, uint64_t stage,
                  void (*function)(void*), void* closure) {
  Strand& strand = TakeSpare();
  strand.state = Strand::State::kReady;
  strand.stage = stage;
  strand.starter = current_;
  strand.region = &region;
  strand.function = function;
  strand.closure = closure;
  ++region.unfinished;
  active_.push_back(&strand);
  current_->state = Strand::State::kRunsStage;
  SwitchTo(strand);
}

Strands::Strand& Strands::TakeSpare() {
  if (!spare_.empty()) {
    Strand& strand = *spare_.back();
    spare_.pop_back();
    return strand;
  }
  Strand& strand = *all_.emplace_back(std::make_unique<Strand>());
  strand.stack = &Stack::Take(wire::kSmallStackSize);
  StartOnStack(strand.context, *strand.stack, RunStages);
  return strand;
}

void Strands::RunStages() {
  Strands& self = *switching;
  while (true) {
    Strand& strand = *self.current_;
    strand.function(strand.closure);
    --strand.region->unfinished;
    strand.state = Strand::State::kEnded;
    std::erase(self.active_, &strand);
    self.spare_.push_back(&strand);
    if (strand.starter == nullptr) {
      self.Schedule();
    } else {
      strand.starter->state = Strand::State::kReady;
      self.SwitchTo(*strand.starter);
    }
  }
}

void Strands::Join(const polaris_region& region) {
  if (region.unfinished == 0) return;
  current_->state = Strand::State::kJoining;
  current_->joined = &region;
  Schedule();
}

void Strands::Await(Wait wait) {
  current_->state = Strand::State::kWaiting;
  current_->wait = std::move(wait);
  Schedule();
}

void Strands::Yield() {
  if (active_.size() > 1) Schedule();
}

void Strands::Schedule() {
  while (true) {
    const size_t after = std::ranges::find(active_, current_) - active_.begin();
    for (size_t i = 1; i <= active_.size(); ++i) {
      Strand& next = *active_[(after + i) % active_.size()];
      if (!next.CanGoOn()) continue;
      next.state = Strand::State::kReady;
      return SwitchTo(next);
    }
    stall_();
  }
}

void Strands::SwitchTo(Strand& next) {
  if (&next == current_) return;
  switching = this;
  swapcontext(&std::exchange(current_, &next)->context, &next.context);
}

bool Strands::CanStartLaterStage() const {
  return std::ranges::any_of(active_, &Strand::starter);
}

void Strands::StartLaterStage() {
  for (size_t i = active_.size(); i-- > 0;) {
    if (Strand* const starter = std::exchange(active_[i]->starter, nullptr)) {
      starter->state = Strand::State::kReady;
      return;
    }
  }
}

std::vector<Wait> Strands::Waits() const {
  std::vector<Wait> waits;
  for (const Strand* strand : active_) {
    if (strand->state == Strand::State::kWaiting)
      waits.push_back(*strand->wait);
  }
  return waits;
}

}  // namespace polaris::server::emulated
