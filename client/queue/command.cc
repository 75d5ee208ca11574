#include "client/queue/command.h"

namespace polaris::internal {

CommandPtr Command::Make(const char* trace_name, v1::Command::RequestCase kind,
                         const google::protobuf::MessageLite& message) {
  auto command = std::make_shared<Command>();
  command->trace.name = trace_name;
  command->request.kind = kind;
  command->request.encoded = message.SerializeAsString();
  return command;
}

CommandId Command::id() const {
  MutexLock lock(mutex_);
  return id_;
}

void Command::set_id(CommandId id) {
  MutexLock lock(mutex_);
  id_ = id;
}

bool Command::AddDependent(CommandPtr dependent) {
  MutexLock lock(mutex_);
  if (done_) return false;
  dependents_.push_back(std::move(dependent));
  return true;
}

void Command::OnDone(std::function<void()> action) {
  MutexLock lock(mutex_);
  if (!done_) return on_done_.push_back(std::move(action));
  lock.Unlock();
  action();
}

std::vector<CommandPtr> Command::MarkDone() {
  std::string().swap(request.encoded);
  request.streamed_copy = nullptr;
  request.copy_in_stripes = nullptr;
  request.revoke_memory = nullptr;
  waits = {};
  MutexLock lock(mutex_);
  done_ = true;
  std::vector<CommandPtr> dependents = std::move(dependents_);
  const auto actions = std::move(on_done_);
  lock.Unlock();
  for (const std::function<void()>& action : actions) action();
  return dependents;
}

}  // namespace polaris::internal
