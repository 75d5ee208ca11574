// The model itself, under XRT as programs use it. It must refuse what the
// driver refuses, and let XRT's traps bite, or passing above it means little.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "tests/xrt/card_test.h"
#include "tests/xrt/direct.h"
#include "virtual_card/xocl.h"

namespace polaris::server::xrt_backend {
namespace {

namespace xocl = virtual_card::xocl;

// From 2.16 on, XRT drops the driver's refusal of a sync or a copy.
bool XrtHidesRefusals() { return FindXrt()->IsAtLeast(16); }

// Returns the errno that XRT throws, or 0.
int ErrorOfSync(xrt::bo& buffer, size_t size, size_t offset) {
  try {
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE, size, offset);
    return 0;
  } catch (const std::system_error& thrown) {
    return thrown.code().value();
  }
}

int Fetch(xrt::bo& buffer, size_t index = 0) {
  buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  return buffer.map<int*>()[index];
}

// A descriptor of the card, with no XRT above it. Calls return an errno.
class RawClient {
 public:
  ~RawClient() { close(descriptor_); }

  int Load(const xclbin::Image& xclbin, bool force) const {
    xocl::LoadXclbin call{};
    call.file =
        reinterpret_cast<const xclbin::FileHeader*>(xclbin.bytes.data());
    call.flags = force ? xocl::LoadXclbin::kForce : 0;
    return Call(xocl::Call::kLoadXclbin, &call);
  }

  int OpenUnit(const xclbin::Image& xclbin) const {
    xocl::ChangeContext call{};
    call.xclbin_uuid = xclbin.metadata.uuid;
    call.exclusive = 1;
    return Call(xocl::Call::kChangeContext, &call);
  }

  int Allocate() const {
    xocl::CreateBuffer call{};
    call.size = kPageSize;
    return Call(xocl::Call::kCreateBuffer, &call);
  }

 private:
  int Call(xocl::Call kind, void* argument) const {
    const xocl::Generation generation = *xocl::GenerationOf(*FindXrt());
    uint32_t number = 0;
    while (xocl::CallNumbered(number, generation) != kind) ++number;
    return ioctl(descriptor_, _IO('d', number), argument) == 0 ? 0 : errno;
  }

  const int descriptor_ = open("/dev/dri/renderD900", O_RDWR);
};

class Model : public testing::Test {
 protected:
  // Unit n of `increment` reaches only bank n, and bank 2 is unused.
  void SetUp() override {
    Cards().Plug(0, {.copy_engine = true});
    metadata_.banks.push_back(
        {"DDR[2]", kBankSize, xclbin::Bank::Kind::kDdr, false});
    auto& units = metadata_.kernels[IndexOf(metadata_, "increment")].units;
    units[0].banks[0] = {0};
    units[1].banks[0] = {1};
    card_.emplace(*ModelCards::Xclbin(metadata_));
  }

  xrt::bo Holding(int value, uint32_t bank = 0) {
    xrt::bo buffer = card_->Buffer(kPageSize, bank);
    std::fill_n(buffer.map<int*>(), kPageSize / sizeof(int), value);
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    return buffer;
  }

