// A real daemon on each back end, with two xclbins that hold krnl_arrayAdd:
//
//   x  two banks of 64 MiB; a and b are wired to DDR[0], and c to DDR[1]
//   y  one bank of 8 MiB
#ifndef TESTS_BACKENDS_FIXTURE_H_
#define TESTS_BACKENDS_FIXTURE_H_

#include <numeric>
#include <optional>

#include "tests/backends/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {

using Ints = std::vector<int>;

// A session with three buffers to add.
class Adder {
 public:
  explicit Adder(size_t count = 1000, std::optional<int> bank = std::nullopt)
      : values(count),
        a(device.Malloc(4 * count, bank)),
        b(device.Malloc(4 * count, bank)),
        c(device.Malloc(4 * count, bank)) {
    std::iota(values.begin(), values.end(), 1);
    queue.Write(a, values.data(), a.size());
    queue.Write(b, values.data(), b.size());
  }

  Ints Read(const Buffer& buffer) {
    Ints read(buffer.size() / 4);
    queue.Read(read.data(), buffer, buffer.size());
    return read;
  }
  std::string Run(const KernelOptions& options) {
    return queue.Run("krnl_arrayAdd", {a, b, c, values.size()}, options);
  }
  // Whether a launch gives the right sums, and leaves its inputs alone.
  bool Adds(const std::string& xclbin) {
    queue.Fill(c, 0xff, c.size());
    Run({xclbin, {}});
    Ints sums = values;
    for (int& sum : sums) sum *= 2;
    return Read(c) == sums && Read(a) == values;
  }

  const Client client;
  const Device device = client.OpenDevice();
  Queue queue = device.CreateQueue();
  Ints values;
  Buffer a, b, c;
};

class BackendFixture : public testing::TestWithParam<Backend> {
 protected:
  explicit BackendFixture(Backend backend = GetParam()) : rig_(backend) {
    xclbin::Metadata x = XclbinOf({"krnl_arrayAdd"});
    for (xclbin::ComputeUnit& unit : x.kernels[0].units) {
      unit.banks = {{0}, {0}, {1}, {}};
    }
    rig_.Add("x", x);
    rig_.Add("y", XclbinOf({"krnl_arrayAdd"}, 1, 8 * kMiB));
  }

  void Start(std::vector<std::string> flags = {}) {
    daemon_.emplace(rig_.Flags(std::move(flags)));
  }
  static DeviceInfo Info() { return Client().ListDevices().at(0); }
  static auto Refused(const std::string& text) {
    return ThrowsError(ErrorCode::kFailedPrecondition, text);
  }

  Rig rig_;
  std::optional<Daemon> daemon_;
};

// For what only a card has.
class XrtFixture : public BackendFixture {
 protected:
  XrtFixture() : BackendFixture(Backend::kXrt) {}

  ModelCards& cards_ = *rig_.cards();
};

#define ON_BOTH_BACKENDS(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(                                        \
      , suite, testing::Values(Backend::kEmulated, Backend::kXrt), \
      [](const auto& each) { return each.index == 0 ? "Emulated" : "Xrt"; })

}  // namespace polaris

#endif  // TESTS_BACKENDS_FIXTURE_H_
