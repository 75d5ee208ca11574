#include "absl/strings/str_join.h"
#include "server/session/device_list.h"
#include "server/session/session_fixture.h"

namespace polaris::server {
namespace {

class LaunchTest : public SessionFixture {
 protected:
  absl::Status Launch(const std::string& kernel,
                      const std::vector<std::string>& arguments) {
    return Do(Text("run_kernel { kernel: '$0' arguments: [{$1}] }", kernel,
                   absl::StrJoin(arguments, "}, {")));
  }
  static std::string At(uint64_t handle, uint64_t offset = 0) {
    return absl::Substitute("buffer { handle: $0 offset: $1 }", handle, offset);
  }
  // Launches `record` with one argument changed.
  absl::Status RecordWith(size_t index, const std::string& argument) {
    std::vector<std::string> arguments(8, "int_value: 0");
    arguments[0] = At(out_);
    arguments[7] = "raw: '12345678'";
    arguments[index] = argument;
    return Launch("record", arguments);
  }

  const uint64_t out_ = Malloc(4096);
};

TEST_F(LaunchTest, NumbersBecomeTheDeclaredType) {
  ASSERT_THAT(
      Launch("record", {At(out_), "int_value: -128", "float_value: 65535",
                        "int_value: -9223372036854775808",
                        "uint_value: 18446744073709551615", "float_value: 0.1",
                        "int_value: -3", R"(raw: '\1\0\0\0\2\0\0\0')"}),
      IsOk());
  const auto seen = Read<Recorded>(out_);
  EXPECT_EQ(seen.i8, -128);
  EXPECT_EQ(seen.u16, 65535);
  EXPECT_EQ(seen.i64, INT64_MIN);
  EXPECT_EQ(seen.u64, UINT64_MAX);
  EXPECT_EQ(seen.f, 0.1F);
  EXPECT_EQ(seen.d, -3.0);
  EXPECT_EQ(seen.pair.second, 2);
}

TEST_F(LaunchTest, AValueThatDoesNotFitIsRefused) {
  const std::tuple<size_t, std::string, const char*> cases[] = {
      {1, "int_value: 128", "argument 1 (i8) has type int8_t, which cannot"},
      {1, "int_value: -129", "cannot hold -129"},
      {2, "int_value: -1", "cannot hold -1"},
      {2, "uint_value: 65536", "cannot hold 65536"},
      {3, "uint_value: 9223372036854775808", "cannot hold"},
      {3, "float_value: 0.5", "cannot hold 0.5"},
      {3, "float_value: nan", "cannot hold nan"},
      {4, "float_value: 1e300", "cannot hold 1e+300"},
      {5, "float_value: 1e39", "cannot hold 1e+39"},
      {5, "int_value: 16777217", "cannot hold 16777217"},
      {6, "raw: '1234'", "of 8 bytes, but 4 were given"},
      {7, "int_value: 1", "takes 8 raw bytes"},
      {1, "null {}", "cannot hold null"},
      {4, At(out_), "cannot hold a buffer"},
      {0, absl::StrCat("uint_value: ", out_), "a buffer or null, not a number"},
      {0, "raw: '12345678'", "a buffer or null, not raw bytes"},
      {0, At(out_, 4097), "do not fit"},
      {2, "", "argument 2 (u16) has no value"},
  };
  for (const auto& [index, argument, cause] : cases) {
    EXPECT_THAT(RecordWith(index, argument), IsInvalid(cause));
  }
  EXPECT_EQ(Read<Recorded>(out_).pair.first, 0);
}

TEST_F(LaunchTest, TheSizeRuleAndTheCountAreEnforced) {
  const auto add = [&](const std::string& c, const std::string& count) {
    return Launch("krnl_arrayAdd", {At(out_), At(out_), c, count});
  };
  EXPECT_THAT(add(At(out_), "int_value: 1024"), IsOk());
  EXPECT_THAT(add(At(out_), "int_value: 1025"), IsInvalid("needs 4100 bytes"));
  EXPECT_THAT(add(At(out_, 4), "int_value: 1024"),
              IsInvalid("krnl_arrayAdd: argument 2 (c) needs 4096 bytes for "
                        "n_elements=1024, but only 4092 remain in its buffer"));
  EXPECT_THAT(add(At(out_), R"(raw: '\377\377\377\377')"),
              IsInvalid("n_elements=-1"));
  EXPECT_THAT(add("null {}", "int_value: 1"), IsInvalid("not null"));
  EXPECT_THAT(Launch("krnl_arrayAdd", {At(out_)}),
              IsInvalid("takes 4 arguments"));
  EXPECT_THAT(
      Launch("krnl_arrayAdd", std::vector<std::string>(1025, "null {}")),
      IsExhausted("limit of 1024 kernel arguments"));
}

TEST_F(LaunchTest, AMissingKernelOrDeviceOrBankIsNamed) {
  EXPECT_THAT(Launch("no\\nsuch", {At(out_)}),
              Fails(absl::StatusCode::kUnimplemented, R"(kernel "no\nsuch")"));
  EXPECT_THAT(Do(Text("malloc { device: 2 }")), IsInvalid("no device 2"));
  EXPECT_THAT(Do(Text("malloc { bank: 2 }")), IsInvalid("no bank 2"));
}

TEST_F(LaunchTest, TheTenantsQuotaCountsAllDevicesAndFollowsItsSettings) {
  tenant_->Update({.memory = 3 * kMiB});
  const uint64_t other = Malloc(2 * kMiB, "device: 1");
  EXPECT_THAT(Do(Text("malloc { size: 100000 }")),
              IsExhausted("3145728 bytes of device memory for tenant test"));
  ASSERT_THAT(Do(Text("free { handle: $0 }", other)), IsOk());
  EXPECT_THAT(Do(Text("malloc { size: 100000 }")), IsOk());
}

TEST_F(LaunchTest, ATenantSeesAndRunsOnlyItsOwnXclbins) {
  tenant_->Update({.xclbins = {"other"}});
  EXPECT_THAT(Launch("gated", {At(out_)}),
              Fails(absl::StatusCode::kUnimplemented, "no kernel"));
  EXPECT_THAT(Do(Text("run_kernel { kernel: 'gated' xclbin: 'test' }")),
              Fails(absl::StatusCode::kPermissionDenied, "to this tenant"));
  const v1::Device device = ListDevices(CardView{*cards_}, *tenant_).devices(0);
  EXPECT_EQ(device.kernels_size(), 0);
  EXPECT_EQ(device.loaded_xclbin(), "");
  tenant_->Update({.xclbins = {"other", "test"}});
  EXPECT_THAT(Launch("gated", {At(out_)}), IsOk());
}

TEST_F(LaunchTest, ABufferOnAnotherDeviceIsRefused) {
  EXPECT_THAT(Launch("gated", {At(Malloc(4, "device: 1"))}),
              IsInvalid("but the launch is on"));
}

using BusyTimeTest = SessionFixture;

TEST_F(BusyTimeTest, ALaunchThatFailsOnItsUnitCounts) {
  EXPECT_FALSE(Do(Increment(0)).ok());
  EXPECT_EQ(session_->meter().busy_nanoseconds(), 0);
  const uint64_t handle = Malloc(4);
  ASSERT_THAT(cards_->all()[0]->InjectFault(Faults::Kind::kReset, 1), IsOk());
  EXPECT_THAT(Do(Increment(handle)), Fails(absl::StatusCode::kDataLoss, ""));
  EXPECT_GT(session_->meter().busy_nanoseconds(), 0);
  EXPECT_EQ(tenant_->meter().busy_nanoseconds.value(),
            session_->meter().busy_nanoseconds());
}

}  // namespace
}  // namespace polaris::server
