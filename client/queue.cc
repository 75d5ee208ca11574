// Queue and Event: each call becomes tasks of the queue's pipeline.
#include <algorithm>
#include <utility>

#include "base/status.h"
#include "client/access.h"
#include "client/background.h"
#include "client/remote/copies.h"
#include "client/remote/pipeline.h"
#include "client/remote/process.h"
#include "proto/protocol.h"

namespace polaris::internal {

namespace {

constexpr v1::CopyKind kToDevice = v1::COPY_KIND_HOST_TO_DEVICE;
constexpr v1::CopyKind kToHost = v1::COPY_KIND_DEVICE_TO_HOST;
// What the daemon holds for an argument that it has parsed.
constexpr uint64_t kBytesPerArgument = 128;

void Put(Location location, v1::Location& out) {
  out.set_handle(Access::Handle(location));
  out.set_offset(Access::Offset(location));
}

void Put(const WorkGroup& group, v1::WorkGroup& out) {
  const auto put = [](const std::vector<uint64_t>& numbers, auto* field) {
    field->Add(numbers.begin(), numbers.end());
  };
  put(group.global_size, out.mutable_global_size());
  put(group.local_size, out.mutable_local_size());
  put(group.global_offset, out.mutable_global_offset());
  put(group.group_id, out.mutable_group_id());
}

struct ArgumentWriter {
  void operator()(std::nullptr_t) const { out.mutable_null(); }
  void operator()(Location value) const { Put(value, *out.mutable_buffer()); }
  void operator()(int64_t value) const { out.set_int_value(value); }
  void operator()(uint64_t value) const { out.set_uint_value(value); }
  void operator()(double value) const { out.set_float_value(value); }
  void operator()(const std::string& value) const { out.set_raw(value); }

  v1::Argument& out;
};

}  // namespace

struct Queue::State {
  State(std::shared_ptr<Connection> owner, Connection::LaneLease lease,
        uint32_t index)
      : connection(std::move(owner)), lane(std::move(lease)), device(index) {}
  ~State() {
    const Entry entry;
    if (!Unusable()) pipeline->Close();
  }

  const std::shared_ptr<Connection> connection;
  const Connection::LaneLease lane;
  const uint32_t device;
  const std::shared_ptr<Pipeline> pipeline = std::make_shared<Pipeline>(*lane);

  std::mutex mutex;
  // From WaitFor(), for the next task.
  std::vector<TaskPtr> after;
  // See Access::OrderNextCallAfter().
  bool waits_are_for_one_call = false;
  // See Access::Defer().
  Event* deferred = nullptr;
  // Kept for its allocations.
  v1::RunKernelRequest launch;
};

// One call of a queue, which it has to itself. Failures throw.
class QueueCall {
 public:
  using enum Manner;

  QueueCall(Queue& queue, Manner manner)
      : state_(Usable(queue)),
        called_(state_.lane->track().Now()),
        lock_(state_.mutex),
        manner_(manner) {}

  Queue::State& state() const { return state_; }

  Event Transfer(v1::CopyKind kind, Location location, size_t pitch,
                 const HostRows& host) {
    Reach(location);
    CopyMode mode = manner_ == kAsync ? CopyMode::kQueued : CopyMode::kBlocking;
    if (kind == kToDevice && state_.deferred &&
        IsWorthDetaching(*state_.connection, host) && Defers()) {
      mode = CopyMode::kDetached;
    }
    Event event;
    for (const TaskPtr& task : ValueOrThrow(PlanCopy(
             *state_.connection, kind,
             {Access::Handle(location), Access::Offset(location), pitch}, host,
             mode))) {
      event = Submit(task);
    }
    return event;
  }

  Event Fill(Location to, uint8_t value, size_t size) {
    v1::MemsetRequest request;
    Put(Reach(to), *request.mutable_destination());
    request.set_value(value);
    request.set_size(size);
    const TaskPtr task = Task::Make("Fill", v1::Command::kMemset, request);
    task->handles = {Access::Handle(to)};
    Defers();
    return Submit(task);
  }

  Event Copy(Location to, size_t to_pitch, Location from, size_t from_pitch,
             size_t width, size_t height) {
    v1::Memcpy2DRequest request;
    request.set_kind(v1::COPY_KIND_DEVICE_TO_DEVICE);
    Put(Reach(to), *request.mutable_destination());
    Put(Reach(from), *request.mutable_source());
    request.set_destination_pitch(to_pitch);
    request.set_source_pitch(from_pitch);
    request.set_width(width);
    request.set_height(height);
    const TaskPtr task = Task::Make("Copy", v1::Command::kMemcpy2D, request);
    task->handles = {Access::Handle(to), Access::Handle(from)};
    Defers();
    return Submit(task);
  }

