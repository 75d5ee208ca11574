#ifndef SERVER_DEVICE_EMULATED_WORKER_STACK_H_
#define SERVER_DEVICE_EMULATED_WORKER_STACK_H_

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace polaris::server::emulated {

// A large stack for kernel code, above a guard. It costs nothing until it is
// used, and lasts as long as the process. Thread-safe.
class Stack {
 public:
  // Returns one that has been given back, or a new one. Fails the worker if
  // there is no room.
  static Stack& Take(uint64_t size);
  void GiveBack();

  // The stack that has this address in it or in its guard, or null. Safe in a
  // signal handler.
  static const Stack* Around(uintptr_t address);

  std::byte* bottom() const { return bottom_; }
  uint64_t size() const { return size_; }

  // Runs `main` on this stack, in a thread whose crashes are reported as those
  // of `unit`.
  pthread_t StartThread(uint32_t unit, std::function<void()> main) const;

 private:
  Stack(std::byte* bottom, uint64_t size, Stack* older)
      : bottom_(bottom), size_(size), older_(older) {}

  uint64_t guard_size() const { return size_ / 4; }

  std::byte* const bottom_;
  const uint64_t size_;
  // All stacks form a list.
  Stack* const older_;
  bool taken_ = true;
};

// Lets this thread handle a signal when its stack is full, for as long as the
// object lives.
class SignalStack {
 public:
  SignalStack();
  ~SignalStack();
  SignalStack(const SignalStack&) = delete;

 private:
  void* const memory_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STACK_H_
