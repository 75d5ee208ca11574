// Files with Vitis's own spelling of types and names, on a card.
#include <algorithm>
#include <string>

#include "polaris.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "tests/backends/fixture.h"
#include "tests/support/test_kernels.h"

namespace polaris {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Vitis writes `void*` for a pointer and `unsigned int` for an `int`, and may
// rename reserved words. This assumes the worst of all other numbers too.
xclbin::Metadata AsVitisSpellsIt(xclbin::Metadata xclbin,
                                 const char* wide = "unsigned long long") {
  for (xclbin::Kernel& kernel : xclbin.kernels) {
    for (xclbin::Parameter& each : kernel.parameters) {
      for (const char* word : {"length", "type", "value", "out"}) {
        if (each.name == word) each.name += "_r";
      }
      if (each.kind == xclbin::Parameter::Kind::kBuffer) {
        each.type = "void*";
      } else if (each.kind != xclbin::Parameter::Kind::kRaw) {
        each.type = each.size == 8 ? wide : "unsigned int";
      }
    }
  }
  return xclbin;
}

xclbin::Metadata ShippedKernels() {
  return server::emulated::Describe(server::emulated::BuiltinKernels(), 1,
                                    64 * kMiB);
}

auto Invalid(const std::string& text) {
  return ThrowsError(ErrorCode::kInvalidArgument, text);
}

struct Setting {
  const char* wide;
  bool with_rules;
};

class PolarisOnVitisFile : public testing::TestWithParam<Setting> {
 protected:
  PolarisOnVitisFile() {
    rig_.Add("shipped", AsVitisSpellsIt(ShippedKernels(), GetParam().wide),
             GetParam().with_rules);
    daemon_.emplace(rig_.Flags());
    context_ = polaris_create_context(0);
  }
  ~PolarisOnVitisFile() override { polaris_destroy_context(context_); }

  float* Put(const std::vector<float>& values) const {
    void* block = nullptr;
    polaris_malloc(context_, 4 * values.size(), &block);
    polaris_memcpy(context_, POLARIS_HOST_TO_DEVICE, block, values.data(),
                   4 * values.size());
    return static_cast<float*>(block);
  }

  // The four floats of `c` after a call, which must have succeeded.
  std::vector<float> After(PolarisStatus status, const float* c) const {
    EXPECT_EQ(status, POLARIS_OK) << polaris_last_error();
    std::vector<float> values(4);
    polaris_memcpy(context_, POLARIS_DEVICE_TO_HOST, values.data(), c, 16);
    return values;
  }

  Rig rig_{Backend::kXrt};
  std::optional<Daemon> daemon_;
  PolarisContext* context_ = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, PolarisOnVitisFile,
                         testing::Values(Setting{"unsigned long long", false},
                                         Setting{"unsigned long long", true},
                                         Setting{"unknown_t", false},
                                         Setting{"unknown_t", true}));

TEST_P(PolarisOnVitisFile, EveryFunctionComputesRightly) {
  const float* a = Put({1, -2, 3, 4});
  float* c = Put({0, 0, 0, 0});
  EXPECT_THAT(After(polaris_gemm(context_, 2, 2, 2, a, a, c, nullptr), c),
              ElementsAre(5, -5, -5, 25));
  EXPECT_THAT(
      After(polaris_activation(context_, POLARIS_RELU, 4, -1, a, 2, c), c),
      ElementsAre(9, -10, -13, 46));
  EXPECT_THAT(After(polaris_deactivation(context_, POLARIS_RELU, 4, 2, a, a,
                                         nullptr, 0, c),
                    c),
              ElementsAre(2, 0, 6, 8));
  EXPECT_THAT(
      After(polaris_eltwise(context_, POLARIS_ADD, 4, 0.5, a, 1, a, -1, c), c),
      ElementsAre(-0.5, -3, -1.5, -2));
  EXPECT_THAT(After(polaris_transpose(context_, 2, 2, a, c), c),
              ElementsAre(1, 3, -2, 4));
  EXPECT_THAT(After(polaris_batch_memcpy(context_, 2, 8, c, 8, 0, a, 0, 4), c),
              ElementsAre(-2, 3, -2, 3));
}

TEST_P(PolarisOnVitisFile, BadArgumentsAreRefusedWithNothingWritten) {
  const float* a = Put({1, 2, 3, 4});
  float* c = Put({5, 6, 7, 8});
  auto* odd = reinterpret_cast<float*>(reinterpret_cast<char*>(c) + 2);
  for (const PolarisStatus status : {
           polaris_activation(context_, PolarisActivationType{7}, 4, 1, a, 0,
                              c),
           polaris_eltwise(context_, PolarisElementWiseType{0}, 4, 1, a, 1, a,
                           0, c),
           polaris_activation(context_, POLARIS_RELU, 1, 1, a, 0, odd),
           polaris_gemm(context_, 1, 1, 1, a, a, odd, nullptr),
           polaris_transpose(context_, 1, 1, a, odd),
           polaris_transpose(context_, 1, 1, odd, c + 3),
           polaris_deactivation(context_, POLARIS_SOFTSIGN, 4, 1, a, a, nullptr,
                                0, c),
       }) {
    EXPECT_EQ(status, POLARIS_ERR_INVALID);
  }
  EXPECT_THAT(After(POLARIS_OK, c), ElementsAre(5, 6, 7, 8));
}

class VitisFileTest : public XrtFixture {
 protected:
  void ServeRecord(const char* rules, const char* wide = "unsigned long long") {
    rig_.Add("mine", AsVitisSpellsIt(XclbinOf({"record"}), wide));
    if (rules != nullptr) rig_.folder().Write("mine.txtpb", rules);
    Start();
  }

