// Random memory operations through a real daemon, against arrays of bytes.
// Launches among them move buffers between banks, and reprogram the devices.
#include <algorithm>

#include "base/rect.h"
#include "tests/backends/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

// Above the sizes of a slab buffer, an inline copy, a chunk and a step.
constexpr uint64_t kLargest = 5 * kMiB;

class Model {
 public:
  Model(const Client& client, uint64_t seed)
      : client_(client),
        random_(seed),
        queue_(client.OpenDevice().CreateQueue()) {
    for (Slot& slot : slots_) Reallocate(slot);
  }

  void Step() {
    Slot& slot = Pick();
    switch (random_.Between(0, 9)) {
      case 0:
        Compare(slot);
        return Reallocate(slot);
      case 1:
        return Fill(slot);
      case 2:
      case 3:
        return Write(slot);
      case 4:
      case 5:
        return Read(slot);
      case 6:
        return Launch(slot);
      default:
        return Copy(slot, random_.OneIn(2) ? slot : Pick());
    }
  }

  void CompareAll() {
    for (Slot& slot : slots_) Compare(slot);
  }

 private:
  struct Slot {
    int device = 0;
    Buffer buffer;
    std::string bytes;
  };

  Slot& Pick() { return slots_[random_.Between(0, slots_.size() - 1)]; }

  void Compare(Slot& slot) {
    ASSERT_TRUE(ReadAll(queue_, slot.buffer) == slot.bytes);
  }

  void Reallocate(Slot& slot) {
    slot.bytes.assign(random_.OneIn(4) ? kLargest : random_.Skewed(kLargest),
                      '\0');
    slot.device = static_cast<int>(random_.Between(0, 1));
    slot.buffer = client_.OpenDevice(slot.device).Malloc(slot.bytes.size());
  }

  // Doubles some of its words.
  void Launch(Slot& slot) {
    if (random_.OneIn(10)) xclbin_ = random_.OneIn(2) ? "builtin" : "small";
    const uint64_t words = slot.bytes.size() / 4;
    const uint64_t first = random_.Skewed(words);
    const uint64_t count = random_.Skewed(words - first);
    const Location at = slot.buffer.At(4 * first);
    client_.OpenDevice(slot.device)
        .CreateQueue()
        .Run("krnl_arrayAdd", {at, at, at, count},
             {xclbin_,
              {random_.OneIn(2) ? "krnl_arrayAdd_1" : "krnl_arrayAdd_2"}});
    auto* values = reinterpret_cast<uint32_t*>(slot.bytes.data()) + first;
    for (uint64_t i = 0; i < count; ++i) values[i] *= 2;
  }

  // A shape that fits in `room` bytes.
  Rect Shape(uint64_t room) {
    const uint64_t size =
        random_.OneIn(2) ? random_.Between(0, room) : random_.Skewed(room);
    const uint64_t height =
        random_.OneIn(2) ? 1 : 1 + random_.Skewed(size / 64);
    return {0, size / height, height, size / height};
  }

  // The shape somewhere in `room` bytes; now and then one byte too far.
  Rect Place(Rect rect, uint64_t room) {
    if (!random_.OneIn(3)) {
      rect.pitch += random_.Skewed((room - rect.size()) / rect.height);
    }
    const uint64_t last = room - rect.end();
    rect.offset = random_.OneIn(20) ? last + 1 : random_.Skewed(last);
    return rect;
  }

  Rect OnHost(Rect rect) {
    rect.offset = random_.Between(0, 7);
    rect.pitch = rect.width + random_.Between(0, 1) * random_.Skewed(20);
    return rect;
  }

  // Returns whether the call should have changed anything.
  template <typename Call>
  static bool Expect(bool fits, Call call) {
    if (fits) {
      call();
    } else {
      EXPECT_THAT(call, ThrowsError(ErrorCode::kInvalidArgument, "do not fit"));
    }
    return fits;
  }

