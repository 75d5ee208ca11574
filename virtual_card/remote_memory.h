// Buffers of a daemon as a card's memory, and what else the calls to it share.
#ifndef VIRTUAL_CARD_REMOTE_MEMORY_H_
#define VIRTUAL_CARD_REMOTE_MEMORY_H_

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "polaris/client.h"
#include "virtual_card/card_backend.h"
#include "virtual_card/refusal.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {

// Runs `call`, and turns the library's errors into a status. If the buffers are
// gone, ends the program: it cannot go on, and XRT has no way to tell it so. A
// real driver kills it too, when its card is reset.
inline absl::Status Try(absl::string_view what,
                        absl::FunctionRef<void()> call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const Error& error) {
    const std::string line = absl::StrCat("cannot ", what, ": ", error.what());
    if (error.code() == ErrorCode::kSessionLost ||
        error.code() == ErrorCode::kUnavailable ||
        error.code() == ErrorCode::kDataLost) {
      EndProgram(line);
    }
    return absl::UnknownError(line);
  }
}

inline void TryOrEnd(absl::string_view what, absl::FunctionRef<void()> call) {
  const absl::Status status = Try(what, call);
  if (!status.ok()) EndProgram(status.message());
}

// Lends each call a queue of its own. Keeps as many queues as there have been
// calls at once. Thread-safe.
class QueuePool {
 public:
  explicit QueuePool(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }

  Queue Take() {
    MutexLock lock(mutex_);
    if (idle_.empty()) idle_.push_back(device_.CreateQueue());
    Queue queue = std::move(idle_.back());
    idle_.pop_back();
    if (barrier_) queue.WaitFor(*barrier_);
    return queue;
  }
  // All its commands must have succeeded.
  void GiveBack(Queue queue) {
    MutexLock lock(mutex_);
    idle_.push_back(std::move(queue));
  }

  void Use(absl::FunctionRef<void(Queue&)> use) {
    Queue queue = Take();
    use(queue);
    GiveBack(std::move(queue));
  }

  // Later uses come after this event, until another takes its place.
  void OrderAfter(std::optional<Event> event) {
    MutexLock lock(mutex_);
    barrier_ = std::move(event);
  }

 private:
  const Device device_;
  Mutex mutex_;
  std::vector<Queue> idle_ ABSL_GUARDED_BY(mutex_);
  std::optional<Event> barrier_ ABSL_GUARDED_BY(mutex_);
};

// The buffer is not rounded up to whole pages, so that the daemon can catch a
// kernel that runs past the end. Transfers stop there.
class RemoteMemory final : public BackendMemory {
 public:
  RemoteMemory(QueuePool& queues, Buffer buffer,
               std::optional<uint64_t> address)
      : queues_(queues), buffer_(std::move(buffer)), address_(address) {}

  Location At(uint64_t offset) const { return buffer_.At(offset); }

  void Write(uint64_t offset, ByteSpan bytes) override {
    Transfer(offset, bytes.size(), [&](Queue& queue, uint64_t size) {
      queue.Write(At(offset), bytes.data(), size);
    });
  }

  void Zero(uint64_t offset, uint64_t most) override {
    Transfer(offset, most, [&](Queue& queue, uint64_t size) {
      queue.Fill(At(offset), 0, size);
    });
  }

  void Read(uint64_t offset, std::span<std::byte> bytes) override {
    Transfer(offset, bytes.size(), [&](Queue& queue, uint64_t size) {
      queue.Read(bytes.data(), At(offset), size);
    });
  }

  void Copy(uint64_t to, BackendMemory& source, uint64_t from,
            uint64_t most) override {
    const auto& other = static_cast<const RemoteMemory&>(source);
    Transfer(to, other.Within(from, most), [&](Queue& queue, uint64_t size) {
      queue.Copy(At(to), other.At(from), size);
    });
  }

  std::optional<uint64_t> chosen_address() const override { return address_; }

  void SetAddress(uint64_t address) override {
    TryOrEnd("give a buffer its address", [&] {
      internal::Check(polaris_device_set_address(queues_.device().c_handle(),
                                                 buffer_.c_handle(), address));
    });
  }

 private:
  uint64_t Within(uint64_t offset, uint64_t size) const {
    return std::min(size, buffer_.size() - std::min(offset, buffer_.size()));
  }

  // XRT's OpenCL crashes on a failed transfer, or goes on with stale data.
  void Transfer(uint64_t offset, uint64_t size,
                absl::FunctionRef<void(Queue&, uint64_t)> move) {
    size = Within(offset, size);
    if (size == 0) return;
    TryOrEnd("copy a buffer",
             [&] { queues_.Use([&](Queue& queue) { move(queue, size); }); });
  }

  QueuePool& queues_;
  const Buffer buffer_;
  const std::optional<uint64_t> address_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REMOTE_MEMORY_H_
