// A client for chaos_test.cc. On two threads of one session it runs random
// commands, and checks every byte that it reads against a model.
//
//   model_client SEED LEASE_SECONDS MEAN_PAUSE_MICROSECONDS REPORT_FILE
//
// At the first SIGTERM it checks and frees all its buffers, and writes its
// totals to the file. Its session stays open until the second, so that memory
// from a Malloc that ran twice would show. Any failure ends it with status 1.
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <thread>

#include "base/rect.h"
#include "polaris/client.h"

namespace polaris {
namespace {

constexpr uint64_t kSizes[] = {64,         4 * kKiB, 100 * kKiB,
                               300 * kKiB, kMiB,     5 * kMiB};
constexpr uint64_t kLargest = 5 * kMiB;
constexpr uint64_t kMostAdded = 4096;

std::atomic<bool> stopping = false;
std::atomic<uint64_t> commands = 0;
std::atomic<uint64_t> launches = 0;
std::atomic<uint64_t> bytes_checked = 0;

void Require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error(failure);
}

// A daemon that fails to answer within a few seconds counts as absent.
Client Connect(const ClientOptions& options) {
  for (int tries = 1;; ++tries) {
    try {
      return Client(options);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable || tries == 15) throw;
    }
  }
}

class Model {
 public:
  Model(const Device& device, uint64_t seed)
      : device_(device), random_(seed), queue_(device.CreateQueue()) {
    for (size_t i = 0; i < noise_.size(); i += sizeof(uint64_t)) {
      const uint64_t word = random_();
      std::memcpy(&noise_[i], &word, sizeof(word));
    }
    for (Slot& slot : slots_) Allocate(slot);
  }

  void Step() {
    Slot& slot = slots_[UpTo(slots_.size() - 1)];
    Slot& other = slots_[UpTo(slots_.size() - 1)];
    ++commands;
    const uint64_t choice = UpTo(99);
    if (choice < 10) {
      Release(slot);
      Allocate(slot);
    } else if (choice < 35) {
      Write(slot);
    } else if (choice < 55) {
      Read(slot, Rows(slot.bytes.size()));
    } else if (choice < 60) {
      Copy(slot, other);
    } else if (choice < 65) {
      Overrun(slot);
    } else {
      Add(slot, other);
    }
  }

  void Finish() {
    for (Slot& slot : slots_) Release(slot);
  }

  uint64_t UpTo(uint64_t most) { return random_() % (most + 1); }

 private:
  struct Slot {
    Buffer buffer;
    std::string bytes;
  };

  // Often the same bytes as before, so that a late chunk would be noticed.
  Rect Rows(uint64_t room) {
    if (UpTo(3) == 0) return Rect::Flat(0, room);
    const uint64_t height = UpTo(1) == 0 ? 1 : 1 + UpTo(room / 1024);
    const uint64_t pitch = 1 + UpTo(room / height - 1);
    const uint64_t width = pitch - UpTo(std::min<uint64_t>(pitch - 1, 8));
    return {UpTo(room - height * pitch), width, height, pitch};
  }

  void Allocate(Slot& slot) {
    slot.bytes.assign(kSizes[UpTo(std::size(kSizes) - 1)], '\0');
    slot.buffer = device_.Malloc(slot.bytes.size());
  }

  // Unlike the destructor, Free() reports one that ran twice.
  void Release(Slot& slot) {
    Read(slot, Rect::Flat(0, slot.bytes.size()));
    std::vector<Buffer> buffers;
    buffers.push_back(std::move(slot.buffer));
    queue_.Free(std::move(buffers));
  }

  void Write(Slot& slot) {
    const Rect to = Rows(slot.bytes.size());
    const char* from = &noise_[UpTo(noise_.size() - to.size())];
    queue_.Write2D(slot.buffer.At(to.offset), to.pitch, from, to.width,
                   to.width, to.height);
    for (uint64_t row = 0; row < to.height; ++row) {
      std::memcpy(&slot.bytes[to.RowOffset(row)], from + row * to.width,
                  to.width);
    }
  }