  Event Launch(std::string_view kernel, const std::vector<Argument>& arguments,
               const KernelOptions& options) {
    v1::RunKernelRequest& request = state_.launch;
    request.clear_compute_units();
    request.clear_work_group();
    request.set_device(state_.device);
    ThrowIfFailed(NameKernel(*state_.connection, kernel, options, request));
    if (options.work_group)
      Put(*options.work_group, *request.mutable_work_group());
    // Those of the last launch are written over, which saves allocating.
    auto& written = *request.mutable_arguments();
    while (written.size() > std::ssize(arguments)) written.RemoveLast();
    decltype(Task::handles) handles;
    for (int i = 0; const Argument& argument : arguments) {
      const auto& value = Access::Value(argument);
      if (const auto* location = std::get_if<Location>(&value)) {
        handles.push_back(Access::Handle(Reach(*location)));
      }
      std::visit(
          ArgumentWriter{i < written.size() ? written[i] : *written.Add()},
          value);
      ++i;
    }
    const TaskPtr task = Task::Make("Run", v1::Command::kRunKernel, request);
    task->handles = std::move(handles);
    task->overhead +=
        kBytesPerArgument * (arguments.size() + options.compute_units.size());
    if (state_.lane->track().enabled()) task->kernel = kernel;
    Defers();
    return Submit(task);
  }

  Event Submit(const TaskPtr& task) {
    task->called = called_;
    ThrowIfFailed(state_.lane->CheckSize(*task));
    task->after.swap(state_.after);
    task->passes_waits_on = !state_.waits_are_for_one_call;
    const absl::Status status = manner_ == kWait
                                    ? state_.pipeline->Run(task)
                                    : state_.pipeline->Enqueue(task);
    // It was never queued, so the waits are the next call's.
    if (task->pipeline == nullptr) state_.after.swap(task->after);
    ThrowIfFailed(status);
    Event event;
    event.task_ = task;
    if (deferred_) *state_.deferred = event;
    // A call that was deferred has no result to give.
    return deferred_ ? Event() : event;
  }

 private:
  static Queue::State& Usable(Queue& queue) {
    ThrowIfFailed(RefuseIfUnusable());
    return *queue.state_;
  }

  Location Reach(Location location) const {
    ThrowIfFailed(Access::CheckReach(*state_.connection, location));
    return location;
  }

  // For a call that returns no data: queues it, if the queue defers such calls.
  bool Defers() {
    deferred_ = manner_ == kWait && state_.deferred != nullptr;
    if (deferred_) manner_ = kAsync;
    return deferred_;
  }

