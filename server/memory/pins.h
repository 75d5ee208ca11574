#ifndef SERVER_MEMORY_PINS_H_
#define SERVER_MEMORY_PINS_H_

#include <utility>

#include "absl/container/inlined_vector.h"
#include "server/memory/buffer.h"

namespace polaris::server {

// A buffer that a launch needs in one of some banks of the loaded xclbin.
struct Need {
  // Whoever has the need keeps the buffer alive, for as long as it is pinned
  // too.
  Buffer* buffer;
  BankSet banks;
  // The first argument that it is passed as.
  size_t argument;
  bool written;
};
// No buffer comes twice.
using Needs = absl::InlinedVector<Need, 4>;

// Keeps buffers where they are. For one thread at a time.
class Pins {
 public:
  Pins() = default;
  Pins(Pins&& other) noexcept { *this = std::move(other); }
  Pins& operator=(Pins&& other) noexcept;
  ~Pins() { Release(); }

  // The launch is hung. See Buffer::CheckInService().
  void SetAside();

 private:
  friend class Placer;
  struct Pin {
    Buffer* buffer;
    bool written;
  };

  // Needs the device's mutex.
  void Add(const Need& need);
  void Release();

  absl::InlinedVector<Pin, 4> pins_;
  bool set_aside_ = false;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_PINS_H_