  void Read(Slot& slot, const Rect& from) {
    std::string host(from.size(), '?');
    queue_.Read2D(host.data(), from.width, slot.buffer.At(from.offset),
                  from.pitch, from.width, from.height);
    for (uint64_t row = 0; row < from.height; ++row) {
      Require(std::memcmp(&host[row * from.width],
                          &slot.bytes[from.RowOffset(row)], from.width) == 0,
              "a byte is wrong");
    }
    bytes_checked += host.size();
  }

  // Within one buffer, this gives other bytes if it runs twice.
  void Copy(Slot& to, Slot& from) {
    const uint64_t size = UpTo(std::min(to.bytes.size(), from.bytes.size()));
    const uint64_t offset = UpTo(to.bytes.size() - size);
    queue_.Copy(to.buffer.At(offset), from.buffer, size);
    std::memmove(&to.bytes[offset], from.bytes.data(), size);
  }

  // A copy that is one byte too long is refused, and changes nothing.
  void Overrun(Slot& slot) {
    const uint64_t size = slot.bytes.size();
    std::string host(size, '?');
    try {
      if (UpTo(1) == 0) {
        queue_.Write(slot.buffer.At(1), host.data(), size);
      } else {
        queue_.Read(host.data(), slot.buffer.At(1), size);
      }
      Require(false, "a copy past the end succeeded");
    } catch (const Error& error) {
      if (std::strstr(error.what(), "do not fit") == nullptr) throw;
    }
    Require(host == std::string(size, '?'), "a refused copy wrote something");
  }

  // sum += term, which shows whether it ran once, twice or never.
  void Add(Slot& sum, Slot& term) {
    const uint64_t count =
        std::min({sum.bytes.size() / 4, term.bytes.size() / 4, kMostAdded});
    queue_.Run("krnl_arrayAdd", {sum.buffer, term.buffer, sum.buffer, count});
    for (uint64_t at = 0; at < 4 * count; at += 4) {
      uint32_t a = 0;
      uint32_t b = 0;
      std::memcpy(&a, &sum.bytes[at], 4);
      std::memcpy(&b, &term.bytes[at], 4);
      a += b;
      std::memcpy(&sum.bytes[at], &a, 4);
    }
    ++launches;
    if (UpTo(1) == 0) Read(sum, Rect::Flat(0, 4 * count));
  }

  const Device device_;
  std::mt19937_64 random_;
  Queue queue_;
  std::string noise_ = std::string(kLargest + kMiB, '\0');
  std::array<Slot, 3> slots_;
};

template <typename Work>
void OrDie(const char* seed, Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the client with seed %s: %s\n", seed, error.what());
    std::_Exit(1);
  }
}

void Main(char** argv) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  const ClientOptions options{"", std::chrono::seconds(std::stoi(argv[2]))};
  const uint64_t mean_pause = std::stoull(argv[3]);
  const Device device = Connect(options).OpenDevice();
  const auto work = [&](uint64_t seed) {
    OrDie(argv[1], [&] {
      Model model(device, seed);
      while (!stopping) {
        model.Step();
        if (model.UpTo(199) == 0) Connect(options).ListDevices();
        std::this_thread::sleep_for(
            std::chrono::microseconds(model.UpTo(2 * mean_pause)));
      }
      model.Finish();
    });
  };
  int signal = 0;
  {
    const std::jthread first(work, 2 * std::stoull(argv[1]));
    const std::jthread second(work, 2 * std::stoull(argv[1]) + 1);
    sigwait(&term, &signal);
    stopping = true;
  }
  std::ofstream(argv[4]) << commands << ' ' << launches << ' ' << bytes_checked
                         << '\n';
  sigwait(&term, &signal);
}

}  // namespace
}  // namespace polaris

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  polaris::OrDie(argv[1], [argv] { polaris::Main(argv); });
}
