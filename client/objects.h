// What stands behind the handles of polaris/c_api.h. Each class does what its
// namesake in polaris/client.h promises. Failures throw polaris::Error.
#ifndef CLIENT_OBJECTS_H_
#define CLIENT_OBJECTS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "polaris/types.h"

namespace polaris::internal {

class Connection;
class HostHeap;
class Pool;
class QueueCall;
struct Task;

class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  uint64_t size() const { return size_; }

  Location At(uint64_t offset) const {
    return Location({daemon_, handle_, offset});
  }
  operator Location() const { return At(0); }  // NOLINT(*-explicit-*)

  // If this throws, the buffer is as it was.
  void FreeAsync();

 private:
  friend struct Access;

  std::shared_ptr<Connection> connection_;
  uint64_t daemon_ = 0;
  uint64_t handle_ = 0;
  uint64_t size_ = 0;
};

class HostBuffer {
 public:
  HostBuffer() = default;
  HostBuffer(HostBuffer&& other) noexcept;
  HostBuffer& operator=(HostBuffer&& other) noexcept;
  ~HostBuffer();

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  friend class Device;

  std::shared_ptr<HostHeap> heap_;
  // It does not keep the session open.
  std::weak_ptr<Connection> connection_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

class Event {
 public:
  void Wait() const;
  bool WaitFor(std::chrono::nanoseconds limit) const;
  void Notify(std::function<void()> callback) const;
  // It lasts as long as the event.
  const LaunchInfo& launch() const;

 private:
  friend struct Access;
  friend class QueueCall;
  friend class Queue;

  std::shared_ptr<Task> task_;
};

// Whether a call of a queue waits for its command, or only queues it.
enum class Manner { kWait, kAsync };

class Queue {
 public:
  using enum Manner;

  Queue(Queue&& other) noexcept;
  Queue& operator=(Queue&& other) noexcept;
  ~Queue();

  Event Write(Location to, const void* from, size_t size,
              Manner manner = kWait) {
    return Write2D(to, size, from, size, size, 1, manner);
  }
  Event Read(void* to, Location from, size_t size, Manner manner = kWait) {
    return Read2D(to, size, from, size, size, 1, manner);
  }
  Event Copy(Location to, Location from, size_t size, Manner manner = kWait) {
    return Copy2D(to, size, from, size, size, 1, manner);
  }
  Event Fill(Location to, uint8_t value, size_t size, Manner manner = kWait);

  Event Write2D(Location to, size_t to_pitch, const void* from,
                size_t from_pitch, size_t width, size_t height,
                Manner manner = kWait);
  Event Read2D(void* to, size_t to_pitch, Location from, size_t from_pitch,
               size_t width, size_t height, Manner manner = kWait);
  Event Copy2D(Location to, size_t to_pitch, Location from, size_t from_pitch,
               size_t width, size_t height, Manner manner = kWait);

  void WriteRows(Location to, size_t to_pitch, const void* const* from,
                 size_t width, size_t height);
  void ReadRows(void* const* to, Location from, size_t from_pitch, size_t width,
                size_t height);

  Event Run(std::string_view kernel, const std::vector<Argument>& arguments,
            const KernelOptions& options = {}, Manner manner = kWait);

  void WaitFor(const Event& event);
  void Free(std::vector<Buffer> buffers);
  Event Finish(Manner manner = kWait);

 private:
  friend struct Access;
  friend class QueueCall;
  struct State;
  explicit Queue(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

class Device {
 public:
  const DeviceInfo& info() const { return *info_; }

  Buffer Malloc(uint64_t size, std::optional<int> bank = std::nullopt) const;
  Buffer MallocFor(uint64_t size, std::string_view kernel, int argument,
                   const KernelOptions& options = {}) const;
  HostBuffer MallocHost(size_t size) const;
  XclbinInfo AddXclbin(const void* data, size_t size) const;
  Queue CreateQueue() const;
  void InjectFault(Fault fault, int at_launch) const;

 private:
  friend struct Access;
  Device() = default;

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<const DeviceInfo> info_;
};

class Client {
 public:
  explicit Client(const ClientOptions& options);

  std::vector<DeviceInfo> ListDevices() const;
  int device_count() const;
  Device OpenDevice(int id) const;
  bool lost() const;

 private:
  std::shared_ptr<Pool> pool_;
};

}  // namespace polaris::internal

#endif  // CLIENT_OBJECTS_H_
