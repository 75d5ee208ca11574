// The fixture, the conformance suite above the model, and finding cards.
#include "tests/xrt/card_test.h"

#include <algorithm>
#include <cstdlib>

#include "server/device/emulated/emulated_device.h"
#include "server/device/xrt/installation.h"
#include "tests/support/test_kernels.h"

namespace polaris::server::xrt_backend {

ModelCards& Cards() {
  static ModelCards cards({.cards = 2});
  [[maybe_unused]] static const bool exported = (cards.Export(), true);
  return cards;
}

DeviceOpener ModelOpener(const std::string& bdf, Options options) {
  options.process.program = "server/device/xrt/polaris-card";
  return CardOpener(bdf, options);
}

xclbin::Metadata With(const std::set<std::string>& kernels) {
  xclbin::Metadata xclbin = emulated::Describe(TestKernels(), 2, kBankSize);
  std::erase_if(xclbin.kernels, [&](const xclbin::Kernel& kernel) {
    return !kernels.contains(kernel.name);
  });
  return xclbin;
}

xclbin::Metadata Usual() {
  return With(
      {"krnl_arrayAdd", "krnl_fill", "krnl_copy2d", "gated", "increment"});
}

xclbin::Metadata NoHelpers() { return With({"krnl_arrayAdd"}); }

size_t IndexOf(const xclbin::Metadata& xclbin, const std::string& kernel) {
  return std::ranges::find(xclbin.kernels, kernel, &xclbin::Kernel::name) -
         xclbin.kernels.begin();
}

void CardTest::Open(const xclbin::Metadata& xclbin, bool copy_engine,
                    const Options& options) {
  device_.reset();
  Cards().Plug(0, {.copy_engine = copy_engine});
  device_ = OpenCard(ModelCards::Bdf(), options).value();
  ASSERT_THAT(Load(xclbin), IsOk());
}

absl::Status CardTest::Load(const xclbin::Metadata& xclbin) {
  xclbin_ = ModelCards::Xclbin(xclbin);
  return device_->Load(xclbin_);
}

namespace {

using testing::ElementsAre;

template <bool kCopyEngine, bool kHelpers>
DeviceAndXclbin AboveModel() {
  Cards().Plug(0, {.copy_engine = kCopyEngine});
  return {OpenCard(ModelCards::Bdf()).value(),
          ModelCards::Xclbin(kHelpers ? Usual() : NoHelpers())};
}

INSTANTIATE_CONFORMANCE_TESTS(HostOnly, (AboveModel<false, false>));
INSTANTIATE_CONFORMANCE_TESTS(Helpers, (AboveModel<false, true>));
INSTANTIATE_CONFORMANCE_TESTS(Engine, (AboveModel<true, false>));
INSTANTIATE_CONFORMANCE_TESTS(EngineAndHelpers, (AboveModel<true, true>));

TEST(Bdf, IsTakenAsUsersTypeIt) {
  for (const char* text : {"0000:3b:00.1", "3b:00.1", "0000:3B:00.1", "3b:0.1",
                           " 0:3b:00.1\r\n"}) {
    EXPECT_EQ(ParseBdf(text).value(), "0000:3b:00.1");
  }
  EXPECT_EQ(ParseBdf("10000:01:1f.7").value(), "10000:01:1f.7");
  for (const char* text : {"", "0", "3b:00", "3b.1", "3b:00.", ":00.1",
                           "3b:20.1", "3b:00.8", "100:00.1", "0x3b:00.1",
                           "-1:00.1", "3b:00.1.1", "0:0:3b:00.1", "xrt"}) {
    EXPECT_THAT(ParseBdf(text), IsInvalid("such as 0000:3b:00.1")) << text;
  }
}

TEST(Finding, SaysWhatIsMissingUntilTheCardIsReady) {
  ModelCards cards({.cards = 0});
  cards.Export();
  const std::string bdf = ModelCards::Bdf();
  EXPECT_THAT(FindCards(), IsUnavailable("no Xilinx card"));
  EXPECT_THAT(OpenCard(bdf), IsUnavailable("no card at " + bdf));

  cards.Plug(0, {.driver = false});
  EXPECT_THAT(FindCards(), IsUnavailable("modprobe xocl"));
  EXPECT_THAT(OpenCard(bdf), IsUnavailable("modprobe xocl"));

  for (const auto& [attribute, value, text] :
       {std::tuple("ready", "0x0", "xclmgmt"),
        std::tuple("dev_offline", "1", "offline"),
        std::tuple("nodma", "1", "without DMA")}) {
    cards.Plug();
    cards.SetAttribute(attribute, value);
    EXPECT_THAT(OpenCard(bdf), IsUnavailable(text));
  }

  cards.Plug(0, {.only_first_stage = true});
  EXPECT_THAT(OpenCard(bdf),
              IsUnavailable("xbmgmt program --device 0000:3b:00.0 --shell"));
  cards.SetAttribute("rom.u.0/VBNV", "xilinx_u55c_gen3x16_xdma_base_3");
  EXPECT_THAT(OpenCard(bdf), IsOk());

  cards.Plug();
  EXPECT_THAT(FindCards().value(), ElementsAre(bdf));
  EXPECT_THAT(OpenCard("0000:3b:00.0"), IsUnavailable("holds " + bdf));
  EXPECT_THAT(OpenCard(bdf).value()->Load(ModelCards::Xclbin(Usual())), IsOk());
}

TEST(Finding, EmulationModeIsRefusedByName) {
  Cards().Plug();
  setenv("XCL_EMULATION_MODE", "sw_emu", /*replace=*/1);
  EXPECT_THAT(OpenCard(ModelCards::Bdf()),
              Fails(absl::StatusCode::kFailedPrecondition, "EMULATION_MODE"));
  unsetenv("XCL_EMULATION_MODE");
}

TEST(Finding, ADriverOfTheOtherGenerationIsRefusedWithBothVersions) {
  ModelCards cards;
  cards.Export();
  const std::string libraries = FindXrt()->version;
  const bool old = libraries == "2.13" || libraries == "2.14";
  const auto load = [] {
    return OpenCard(ModelCards::Bdf())
        .value()
        ->Load(ModelCards::Xclbin(NoHelpers()));
  };
  cards.SetDriver(old ? 14 : 15);
  EXPECT_THAT(load(), IsOk());

  cards.SetDriver(old ? 15 : 14);
  EXPECT_THAT(OpenCard(ModelCards::Bdf()),
              Fails(absl::StatusCode::kFailedPrecondition,
                    absl::StrCat("driver is of XRT ", old ? "2.15" : "2.14",
                                 ", and the libraries are of ", libraries)));
  cards.SetDriver(old ? 15 : 14, /*in_sysfs=*/false);
  EXPECT_THAT(load(), testing::Not(IsOk())) << "the model misreads the calls";
}

TEST(Finding, EachCardIsTheOneNamed) {
  Cards().Plug(0);
  Cards().Plug(1);
  EXPECT_THAT(FindCards().value(),
              ElementsAre(ModelCards::Bdf(0), ModelCards::Bdf(1)));
  std::vector<std::unique_ptr<Device>> devices;
  for (const int card : {0, 1}) {
    const uint64_t loads = Cards().counts(card).loads;
    devices.push_back(OpenCard(ModelCards::Bdf(card)).value());
    EXPECT_EQ(devices[card]->platform(), ModelCards::kShell);
    EXPECT_THAT(devices[card]->Load(ModelCards::Xclbin(Usual())), IsOk());
    EXPECT_EQ(Cards().counts(card).loads, loads + 1);
  }
  Cards().Unplug(1);
  EXPECT_THAT(devices[0]->Check(), IsOk());
  EXPECT_THAT(devices[1]->Check(), IsUnavailable(ModelCards::Bdf(1)));
  Cards().Plug(1);
}

TEST(Finding, LeavesOutACardWhoseNodeWasNotPassedIn) {
  Cards().Plug(0);
  Cards().RemoveNode(0);
  EXPECT_THAT(FindCards().value(), testing::ElementsAre(ModelCards::Bdf(1)));
  Cards().Plug(0);
  EXPECT_THAT(FindCards().value(), testing::SizeIs(2));
}

TEST_F(CardTest, ReadsTheSensorsThatTheCardHas) {
  Open(NoHelpers());
  EXPECT_THAT(device_->ReadSensors(), testing::FieldsAre(45, 25));
  Cards().SetAttribute("xmc.u.0/xmc_power", "0");
  EXPECT_THAT(device_->ReadSensors(), testing::FieldsAre(45, std::nullopt));
}

TEST_F(CardTest, ReadsTheSensorsOfAVersalCard) {
  Open(NoHelpers());
  std::filesystem::remove_all(
      virtual_card::SysfsTree(Cards().folder()).DeviceFolder(0) / "xmc.u.0");
  Cards().SetAttribute("hwmon_sdm.u.0/temp_sensors_raw",
                       "PCB,38,37,40,1,0\nthe device,61,60,70,1,0\n"
                       "absent,255,0,0,0,0");
  for (const auto& [name, text] : {std::pair("power1_label", "12V Power"),
                                   {"power1_input", "9"},
                                   {"power1_unitm", "0"},
                                   {"power2_label", "Total Power"},
                                   {"power2_input", "31500"},
                                   {"power2_unitm", "-3"}}) {
    Cards().SetAttribute(std::string("hwmon/hwmon4/") + name, text);
  }
  EXPECT_THAT(
      device_->ReadSensors(),
      testing::FieldsAre(61, testing::Optional(testing::DoubleEq(31.5))));
}

absl::Status Accepts(const std::string& shell, const std::string& shell_uuids,
                     const std::string& platform, const std::string& uuid,
                     xclbin::Target target = xclbin::Target::kHardware) {
  Cards().Plug();
  Cards().SetAttribute("rom.u.0/VBNV", shell);
  Cards().SetAttribute("interface_uuids", shell_uuids);
  return OpenCard(ModelCards::Bdf())
      .value()
      ->Accepts({platform, {}, {}, target, {}, uuid});
}

TEST_F(CardTest, RefusesAPackedFileEvenIfItClaimsThePlatform) {
  Open(NoHelpers());
  xclbin::Metadata packed = xclbin_->metadata;
  ASSERT_THAT(device_->Accepts(packed), IsOk());
  packed.packed_version = 1;
  EXPECT_THAT(device_->Accepts(packed),
              Fails(absl::StatusCode::kFailedPrecondition, "polarisctl pack"));
}

TEST(Accepting, GoesByTheInterfaceWhereBothHaveOneAndElseByName) {
  const std::string a(32, 'a');
  const std::string b(32, 'b');
  const auto refused = [](const std::string& text) {
    return Fails(absl::StatusCode::kFailedPrecondition, text);
  };
  EXPECT_THAT(Accepts("x", b + "\n" + std::string(32, 'A'), "y", a), IsOk());
  EXPECT_THAT(Accepts("x", b, "x", a), refused(a + ", not " + b));
  EXPECT_THAT(Accepts("x", a, "x", a, xclbin::Target::kHardwareEmulation),
              refused("emulation"));
  EXPECT_THAT(Accepts("x", a, "x", a, xclbin::Target::kSoftwareEmulation),
              refused("emulation"));

  const std::string u250 = "xilinx_u250_gen3x16_xdma_";
  EXPECT_THAT(Accepts(u250 + "shell_4_1", a, u250 + "4_1_202210_1", ""),
              IsOk());
  EXPECT_THAT(Accepts(u250 + "shell_4_1", a, u250 + "3_1_202020_1", ""),
              refused("3_1_202020_1"));
  EXPECT_THAT(Accepts(u250 + "base_4", "", u250 + "4_1_202210_1", a),
              refused("base_4"));
  const std::string u200 = "xilinx_u200_xdma_201830_";
  EXPECT_THAT(Accepts(u200 + "2", "", u200 + "2", ""), IsOk());
  EXPECT_THAT(Accepts(u200 + "2", "", u200 + "1", ""), refused("201830_1"));
  EXPECT_THAT(Accepts(u200 + "2", "", "", ""), refused("platform"));
}

}  // namespace
}  // namespace polaris::server::xrt_backend

int main(int argc, char** argv) {
  polaris::ModelCards::Preload(argv);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
