#include "server/device/emulated/worker/stack.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/descriptors.h"
#include "base/mutex.h"
#include "server/device/emulated/worker/replies.h"

namespace polaris::server::emulated {
namespace {

// The handler reads debug information.
constexpr uint64_t kSignalStackSize = kMiB;
constexpr int kStackFlags =
    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;

// Guards each stack's `taken_`, and adding to the list.
Mutex stacks_mutex;
std::atomic<Stack*> newest_stack = nullptr;

}  // namespace

Stack& Stack::Take(uint64_t size) {
  MutexLock lock(stacks_mutex);
  for (Stack* each = newest_stack; each != nullptr; each = each->older_) {
    if (each->size_ == size && !std::exchange(each->taken_, true)) return *each;
  }
  const uint64_t guard = size / 4;
  void* const room = mmap(nullptr, guard + size, PROT_NONE, kStackFlags, -1, 0);
  if (room == MAP_FAILED) FailWorkerUnless(CouldNot("map a stack"));
  std::byte* const bottom = static_cast<std::byte*>(room) + guard;
  if (mprotect(bottom, size, PROT_READ | PROT_WRITE) != 0) {
    FailWorkerUnless(CouldNot("map a stack"));
  }
  // A design may have hundreds of stacks, each of which needs a few pages.
  madvise(bottom, size, MADV_NOHUGEPAGE);
  newest_stack = new Stack(bottom, size, newest_stack);
  return *newest_stack;
}

void Stack::GiveBack() {
  MutexLock lock(stacks_mutex);
  taken_ = false;
}

const Stack* Stack::Around(uintptr_t address) {
  for (const Stack* each = newest_stack; each != nullptr; each = each->older_) {
    const uintptr_t start =
        reinterpret_cast<uintptr_t>(each->bottom_) - each->guard_size();
    if (address - start < each->guard_size() + each->size_) return each;
  }
  return nullptr;
}

pthread_t Stack::StartThread(uint32_t unit, std::function<void()> main) const {
  using Start = std::pair<uint32_t, std::function<void()>>;
  const auto run = [](void* argument) -> void* {
    const std::unique_ptr<Start> start(static_cast<Start*>(argument));
    this_unit = start->first;
    const SignalStack signal_stack;
    start->second();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, bottom_, size_);
  pthread_t thread{};
  if (const int error = pthread_create(&thread, &attributes, run,
                                       new Start(unit, std::move(main)))) {
    FailWorkerUnless(CouldNot("start a thread", error));
  }
  pthread_attr_destroy(&attributes);
  return thread;
}

SignalStack::SignalStack()
    : memory_(mmap(nullptr, kSignalStackSize, PROT_READ | PROT_WRITE,
                   kStackFlags, -1, 0)) {
  if (memory_ == MAP_FAILED) FailWorkerUnless(CouldNot("map a stack"));
  const stack_t stack{memory_, 0, kSignalStackSize};
  sigaltstack(&stack, nullptr);
}

SignalStack::~SignalStack() {
  const stack_t none{nullptr, SS_DISABLE, 0};
  sigaltstack(&none, nullptr);
  munmap(memory_, kSignalStackSize);
}

}  // namespace polaris::server::emulated