  xclbin::Metadata metadata_ = Usual();
  std::optional<DirectCard> card_;
};

TEST_F(Model, KernelsSeeOnlyWhatWasSynced) {
  xrt::bo x = Holding(1);
  *x.map<int*>() = 100;
  card_->Kernel("increment")(x).wait();
  EXPECT_EQ(*x.map<int*>(), 100);
  EXPECT_EQ(Fetch(x), 2);
}

TEST_F(Model, MemoryIsDirtyAndFinite) {
  xrt::bo all = card_->Buffer(kBankSize, 0);
  EXPECT_NE(Fetch(all), 0);
  EXPECT_ANY_THROW(card_->Buffer(kPageSize, 0));
  EXPECT_ANY_THROW(card_->Buffer(kPageSize, 2));
  all.map<int*>()[5000] = 77;
  all.sync(XCL_BO_SYNC_BO_TO_DEVICE, 4, 4 * 5000);
  all = {};
  all = card_->Buffer(kBankSize, 0);
  EXPECT_EQ(Fetch(all, 5000), 77);
  const uint64_t syncs = Cards().counts().syncs;
  EXPECT_EQ(ErrorOfSync(all, 2, kBankSize - 1),
            XrtHidesRefusals() ? 0 : EINVAL);
  EXPECT_EQ(Cards().counts().syncs, syncs);
}

TEST_F(Model, AUnitCannotReachABankThatItIsNotWiredTo) {
  const xrt::bo x = Holding(1, 1);
  EXPECT_EQ(card_->Kernel("increment:{increment_1}")(x.address()).wait(),
            ERT_CMD_STATE_ERROR);
  EXPECT_EQ(card_->Kernel("increment:{increment_2}")(x.address()).wait(),
            ERT_CMD_STATE_COMPLETED);
}

TEST_F(Model, CommandsQueueForTheUnitsOfTheirMask) {
  xrt::kernel gated = card_->Kernel("gated");
  std::vector<xrt::bo> buffers;
  std::vector<xrt::run> runs;
  runs.reserve(5);
  Cards().Hang("gated");
  for (int i = 0; i < 5; ++i) {
    runs.push_back(gated(buffers.emplace_back(Holding(i))));
  }
  EXPECT_EQ(runs[0].wait(10), ERT_CMD_STATE_TIMEOUT);
  Cards().Release();
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(runs[i].wait(), ERT_CMD_STATE_COMPLETED);
    EXPECT_EQ(Fetch(buffers[i]), i + 1);
  }
}

TEST_F(Model, TheEngineRefusesWhatIsNotAligned) {
  xrt::bo to = Holding(1);
  const uint64_t copies = Cards().counts().engine_copies;
  to.copy(Holding(2), 64, 0, 64);
  to.copy(Holding(3), 64, 0, 132);
  EXPECT_EQ(Cards().counts().engine_copies, copies + 1);
  EXPECT_EQ(Fetch(to, 16), 2);
  // An XRT that sees the refusal goes through the host instead.
  EXPECT_EQ(Fetch(to, 33), XrtHidesRefusals() ? 1 : 3);
}

TEST_F(Model, XrtLosesTheOutputOfABufferInTheWrongBank) {
  xrt::bo x = Holding(1, 1);
  EXPECT_EQ(card_->Kernel("increment:{increment_1}")(x).wait(),
            ERT_CMD_STATE_COMPLETED);
  EXPECT_EQ(Fetch(x), 1);
}

TEST_F(Model, AnXclbinInUseCannotBeReplaced) {
  card_.reset();
  RawClient client;
  const auto same = ModelCards::Xclbin(metadata_);
  const auto other = ModelCards::Xclbin(NoHelpers());
  const uint64_t loads = Cards().counts().loads;
  EXPECT_EQ(client.Load(*same, /*force=*/false), 0);
  EXPECT_EQ(Cards().counts().loads, loads);
  EXPECT_EQ(client.Load(*same, /*force=*/true), 0);
  EXPECT_EQ(Cards().counts().loads, loads + 1);
  {
    RawClient holder;
    EXPECT_EQ(holder.OpenUnit(*other), EBUSY);
    EXPECT_EQ(holder.OpenUnit(*same), 0);
    EXPECT_EQ(client.OpenUnit(*same), EBUSY);
    EXPECT_EQ(client.Load(*same, /*force=*/false), 0);
    EXPECT_EQ(client.Load(*other, /*force=*/false), EBUSY);
  }
  {
    RawClient holder;
    EXPECT_EQ(holder.Allocate(), 0);
    EXPECT_EQ(client.Load(*other, /*force=*/false), EPERM);
  }
  EXPECT_EQ(client.Load(*other, /*force=*/false), 0);
}

}  // namespace
}  // namespace polaris::server::xrt_backend