  static server::Recorded Record(const Argument& i8, const Argument& i64,
                                 const Argument& f, const Argument& d) {
    const Device device = Client().OpenDevice();
    Queue queue = device.CreateQueue();
    server::Recorded seen{};
    const Buffer out = device.Malloc(sizeof(seen));
    queue.Run("record", {out, i8, 65535, i64, UINT64_MAX, f, d,
                         Argument::Bytes(&seen.pair, sizeof(seen.pair))});
    queue.Read(&seen, out, sizeof(seen));
    return seen;
  }
};

TEST_F(VitisFileTest, TheShippedRulesGiveEveryNumberTheTypeOfItsSource) {
  const xclbin::Metadata source = ShippedKernels();
  rig_.Add("shipped", AsVitisSpellsIt(source), /*with_rules=*/true);
  Start();
  std::vector<KernelInfo> listed = Info().kernels;
  std::erase_if(
      listed, [](const KernelInfo& each) { return each.xclbin != "shipped"; });
  ASSERT_EQ(listed.size(), source.kernels.size());
  for (size_t k = 0; k < listed.size(); ++k) {
    EXPECT_TRUE(listed[k].has_size_rule);
    for (size_t i = 0; i < listed[k].parameters.size(); ++i) {
      const xclbin::Parameter& declared = source.kernels[k].parameters[i];
      if (declared.kind == xclbin::Parameter::Kind::kBuffer) continue;
      const ParameterInfo& shown = listed[k].parameters[i];
      EXPECT_EQ(shown.type, declared.type) << declared.name;
      EXPECT_EQ(static_cast<int>(shown.kind), static_cast<int>(declared.kind));
    }
  }
}

TEST_F(VitisFileTest, ARuleSeesANegativeNumberHoweverItIsPassed) {
  rig_.Add("shipped", AsVitisSpellsIt(ShippedKernels()), /*with_rules=*/true);
  Start();
  Adder adder;
  EXPECT_TRUE(adder.Adds("shipped"));
  const int minus_one = -1;
  // The virtual card passes the bytes of its registers.
  for (const Argument& count : {Argument(-1), Argument::Bytes(&minus_one, 4)}) {
    EXPECT_THAT(
        [&] {
          adder.queue.Run("krnl_arrayAdd", {adder.a, adder.b, adder.c, count},
                          {"shipped", {}});
        },
        Invalid("needs n_elements >= 0, which is false for n_elements=-1"));
  }
}

TEST_F(VitisFileTest, RulesThatOnlyStateTypesConvertNumbers) {
  ServeRecord(R"(version: 1
      kernel {
        name: "record"
        scalar { name: "i8" type: INT8 }
        scalar { name: "i64" type: INT64 }
        scalar { name: "f" type: FLOAT }
        scalar { name: "d" type: DOUBLE }
      })");
  const server::Recorded seen = Record(-128, -2.0, 1, -0.25);
  EXPECT_EQ(seen.i8, -128);
  EXPECT_EQ(seen.i64, -2);
  EXPECT_EQ(seen.f, 1);
  EXPECT_EQ(seen.d, -0.25);
  EXPECT_THAT([] { Record(128, 0, 0, 0); },
              Invalid("int8_t, which cannot hold 128"));
  for (const KernelInfo& kernel : Info().kernels)
    EXPECT_FALSE(kernel.has_size_rule);
}

TEST_F(VitisFileTest, WithNoRuleAnIntegerOfEitherSignArrives) {
  ServeRecord(nullptr, "void*");
  const server::Recorded seen = Record(-1, INT64_MIN, 0, 0);
  EXPECT_EQ(seen.i8, -1);
  EXPECT_EQ(seen.u16, 65535);
  EXPECT_EQ(seen.i64, INT64_MIN);
  EXPECT_EQ(seen.u64, UINT64_MAX);
  EXPECT_THAT([] { Record(-129, 0, 0, 0); }, Invalid("cannot hold -129"));
  EXPECT_THAT([] { Record(256, 0, 0, 0); }, Invalid("cannot hold 256"));
}

TEST_F(VitisFileTest, WithNoRuleAFloatIsNeverTakenForAnInteger) {
  ServeRecord(nullptr);
  for (const double number : {1.0, 0.5, -0.0}) {
    EXPECT_THAT([&] { Record(0, 0, number, 0); }, Invalid("state its type"));
    EXPECT_THAT([&] { Record(0, 0, 0, number); }, Invalid("state its type"));
  }
  const float half = 0.5;
  const server::Recorded seen = Record(0, 0, Argument::Bytes(&half, 4), 0.0);
  EXPECT_EQ(seen.f, half);
  EXPECT_EQ(seen.d, 0);
}

TEST_F(VitisFileTest, ANarrowIntegerFillsItsRegister) {
  rig_.Add("mine", AsVitisSpellsIt(XclbinOf({"krnl_arrayAdd"})));
  rig_.folder().Write("mine.txtpb", R"(version: 1
      kernel { name: "krnl_arrayAdd" scalar { name: "n_elements" type: INT8 } })");
  Start();
  Adder adder(300);
  const auto add = [&](const Argument& count) {
    adder.queue.Fill(adder.c, 0, adder.c.size());
    adder.queue.Run("krnl_arrayAdd", {adder.a, adder.b, adder.c, count},
                    {"mine", {}});
    return 300 - std::ranges::count(adder.Read(adder.c), 0);
  };
  EXPECT_EQ(add(127), 127);
  const uint32_t with_stray_bits = 0x103;
  EXPECT_EQ(add(Argument::Bytes(&with_stray_bits, 4)), 3);
  EXPECT_THAT([&] { add(128); }, Invalid("cannot hold 128"));
}

TEST_F(VitisFileTest, ANameTooLongForTheDriverIsRefusedBeforeAnyLoad) {
  const auto add = [&](const std::string& name, const auto& change) {
    xclbin::Metadata file = XclbinOf({"krnl_arrayAdd"});
    change(file.kernels[0]);
    rig_.Add(name, std::move(file));
  };
  const std::string longest(64, 'n');
  add("fits", [&](xclbin::Kernel& k) { k.parameters[3].name = longest; });
  add("argument",
      [&](xclbin::Kernel& k) { k.parameters[3].name = longest + "n"; });
  add("stream", [&](xclbin::Kernel& k) {
    k.streams = {{longest + "n", "", 4}};
  });
  add("kernel", [&](xclbin::Kernel& k) { k.name = longest; });
  Start();
  Adder adder;
  const auto refused = [](const char* text) {
    return testing::Throws<Error>(
        testing::Property(&Error::what, HasSubstr(text)));
  };
  for (const char* name : {"argument", "stream"}) {
    EXPECT_THAT(
        [&] {
          adder.Run({name, {}});
        },
        refused("has 65 bytes, but the card's driver takes at most 64"));
  }
  EXPECT_THAT([&] { adder.Run({"kernel", {}}); }, refused("takes at most 63"));
  EXPECT_TRUE(adder.Adds("fits"));
}

}  // namespace
}  // namespace polaris