  const Entry entry_;
  Queue::State& state_;
  const Instant called_;
  const std::lock_guard<std::mutex> lock_;
  Manner manner_;
  bool deferred_ = false;
};

Queue Access::MakeQueue(std::shared_ptr<Connection> connection,
                        Connection::LaneLease lane, uint32_t device) {
  return Queue(std::make_unique<Queue::State>(std::move(connection),
                                              std::move(lane), device));
}

void Access::Defer(Queue& queue, Event* last) { queue.state_->deferred = last; }

void Access::OrderNextCallAfter(Queue& queue, const Event& event) {
  queue.state_->waits_are_for_one_call = true;
  queue.WaitFor(event);
}

bool Access::Succeeded(const Event& event) {
  return !event.task_ || (event.task_->done && !event.task_->failure);
}

bool Access::Failed(const Event& event) {
  return event.task_ && event.task_->done && event.task_->failure;
}

bool Access::Settled(const Event& event) {
  return Succeeded(event) || (Failed(event) && event.task_->failure->taken);
}

bool Access::Excused(const Event& event) {
  return Settled(event) || event.task_->excused;
}

void Access::Excuse(const Event& event) { Pipeline::Excuse(*event.task_); }

absl::Status Access::Peek(const Event& event) {
  return event.task_ ? Pipeline::Peek(*event.task_) : absl::OkStatus();
}

bool Access::HasKnownFailure(Queue& queue) {
  return queue.state_->pipeline->HasKnownFailure();
}

Event Access::FreeAsync(Queue& queue, Buffer buffer) {
  QueueCall call(queue, Manner::kAsync);
  v1::FreeRequest request;
  request.set_handle(buffer.handle_);
  const TaskPtr task = Task::Make("Free", v1::Command::kFree, request);
  task->behind = call.state().connection->LastUses({buffer.handle_});
  Event event = call.Submit(task);
  Disown(buffer);
  return event;
}

void Event::Wait() const {
  if (Access::Succeeded(*this)) return;
  const Entry entry;
  ThrowIfFailed(RefuseIfUnusable());
  ThrowIfFailed(Pipeline::Wait(*task_));
}

bool Event::WaitFor(std::chrono::nanoseconds limit) const {
  if (!task_ || task_->done) return true;
  const Entry entry;
  return Unusable() || Pipeline::AwaitFor(*task_, limit);
}

void Event::Notify(std::function<void()> callback) const {
  const Entry entry;
  ThrowIfFailed(RefuseIfUnusable());
  static ThreadPool& thread = StartBackgroundThread();
  auto post = [callback = std::move(callback)] {
    // By then the program has destroyed what the callback uses.
    thread.Post([callback] {
      if (!Exiting()) callback();
    });
  };
  if (!task_) return post();
  Pipeline::OnEnd(*task_, std::move(post));
}

const LaunchInfo& Event::launch() const {
  static const auto& none = *new LaunchInfo;
  Wait();
  return task_ ? task_->launch : none;
}

Queue::Queue(std::unique_ptr<State> state) : state_(std::move(state)) {}
Queue::Queue(Queue&& other) noexcept = default;
Queue& Queue::operator=(Queue&& other) noexcept = default;
Queue::~Queue() = default;

Event Queue::Fill(Location to, uint8_t value, size_t size, Manner manner) {
  return QueueCall(*this, manner).Fill(to, value, size);
}

Event Queue::Write2D(Location to, size_t to_pitch, const void* from,
                     size_t from_pitch, size_t width, size_t height,
                     Manner manner) {
  return QueueCall(*this, manner)
      .Transfer(kToDevice, to, to_pitch, {width, height, from, from_pitch});
}

Event Queue::Read2D(void* to, size_t to_pitch, Location from, size_t from_pitch,
                    size_t width, size_t height, Manner manner) {
  return QueueCall(*this, manner)
      .Transfer(kToHost, from, from_pitch, {width, height, to, to_pitch});
}

Event Queue::Copy2D(Location to, size_t to_pitch, Location from,
                    size_t from_pitch, size_t width, size_t height,
                    Manner manner) {
  return QueueCall(*this, manner)
      .Copy(to, to_pitch, from, from_pitch, width, height);
}

void Queue::WriteRows(Location to, size_t to_pitch, const void* const* from,
                      size_t width, size_t height) {
  QueueCall(*this, kWait)
      .Transfer(kToDevice, to, to_pitch,
                {.width = width, .height = height, .pointers = from});
}

void Queue::ReadRows(void* const* to, Location from, size_t from_pitch,
                     size_t width, size_t height) {
  QueueCall(*this, kWait)
      .Transfer(kToHost, from, from_pitch,
                {.width = width, .height = height, .pointers = to});
}

Event Queue::Run(std::string_view kernel,
                 const std::vector<Argument>& arguments,
                 const KernelOptions& options, Manner manner) {
  return QueueCall(*this, manner).Launch(kernel, arguments, options);
}

void Queue::WaitFor(const Event& event) {
  const QueueCall call(*this, kAsync);
  if (Access::Succeeded(event)) return;
  // The daemon can wait only for a command that has its place.
  Pipeline::Hurry(*event.task_);
  std::vector<TaskPtr>& after = call.state().after;
  // With no command to take them, they would pile up.
  if (after.size() == after.capacity()) {
    std::erase_if(after, [](const TaskPtr& task) {
      return task->done && !task->failure;
    });
  }
  after.push_back(event.task_);
}

void Queue::Free(std::vector<Buffer> buffers) {
  QueueCall call(*this, kWait);
  // A buffer of another Client is left to its destructor.
  std::vector<Buffer*> ours;
  std::vector<uint64_t> handles;
  for (Buffer& buffer : buffers) {
    if (Access::ConnectionOf(buffer) != call.state().connection.get()) continue;
    ours.push_back(&buffer);
    handles.push_back(Access::Handle(buffer));
  }
  const auto task = std::make_shared<Task>();
  task->behind = call.state().connection->LastUses(handles);
  task->job = [&](Lane& lane, const Task&) {
    for (size_t first = 0; first < ours.size(); first += kMaxBatchCommands) {
      const size_t end = std::min(ours.size(), first + kMaxBatchCommands);
      for (size_t i = first; i < end; ++i) {
        lane.Add(&v1::Command::mutable_free).set_handle(handles[i]);
      }
      // If the daemon turns the batch away, the destructors try again.
      RETURN_IF_ERROR(lane.Run().status());
      for (size_t i = first; i < end; ++i) Access::Disown(*ours[i]);
    }
    return absl::OkStatus();
  };
  call.Submit(task);
}

Event Queue::Finish(Manner manner) {
  return QueueCall(*this, manner)
      .Submit(Task::Make("Finish", v1::Command::kWait, v1::WaitRequest()));
}

}  // namespace polaris::internal
