// A kernel with no size rule reaches no other tenant, on XRT above the driver
// model.
#include <array>
#include <thread>
#include <vector>

#include "tests/backends/tenants_rig.h"
#include "tests/support/test_kernels.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using server::MarkedWord;
using Words = std::vector<uint32_t>;

// Each unit of `rampage` reaches one of two banks, and those of krnl_arrayAdd
// the first or both.
xclbin::Metadata Rampaging() {
  xclbin::Metadata xclbin = XclbinOf({"krnl_arrayAdd", "rampage"}, 2, 8 * kMiB);
  xclbin.kernels[0].units[0].banks = {{0}, {0}, {0}, {}};
  xclbin.kernels[1].units[0].banks = {{0}, {}};
  xclbin.kernels[1].units[1].banks = {{1}, {}};
  return xclbin;
}

// One session, whose buffers hold only words that are marked as its tenant's.
class Owner {
 public:
  Owner(const TenantsRig& rig, int tenant, uint64_t seed = 1)
      : device(rig.Open(tenant)), tenant_(tenant), random_(seed) {}

  Buffer Holding(const Words& words, std::optional<int> bank = std::nullopt) {
    Buffer buffer = device.Malloc(4 * words.size(), bank);
    queue.Write(buffer, words.data(), buffer.size());
    return buffer;
  }
  Words Read(const Buffer& buffer) {
    Words words(buffer.size() / 4);
    queue.Read(words.data(), buffer, buffer.size());
    return words;
  }
  Words Marked(size_t count) {
    return Words(count, MarkedWord(tenant_, random_.Between(0, 255)));
  }
  // Returns how many words of other tenants the kernel has seen.
  uint32_t Rampage(int unit, const std::string& xclbin = "x") {
    const Buffer out = device.Malloc(4);
    queue.Run("rampage", {out, tenant_},
              {xclbin, {absl::StrCat("rampage_", unit)}});
    return Read(out)[0];
  }

