// Makes ThreadSanitizer usable with the system's gRPC and Abseil, which were
// not built for it. gRPC orders its threads with absl::Mutex, whose atomics
// TSan cannot see. So these definitions take the place of Abseil's in the whole
// process, call them, and tell TSan what they did.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdlib>
#include <string>

#include "absl/synchronization/mutex.h"

namespace {

#define TEXT_OF_(name) #name
#define TEXT_OF(name) TEXT_OF_(name)

// Abseil's own definition. `member` is the end of its mangled name.
template <typename Function>
Function* Original(const char* member) {
  const std::string version = TEXT_OF(ABSL_OPTION_INLINE_NAMESPACE_NAME);
  const std::string name =
      "_ZN4absl" + std::to_string(version.size()) + version + member;
  void* address = dlsym(RTLD_NEXT, name.c_str());
  if (address == nullptr) std::abort();
  return reinterpret_cast<Function*>(address);
}

}  // namespace

void absl::Mutex::Lock() {
  static auto* const lock = Original<void(Mutex*)>("5Mutex4LockEv");
  lock(this);
  __tsan_acquire(this);
}

bool absl::Mutex::TryLock() {
  static auto* const try_lock = Original<bool(Mutex*)>("5Mutex7TryLockEv");
  const bool locked = try_lock(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void absl::Mutex::Unlock() {
  static auto* const unlock = Original<void(Mutex*)>("5Mutex6UnlockEv");
  __tsan_release(this);
  unlock(this);
}

// Every wait on a condition variable ends up here.
bool absl::CondVar::WaitCommon(Mutex* mutex,
                               synchronization_internal::KernelTimeout t) {
  static auto* const wait = Original<bool(CondVar*, Mutex*, decltype(t))>(
      "7CondVar10WaitCommonEPNS0_5MutexE"
      "NS0_24synchronization_internal13KernelTimeoutE");
  __tsan_release(mutex);
  const bool timed_out = wait(this, mutex, t);
  __tsan_acquire(mutex);
  return timed_out;
}

// A race ends the program at once, so that it fails a test even in a daemon
// that the test goes on to kill.
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }

extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libabsl_graphcycles_internal.so\n"
         "called_from_lib:libabsl_synchronization.so\n";
}
