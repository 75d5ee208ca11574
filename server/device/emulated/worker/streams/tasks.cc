// The functions of polaris_hls/runtime.h for hls::task.
#include <pthread.h>

#include <exception>
#include <memory>
#include <string>

#include "pack/hls/polaris_hls/runtime.h"
#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/sanitizer.h"
#include "server/device/emulated/worker/stack.h"
#include "server/device/emulated/worker/streams/actor.h"
#include "server/device/emulated/worker/streams/design.h"

namespace polaris::server::emulated {

// A thread that calls a function again and again. Only the actor that started
// it may call it.
class Task {
 public:
  Task(Unit& unit, const polaris_task_body& body)
      : actor_(&unit, Actor::Role::kTask),
        stack_(Stack::Take(wire::kSmallStackSize)) {
    SetBody(body);
    Design::Get().AddTask(actor_);
    thread_ = stack_.StartThread(unit.index, [this] { Run(); });
  }

  ~Task() {
    Design& design = Design::Get();
    if (!Actor::OfThisThread().is_task()) design.HoldTask(actor_);
    design.ReleaseTask(actor_, ActorState::Order::kStop);
    pthread_join(thread_, nullptr);
    design.RemoveTask(actor_);
    stack_.GiveBack();
  }

  void Renew(const polaris_task_body& body) {
    Design& design = Design::Get();
    if (IdentityOf(body) == identity_) {
      body.destroy(body.closure);
      if (body.has_values) design.ReleaseTask(actor_, ActorState::Order::kNone);
      return;
    }
    if (!Actor::OfThisThread().is_task()) design.HoldTask(actor_);
    MutexLock lock(design.mutex());
    if (!actor_.state().held || actor_.has_moved_words()) {
      FailDesign(this_unit,
                 "gives new arguments to an hls::task that is in the middle of "
                 "its function, which still has the old ones; let the function "
                 "return when it has handled a launch's last word");
    }
    lock.Unlock();
    SetBody(body);
    design.ReleaseTask(actor_, ActorState::Order::kRestart);
  }

 private:
  static std::string IdentityOf(const polaris_task_body& body) {
    return {static_cast<const char*>(body.identity), body.identity_size};
  }

  void SetBody(const polaris_task_body& body) {
    identity_ = IdentityOf(body);
    MutexLock lock(Design::Get().mutex());
    closure_.reset(body.closure, body.destroy);
    call_ = body.call;
    actor_.state().has_values = body.has_values;
    actor_.state().has_pointers = body.has_pointers;
    actor_.state().is_renewed = body.is_renewed;
  }

  void Run() {
    actor_.AdoptThisThread();
    while (true) {
      MutexLock lock(Design::Get().mutex());
      if (actor_.state().order == ActorState::Order::kStop) return;
      actor_.state().order = ActorState::Order::kNone;
      actor_.state().polling = false;
      const std::shared_ptr<void> closure = closure_;
      void (*const call)(void*) = call_;
      lock.Unlock();
      try {
        while (true) {
          actor_.BeginRound();
          call(closure.get());
          actor_.EndRound();
        }
      } catch (const TaskInterrupted&) {
        AllowThisStack();
      }
    }
  }

  Actor actor_;
  Stack& stack_;
  pthread_t thread_ = {};
  std::string identity_;
  // The design's mutex guards these two.
  std::shared_ptr<void> closure_;
  void (*call_)(void*) = nullptr;
};

}  // namespace polaris::server::emulated

struct polaris_task : polaris::server::emulated::Task {
  using Task::Task;
};

polaris_task* polaris_task_start(polaris_task* task,
                                 const polaris_task_body* body) {
  namespace emulated = polaris::server::emulated;
  emulated::Actor& starter = emulated::Actor::OfThisThread();
  if (starter.unit() == nullptr) {
    emulated::FailDesign(emulated::wire::kNone,
                         "starts an hls::task outside its kernel's function");
  }
  starter.NoteTask();
  if (task == nullptr) return new polaris_task(*starter.unit(), *body);
  task->Renew(*body);
  return task;
}

void polaris_task_stop(polaris_task* task) {
  polaris::server::emulated::Actor& owner =
      polaris::server::emulated::Actor::OfThisThread();
  // The function of a free-running kernel must not end the tasks that it
  // started, nor the streams beside them.
  if (owner.repeats() && !owner.is_task()) owner.SleepForGood();
  delete task;
}