  // A tenant that never rampages can also trust its memory to be zero.
  void Step(bool rampages) {
    auto& [buffer, model] = slots_[random_.Between(0, slots_.size() - 1)];
    const uint64_t choice = model.empty() ? 0 : random_.Between(0, 4);
    if (choice == 0) {
      model = Marked(64 + random_.Skewed(100'000));
      buffer = device.Malloc(4 * model.size());
      if (!rampages) {
        ASSERT_TRUE(Read(buffer) == Words(model.size()));
      }
      queue.Write(buffer, model.data(), buffer.size());
    } else if (choice == 1) {
      ASSERT_TRUE(Read(buffer) == model);
    } else if (choice == 2) {
      const Words part = Marked(random_.Between(1, model.size()));
      queue.Write(buffer, part.data(), 4 * part.size());
      std::ranges::copy(part, model.begin());
    } else if (choice == 3 || !rampages) {
      const Buffer zeros = Holding(Words(model.size()));
      const Buffer sum = device.Malloc(buffer.size());
      queue.Run("krnl_arrayAdd", {buffer, zeros, sum, model.size()});
      ASSERT_TRUE(Read(sum) == model);
    } else {
      ASSERT_EQ(Rampage(random_.Between(1, 2)), 0);
    }
  }

  const Device device;
  Queue queue = device.CreateQueue();

 private:
  const int tenant_;
  Random random_;
  std::array<std::pair<Buffer, Words>, 4> slots_;
};

class XrtIsolationTest : public testing::TestWithParam<Backend> {
 protected:
  TenantsRig rig_{Rampaging(), GetParam()};
};

TEST_P(XrtIsolationTest, TenantsKeepTheirBytesWhileOthersScanAndScribble) {
  std::vector<std::jthread> threads;
  for (int tenant = 1; tenant <= TenantsRig::kTenants; ++tenant) {
    threads.emplace_back([this, tenant] {
      Owner owner(rig_, tenant, /*seed=*/tenant);
      for (int step = 0; step < 600 / kSlowdown && !HasFailure(); ++step) {
        owner.Step(/*rampages=*/tenant <= 2);
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, XrtIsolationTest,
                         testing::Values(Backend::kXrt,
                                         Backend::kXrtWithCopyEngine));

// This also shows that the kernel can find what it looks for.
TEST(XrtIsolation, ATenantsOwnSessionsAreNotKeptApartAndCostNoMove) {
  TenantsRig rig(Rampaging());
  Owner owner(rig, 1);
  ASSERT_EQ(owner.Rampage(1), 0);
  Owner colleague(rig, 1);
  const Words words(100'000, MarkedWord(9, 0));
  const Buffer buffer = colleague.Holding(words, /*bank=*/0);
  const uint64_t before = rig.cards().counts().bytes_from_device;
  EXPECT_GT(owner.Rampage(1), 1000);
  EXPECT_EQ(rig.cards().counts().bytes_from_device - before, 4);
}

TEST(XrtIsolation, OnlyTheBanksThatTheUnitReachesAreEmptied) {
  TenantsRig rig(Rampaging());
  Owner ann(rig, 1);
  Owner bob(rig, 2);
  const Buffer x = bob.Holding({0});
  bob.queue.Run("krnl_arrayAdd", {x, x, x, 1}, {"", {"krnl_arrayAdd_1"}});
  const Words words = bob.Marked(kMiB / 2);
  const Buffer far = bob.Holding(words, /*bank=*/1);
  EXPECT_EQ(ann.Rampage(1), 0);
  const auto saved = [&] { return rig.Open(1).info().saved_bytes; };
  EXPECT_EQ(saved(), kMiB);
  EXPECT_EQ(ann.Rampage(2), 0);
  EXPECT_EQ(saved(), 3 * kMiB);
  EXPECT_TRUE(bob.Read(far) == words);
}

TEST(XrtIsolation, WhileAnUploadIsLoadedNoBankTakesAnotherTenantsBuffer) {
  TenantsRig rig(Rampaging());
  Owner ann(rig, 1);
  Owner bob(rig, 2);
  const std::string file =
      ModelCards::Xclbin(XclbinOf({"krnl_arrayAdd"}))->bytes;
  const std::string upload =
      ann.device.AddXclbin(file.data(), file.size()).name;
  ann.queue.Run("krnl_arrayAdd", {nullptr, nullptr, nullptr, 0}, {upload, {}});
  // Longer than an idle tenant holds banks that its launches have used.
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  const Buffer buffer = bob.Holding(bob.Marked(kMiB), /*bank=*/1);
  EXPECT_EQ(rig.Open(1).info().saved_bytes, buffer.size());
  EXPECT_EQ(ann.device.Malloc(kMiB, 1).size(), kMiB);
}

TEST(XrtIsolation, ANullArgumentLeadsToNobodysData) {
  TenantsRig rig(Rampaging());
  Owner ann(rig, 1);
  Owner bob(rig, 2);
  const KernelOptions first{"", {"krnl_arrayAdd_1"}};
  // It would be at address 0, as the first buffer of the first bank.
  const Buffer own = ann.Holding(ann.Marked(20'000));
  ann.queue.Run("krnl_arrayAdd", {own, own, own, 0}, first);
  const Buffer theirs = bob.Holding(bob.Marked(20'000), /*bank=*/0);
  constexpr size_t kCount = 200'000;
  const Buffer zeros = ann.device.Malloc(4 * kCount);
  const Buffer out = ann.device.Malloc(4 * kCount);

  ann.queue.Run("krnl_arrayAdd", {nullptr, zeros, out, 1000}, first);
  EXPECT_TRUE(ann.Read(out) == Words(kCount));
  // The rule lets this one read on from there, so it counts as unchecked.
  ann.queue.Run("krnl_arrayAdd", {nullptr, zeros, out, kCount}, first);
  EXPECT_EQ(std::ranges::count(ann.Read(out), bob.Read(theirs)[0]), 0);
}

TEST(XrtIsolation, PrintfWritesToNobodysDataAndLeavesNothing) {
  xclbin::Metadata xclbin = Rampaging();
  xclbin.kernels[0].prints = true;
  xclbin.kernels[0].hidden = {
      {"printf_buffer", xclbin::Parameter::Kind::kUint, 8, "uint"}};
  TenantsRig rig(xclbin);
  Owner ann(rig, 1);
  const KernelOptions first{"", {"krnl_arrayAdd_1"}};
  const Words words = ann.Marked(20'000);
  const Buffer own = ann.Holding(words);
  ann.queue.Run("krnl_arrayAdd", {own, own, own, 0}, first);
  EXPECT_TRUE(ann.Read(own) == words);

  // Through a null pointer, it reads the bank from its start.
  constexpr size_t kCount = kMiB / 4;
  Owner bob(rig, 2);
  const Buffer zeros = bob.device.Malloc(4 * kCount);
  const Buffer out = bob.device.Malloc(4 * kCount);
  bob.queue.Run("krnl_arrayAdd", {nullptr, zeros, out, kCount},
                {"", {"krnl_arrayAdd_2"}});
  const uint32_t printed = kPrintedByte * 0x01010101U;
  // At most what its own launch has printed.
  EXPECT_LE(std::ranges::count(bob.Read(out), printed), 2048 / 4);
}

}  // namespace
}  // namespace polaris