  // `source` is a copy, which is the temporary that overlapping rows need.
  static void CopyRows(std::string& target, const Rect& to,
                       const std::string source,  // NOLINT(performance-*)
                       const Rect& from) {
    for (uint64_t row = 0; !to.empty() && row < to.height; ++row) {
      source.copy(&target[to.RowOffset(row)], to.width, from.RowOffset(row));
    }
  }

  void Fill(Slot& slot) {
    const uint64_t room = slot.bytes.size();
    const Rect to = Place(Rect::Flat(0, Shape(room).size()), room);
    const uint8_t value = random_.OneIn(2) ? 0 : random_.Between(1, 255);
    if (Expect(to.end() <= room, [&] {
          queue_.Fill(slot.buffer.At(to.offset), value, to.width);
        })) {
      std::fill_n(slot.bytes.begin() + to.offset, to.width, value);
    }
  }

  void Write(Slot& slot) {
    const uint64_t room = slot.bytes.size();
    const Rect to = Place(Shape(room), room);
    const Rect from = OnHost(to);
    const std::string host = random_.Bytes(from.end());
    if (Expect(to.end() <= room, [&] {
          queue_.Write2D(slot.buffer.At(to.offset), to.pitch,
                         &host[from.offset], from.pitch, to.width, to.height);
        })) {
      CopyRows(slot.bytes, to, host, from);
    }
  }

  void Read(Slot& slot) {
    const uint64_t room = slot.bytes.size();
    const Rect from = Place(Shape(room), room);
    const Rect to = OnHost(from);
    std::string host(to.end() + 8, '#');
    std::string expected = host;
    if (Expect(from.end() <= room, [&] {
          queue_.Read2D(&host[to.offset], to.pitch, slot.buffer.At(from.offset),
                        from.pitch, to.width, to.height);
        })) {
      CopyRows(expected, to, slot.bytes, from);
    }
    ASSERT_TRUE(host == expected);
  }

  void Copy(Slot& target, Slot& source) {
    const Rect shape =
        Shape(std::min(target.bytes.size(), source.bytes.size()));
    const Rect to = Place(shape, target.bytes.size());
    const Rect from = Place(shape, source.bytes.size());
    if (Expect(to.end() <= target.bytes.size() &&
                   from.end() <= source.bytes.size(),
               [&] {
                 queue_.Copy2D(target.buffer.At(to.offset), to.pitch,
                               source.buffer.At(from.offset), from.pitch,
                               to.width, to.height);
               })) {
      CopyRows(target.bytes, to, source.bytes, from);
    }
  }

  const Client& client_;
  Random random_;
  Queue queue_;
  std::string xclbin_ = "builtin";
  std::array<Slot, 6> slots_;
};

TEST(MemoryModel, ConcurrentQueuesOnTwoDevicesAgreeWithArraysOfBytes) {
  Rig rig(ChosenBackend(), /*devices=*/2);
  // Too small for all buffers, and with no fill or copy kernel.
  xclbin::Metadata small = XclbinOf({"krnl_arrayAdd"}, 2, 12 * kMiB);
  small.kernels[0].units[0].banks = {{0}, {0}, {0}, {}};
  small.kernels[0].units[1].banks = {{1}, {1}, {1}, {}};
  rig.Add("small", small);
  const Daemon daemon(rig.WithBuiltins().Flags({"--emulated_banks=2"}));
  const Client client;
  {
    std::vector<std::jthread> threads;
    for (uint64_t seed = 1; seed <= 3; ++seed) {
      threads.emplace_back([&client, seed] {
        Model model(client, seed);
        for (int step = 0;
             step < 1000 / kSlowdown && !testing::Test::HasFailure(); ++step) {
          SCOPED_TRACE(testing::Message()
                       << "seed " << seed << ", step " << step);
          model.Step();
        }
        model.CompareAll();
      });
    }
  }
  EXPECT_EQ(daemon.Used(), 0);
}

}  // namespace
}  // namespace polaris
