// What `polarisctl pack` makes of sources and link files.
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/pack/fixture.h"
#include "tests/support/testing.h"
#include "xclbin/container.h"
#include "xclbin/packed.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kTwoPorts[] = R"(
void other(int* a) {
#pragma HLS interface m_axi port=a bundle=wrong
}
extern "C" void k(int* a, int* b, int* c, int* d, int n) {
  const char* text = "}";
#pragma HLS INTERFACE m_axi port = a offset = slave \
    bundle = gmem0  // bundle = wrong
#pragma HLS interface mode=m_axi bundle=gmem0 port=b
#if 0
#pragma HLS interface m_axi port=d bundle=wrong
#endif
  _Pragma("HLS interface m_axi port=c bundle=GMEM1")
}
void later(int* d) {
#pragma HLS interface m_axi port=d bundle=wrong
})";

// Such as "k(a:buffer n:int4)".
std::vector<std::string> Signatures(const std::string& file) {
  constexpr const char* kKinds[] = {"buffer", "int", "uint", "float", "raw"};
  const xclbin::Metadata metadata = xclbin::Read(file).value();
  std::vector<std::string> all;
  all.reserve(metadata.kernels.size());
  for (const xclbin::Kernel& kernel : metadata.kernels) {
    const auto format = [&](std::string* out, const xclbin::Parameter& each) {
      absl::StrAppend(out, each.name, ":", kKinds[static_cast<int>(each.kind)],
                      each.size > 0 ? absl::StrCat(each.size) : "");
    };
    all.push_back(absl::StrCat(
        kernel.name, "(", absl::StrJoin(kernel.parameters, " ", format), ")"));
  }
  return all;
}

// Such as "k_1 DDR[0] DDR[0],DDR[1]", for each unit of the first kernel.
std::vector<std::string> Wiring(const Packed& packed) {
  EXPECT_EQ(packed.status, 0) << packed.messages;
  const xclbin::Metadata metadata = xclbin::Read(packed.xclbin).value();
  std::vector<std::string> units;
  for (const xclbin::ComputeUnit& unit : metadata.kernels[0].units) {
    std::string& text = units.emplace_back(unit.name);
    for (const std::vector<uint32_t>& banks : unit.banks) {
      for (const uint32_t bank : banks) {
        EXPECT_TRUE(metadata.banks[bank].usable());
        absl::StrAppend(&text, bank == banks[0] ? " " : ",",
                        metadata.banks[bank].tag);
      }
    }
  }
  return units;
}

Packed PackLinked(const std::string& link_file,
                  const std::string& option = "--std=c++14") {
  const TemporaryFolder folder;
  folder.Write("k.cpp", kTwoPorts);
  folder.Write("k.cfg", link_file);
  return RunPack({"k.cpp", "--kernel=k", "--config", "k.cfg", option}, folder);
}

void ExpectRefusal(const Packed& packed, const std::string& text) {
  EXPECT_EQ(packed.status, 1) << text;
  EXPECT_THAT(packed.messages, HasSubstr(text));
  EXPECT_EQ(packed.xclbin.size(), 0) << text;
}

TEST(Pack, KernelsInCAndCppGetTheArgumentsThatTheirCompilerSees) {
  const Packed packed =
      RunPack({Data("signatures.cpp"), Data("helper.cpp"), Data("plain.c"),
               "--kernel=values, arrays", "-k", "div", "--kernel", "in_c", "-I",
               Data("include"), "-DCOUNT_BITS=16"});
  ASSERT_EQ(packed.status, 0) << packed.messages;
  EXPECT_THAT(
      Signatures(packed.xclbin),
      ElementsAre("values(out:buffer count:uint2 real:float4 item:raw16 "
                  "narrow:int2 mode:uint1 flag:uint1 wide:int8)",
                  "arrays(rows:buffer pair:buffer one:buffer arg3:buffer)",
                  "div(out:buffer a:int4 b:int4)",
                  "in_c(out:buffer class:raw4)"));

  const LoggedDaemon daemon;
  User user(packed.xclbin);
  // Made under the built-in xclbin, so it must survive the switch.
  const Buffer rows = user.Holding<int>({0, 0, 0, 0, 0, 21});
  const Buffer out = user.device.Malloc(7 * sizeof(double));
  const struct {
    char tag = 3;
    double weight = 0.25;
  } item;
  user.Run("values", {out, 65535, 1.5, Argument::Bytes(&item, sizeof item),
                      0xffe, 1, true, -(int64_t{1} << 40)});
  EXPECT_THAT(user.Values<double>(out),
              ElementsAre(65535, 1.5, 3.25, -2, 1, 1, -0x1p40));

  const Buffer ints = user.device.Malloc(5 * sizeof(int));
  const int16_t pair[] = {2, 10};
  user.Run("arrays", {rows, ints, ints.At(8), nullptr});
  user.Run("div", {ints.At(12), 12, 4});
  user.Run("in_c", {ints.At(16), Argument::Bytes(pair, sizeof pair)});
  EXPECT_THAT(user.Values<int>(ints), ElementsAre(0, 42, 5, 3, 8));
}

TEST(Pack, NamesThatAreUsedTwiceMeanWhatTheyWouldInVitis) {
  const TemporaryFolder folder;
  folder.Write("a.cpp", R"(#include <cstddef>
      using namespace std;
      typedef unsigned char byte;
      int g();
      namespace impl { static int a(int n) { return n; } }
      template <int N> void a(byte* out) { *out = impl::a(N) + g(); }
      extern "C" void a(byte* out, const int (*)[2][3], const size_t& n) {
        a<20>(out + n);
      })");
  folder.Write("b.cpp", "int g() { return 2; } void b(char* o) { *o = g(); }");
  folder.Write("g.cpp", "int g() { return 1; }");
  folder.Write("h.cpp", "int g() { return 3; }");
  const Packed packed = RunPack({"a.cpp", "b.cpp", "g.cpp", "-ka,b"}, folder);
  ASSERT_EQ(packed.status, 0) << packed.messages;
  const LoggedDaemon daemon;
  User user(packed.xclbin);
  const Buffer out = user.device.Malloc(2);
  user.Run("a", {out, nullptr, 1});
  user.Run("b", {out});
  EXPECT_THAT(user.Values<char>(out), ElementsAre(2, 21));

  ExpectRefusal(RunPack({"a.cpp", "g.cpp", "h.cpp", "-ka"}, folder),
                "multiple definition of `g()'");
  ExpectRefusal(RunPack({"a.cpp", "-ka", "--std=c++17"}, folder),
                "is ambiguous");
}

TEST(Pack, OpenClKernelsRunAnyWorkGroupOfARange) {
  const TemporaryFolder folder;
  folder.Write("link.cfg", "sp=cl_values_1.out:DDR[1]");
  const Packed packed = RunPack(
      {Data("items.cl"), "--kernel=cl_values,cl_ids,cl_range,cl_fill",
       "-I" + Data("include"), "-D", "COUNT_BITS=16", "--config=link.cfg"},
      folder);
  ASSERT_THAT(Wiring(packed), ElementsAre("cl_values_1 DDR[1] DDR[1]"));
  EXPECT_THAT(Signatures(packed.xclbin),
              ElementsAre("cl_values(out:buffer count:uint2 item:raw8 "
                          "four:raw16 table:buffer scratch:raw8)",
                          "cl_ids(out:buffer)", "cl_range(out:buffer)",
                          "cl_fill(out:buffer n:int4)"));
  EXPECT_EQ(xclbin::Read(packed.xclbin)->kernels[1].hidden.size(), 1 + 7 * 3);

  const LoggedDaemon daemon;
  User user(packed.xclbin);
  const Buffer table = user.Holding<float>({0, 1000});
  const Buffer sum = user.device.Malloc(sizeof(float));
  const struct {
    char tag = 3;
    float weight = 0.25;
  } item;
  const int four[] = {0, 0, 0, 100};
  user.Run("cl_values", {sum, 7, Argument::Bytes(&item, sizeof item),
                         Argument::Bytes(four, sizeof four), table,
                         Argument::Bytes(four, 8)});
  EXPECT_THAT(user.Values<float>(sum), ElementsAre(1126.25));
  EXPECT_THAT(daemon.log(),
              HasSubstr("kernel cl_values_1 printed: count is 7\n"));

  const Buffer ids = user.device.Malloc(6 * sizeof(int));
  const auto run = [&](const WorkGroup& group, uint64_t offset = 0) {
    return [&, group, offset] {
      user.queue.Run("cl_ids", {ids.At(offset)}, {user.name, {}, group});
    };
  };
  const WorkGroup six = {{3, 2}, {3, 2}, {10, 5}};
  run(six)();
  EXPECT_THAT(user.Values<int>(ids),
              ElementsAre(20612, 20611, 20610, 20512, 20511, 20510));
  EXPECT_THAT(run(six, 4),
              ThrowsError(ErrorCode::kRuntime,
                          "byte 24 of the buffer of argument 0 (out)"));
  EXPECT_THAT(
      [&] {
        user.Run("cl_fill", {ids, 7});
      },
      ThrowsError(ErrorCode::kRuntime, LineOf("items.cl", "out[i] = i")));

  const Buffer grid = user.device.Malloc(8 * sizeof(int));
  for (const uint64_t group : {0, 1, 2, 3}) {
    user.queue.Run(
        "cl_range", {grid},
        {user.name,
         {},
         WorkGroup{{4, 2}, {2, 1}, {50, 0}, {group % 2, group / 2}}});
  }
  EXPECT_THAT(user.Values<int>(grid), ElementsAre(20050, 20051, 20152, 20153,
                                                  21050, 21051, 21152, 21153));
}

TEST(Pack, AKernelOfOneItemHasHiddenArgumentsOnlyIfItCanAskForThem) {
  const auto hidden = [](const std::string& value) {
    const TemporaryFolder folder;
    folder.Write("one.cl",
                 "kernel __attribute__((reqd_work_group_size(1, 1, 1))) void "
                 "one(global int* out) { *out = " +
                     value + "; }");
    return xclbin::Read(RunPack({"one.cl", "--kernel=one"}, folder).xclbin)
        ->kernels[0]
        .hidden.size();
  };
  EXPECT_EQ(hidden("1"), 0);
  EXPECT_GT(hidden("get_global_id(0)"), 0);
}

TEST(Pack, AFileInFormat1StillRuns) {
  const std::string file = Contents(Data("format1.xclbin"));
  EXPECT_EQ(xclbin::Read(file)->packed_version, 1);
  EXPECT_THAT(
      Signatures(file),
      ElementsAre("scale(values:buffer count:int4 factor:int2)",
                  "krnl_arrayAdd(a:buffer b:buffer c:buffer n_elements:int4)"));
  if (xclbin::ThisMachine() != "x86_64") GTEST_SKIP() << "its code is x86_64";
  const LoggedDaemon daemon;
  User user(file);
  const Buffer values = user.Holding<int>({1, 2, 3});
  user.Run("scale", {values, 2, -5});
  user.Run("krnl_arrayAdd", {values, values, values, 3});
  EXPECT_THAT(user.Values<int>(values), ElementsAre(-10, -20, 6));
  EXPECT_THAT(
      [&] {
        user.queue.Run("krnl_arrayAdd", {values, values, values, 3},
                       {user.name, {}, WorkGroup{{2}, {2}}});
      },
      ThrowsError(ErrorCode::kInvalidArgument,
                  "requires a work-group of 1x1x1"));
}

TEST(Pack, TheShippedOpenClKernelPacks) {
  const Packed packed =
      RunPack({std::filesystem::absolute("kernels/array_add.cl"),
               "--kernel=krnl_arrayAdd"});
  ASSERT_EQ(packed.status, 0) << packed.messages;
  const LoggedDaemon daemon;
  User user(packed.xclbin);
  std::vector<int> values(300), sums(300);
  for (int i = 0; i < 299; ++i) {
    values[i] = i;
    sums[i] = 2 * i + 1;
  }
  values[299] = 299;
  const Buffer in = user.Holding(values);
  const Buffer out = user.device.Malloc(in.size());
  user.Run("krnl_arrayAdd", {in, in.At(4), out, 299});
  EXPECT_EQ(user.Values<int>(out), sums);
}

TEST(Pack, DamagedOrForeignFilesAreRefusedWithTheReason) {
  const std::string file = Contents(Data("format1.xclbin"));
  const xclbin::Container original = xclbin::Unpack(file).value();
  const std::string code(original.sections.back().bytes);
  const auto with_code = [&](absl::string_view other) {
    xclbin::Container changed = original;
    changed.sections.back().bytes = other;
    return xclbin::Pack(changed);
  };
  Random random;
  for (int i = 0; i < 200; ++i) {
    EXPECT_THAT(
        xclbin::Read(with_code(code.substr(0, random.Skewed(code.size() - 1)))),
        IsInvalid("cut short"));
  }
  xclbin::Metadata metadata = xclbin::Read(file).value();
  std::vector<xclbin::Module> modules = xclbin::ReadPackedCode(file)->modules;
  EXPECT_THAT(xclbin::Read(xclbin::WritePacked(metadata, {{modules[1]}})),
              IsInvalid("kernel scale 0 times"));

  const xclbin::Link link = {{"scale_1", 0}, {"scale_1", 1}};
  EXPECT_THAT(xclbin::Read(xclbin::WritePacked(metadata, {modules, {link}})),
              IsInvalid("argument 0 of scale_1, which is no stream"));

  const LoggedDaemon daemon;
  const auto expect = [](const std::string& bytes, const std::string& text) {
    EXPECT_THAT(
        [&] {
          User(bytes).Run("scale", {nullptr, 0, 0});
        },
        testing::ThrowsMessage<Error>(HasSubstr(text)));
  };
  expect(with_code("\3" + code.substr(1)), "packed in format 3");
  modules[0].machine = "vax";
  expect(xclbin::WritePacked(metadata, {modules}), "packed on vax");
  modules[0] = {xclbin::Module::Language::kNative,
                xclbin::ThisMachine(),
                {"scale"},
                "junk"};
  expect(xclbin::WritePacked(metadata, {modules}), "does not load");
  metadata.banks[0].size = 2048 * kGiB;
  expect(xclbin::WritePacked(metadata, {modules}), "add up to more than 1 TiB");
  metadata.platform = "xilinx_u250_gen3x16_xdma_4_1_202210_1";
  expect(xclbin::Write(metadata), "no code for a CPU");
}

TEST(Pack, TheUuidFollowsTheSource) {
  const auto pack = [](const std::string& source) {
    const TemporaryFolder folder;
    folder.Write("k.cpp", "#include \"k.h\"\nvoid k(int* a) { *a = N; }");
    folder.Write("k.h", source);
    return RunPack({"k.cpp", "-kk"}, folder).xclbin;
  };
  const std::string first = pack("#define N 1");
  EXPECT_TRUE(first == pack("#define N 1"));
  EXPECT_NE(xclbin::Read(first)->uuid, xclbin::Read(pack("#define N 2"))->uuid);
}

TEST(Pack, SourcesThatCannotRunAreRefusedWithTheReason) {
  const struct {
    const char *file, *text, *reason;
  } cases[] = {
      {"k.cpp", "void k() {\n  oops;\n}", "k.cpp:2:3: error: "},
      {"k.cl", "\nkernel void k() { oops; }", "k.cl:2:19: use of undeclared"},
      {"k.cpp", "#include <ap_int.h>", "Xilinx/hls-utilities"},
      {"k.cpp", "void kk() {}", "the sources define kk"},
      {"k.cpp", "void f(); void k() { f(); }", "undefined reference to `f()'"},
      {"k.cpp", "void k(int) {} void k(char) {}", "several functions"},
      {"k.cpp", "int k() { return 1; }", "returns void"},
      {"k.cpp", "void k(int** rows) {}", "(rows) has the type int**"},
      {"k.cpp", "#include <hls_video.h>", "Vision library"},
      {"k.cpp",
       "#include <hls_stream.h>\nvoid k(int, hls::stream<int> in[2]) {}",
       "argument 1 (in) has the type hls::stream<int, 0>*, but only a "
       "reference"},
      {"k.cpp", "void k(int* in) {\n#pragma HLS interface axis port=in\n}",
       "only a reference to one hls::stream"},
      {"k.cpp",
       "void k(int n) {\n#pragma HLS interface ap_ctrl_none port=return\n}",
       "argument 0 (n) is not a stream, but the kernel is free-running"},
      {"k.v", "module k; endmodule", "RTL kernel"},
  };
  for (const auto& [file, text, reason] : cases) {
    const TemporaryFolder folder;
    folder.Write(file, text);
    ExpectRefusal(RunPack({file, "--kernel=k"}, folder), reason);
  }
  const TemporaryFolder folder;
  folder.Write("k.cpp", "void k() {}");
  ExpectRefusal(RunPack({"k.cpp", "-kk", "-o", "./k.cpp"}, folder),
                "overwrite");
  ExpectRefusal(RunPack({"k.cpp", "-kk", "-O2"}, folder), "unknown option");
}

TEST(LinkFile, UnitsAndBanksAreAsTheLinesSay) {
  EXPECT_THAT(Wiring(PackLinked("")),
              ElementsAre("k_1 DDR[0] DDR[0] DDR[0] DDR[0]"));
  EXPECT_THAT(Wiring(PackLinked("", "--layout=U55C")),
              ElementsAre("k_1 HBM[0] HBM[0] HBM[0] HBM[0]"));
  // `a` and `b` share a port, so a line for one moves both.
  const Packed ddr = PackLinked(R"([connectivity]
sp=left.m_axi_gmem0:bank1
sp=left.M_AXI_GMEM1:DDR[2]
sp=left.m_axi_gmem:PLRAM[3]
nk=k:2:left.right
sp=right.a:DDR[3]
slr=left:SLR1
)");
  EXPECT_THAT(Wiring(ddr), ElementsAre("left DDR[1] DDR[1] DDR[2] PLRAM[3]",
                                       "right DDR[3] DDR[3] DDR[0] DDR[0]"));
  EXPECT_EQ(ddr.messages, "polarisctl: ignored k.cfg:7: \"slr=left:SLR1\"\n");
}

TEST(LinkFile, HbmChoosesItsLayoutHoweverTheFileWasSaved) {
  const Packed clean = PackLinked(
      "[connectivity]\nnk=k:1\nsp=k_1.a:HBM[2:3].1.RAMA\nsp=k_1.b:HBM[31]\n"
      "sp=k_1.c:HBM[2:3]\n");
  EXPECT_THAT(Wiring(clean), ElementsAre("k_1 HBM[2],HBM[3],HBM[2:3] HBM[31] "
                                         "HBM[2],HBM[3],HBM[2:3] HBM[0]"));
  const std::vector<xclbin::Bank> banks = xclbin::Read(clean.xclbin)->banks;
  EXPECT_EQ(banks[31].tag, "HBM[31]");
  EXPECT_THAT(banks.back().members, ElementsAre(2, 3));
  EXPECT_EQ(banks.back().size, kGiB);

  const Packed typed = PackLinked(
      "\xef\xbb\xbf[Connectivity] \r\n\r\n# note\r\n\tNK = k : 1 : k_1\r\n"
      "connectivity.sp=k_1.a:hbm[ 2 : 3 ]  # why\r\nsp=k_1.b:HBM[31:31]\r\n"
      "sp=k_1.c:HBM[2:3]");
  EXPECT_EQ(typed.messages, "");
  EXPECT_TRUE(typed.xclbin == clean.xclbin);
}

TEST(LinkFile, EachPlatformHasItsBanksAndItsName) {
  const Packed both =
      PackLinked("sp=k_1.a:HBM[1]\nsp=k_1.c:DDR[1]\nsp=k_1.d:HOST[0]");
  EXPECT_THAT(Wiring(both), ElementsAre("k_1 HBM[1] HBM[1] DDR[1] HOST[0]"));
  EXPECT_EQ(xclbin::Read(both.xclbin)->platform, xclbin::kEmulatedPlatform);
  const struct {
    const char *given, *name, *first_bank;
    uint64_t size;
  } platforms[] = {
      {"U50", "xilinx_u50_gen3x16_xdma_5_202210_1", "HBM[0]", 256 * kMiB},
      {"u55c", "xilinx_u55c_gen3x16_xdma_3_202210_1", "HBM[0]", 512 * kMiB},
      {"xilinx_u200_other_1", "xilinx_u200_other_1", "DDR[0]", 16 * kGiB},
      {"/x/u50/xilinx_u280_xdma_1.xpfm", "xilinx_u280_xdma_1", "HBM[0]",
       256 * kMiB},
  };
  for (const auto& [given, name, first_bank, size] : platforms) {
    const xclbin::Metadata read =
        xclbin::Read(PackLinked(absl::StrCat("platform=", given)).xclbin)
            .value();
    EXPECT_EQ(read.platform, name);
    EXPECT_EQ(read.banks[0].tag, first_bank);
    EXPECT_EQ(read.banks[0].size, size);
  }
}

TEST(LinkFile, AStreamJoinsTwoEndsOfOneWidthOnce) {
  const TemporaryFolder folder;
  folder.Write("k.cpp", R"(#include <hls_stream.h>
    struct Wrapped { hls::stream<int> inner; };
    void k(hls::stream<int, 8>& in, Wrapped& out, hls::stream<long>& wide) {})");
  const auto link = [&](const std::string& lines) {
    folder.Write("k.cfg", lines);
    return RunPack({"k.cpp", "-kk", "--config=k.cfg"}, folder);
  };
  EXPECT_EQ(link("sc=k_1.out_r:k_1.IN").messages,
            "polarisctl: no stream_connect line joins k_1.wide, so no word "
            "will pass through it\n");
  ExpectRefusal(link("sc=k_1.out:k_1.wide"), "(4 bytes a word) to");
  ExpectRefusal(link("sc=k_1.out:k_1.in\nsc=k_1.wide:k_1.in"),
                "in is joined already, by k.cfg:1");
}

TEST(Pack, CompiledKernelsAreReusedUntilAnythingThatTheyReadChanges) {
  const TemporaryFolder folder;
  for (const char* name : {"first", "second"}) {
    std::filesystem::create_directory(folder.path() / name);
  }
  // The compiler prints this each time that it runs.
  folder.Write("k.cpp",
               "#include <n.h>\n#pragma message \"compiling\"\nvoid k(int* a) "
               "{ *a = N; }");
  folder.Write("second/n.h", "#define N 1");
  const auto compiles = [&](const std::string& option = "-DA") {
    const Packed packed =
        RunPack({"k.cpp", "-kk", "-Ifirst", "-Isecond", option}, folder);
    EXPECT_EQ(packed.status, 0) << packed.messages;
    return absl::StrContains(packed.messages, "compiling");
  };
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
  EXPECT_TRUE(compiles("-DB"));
  folder.Write("second/n.h", "#define N 2");
  EXPECT_TRUE(compiles());
  folder.Write("first/n.h", "#define N 3");
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
}

TEST(LinkFile, AWrongLineIsNamed) {
  const struct {
    std::string line, reason;
  } cases[] = {
      {"stream_connect=k_1.a:k_2.b", "k_1 has no stream a"},
      {"sc=k_1.a", "write stream_connect="},
      {"sc=k_1.a:k_1.b:99999999999", "depth is at most"},
      {"nk k:2", "neither KEY=VALUE"},
      {"nk=k:0", "1 to 128"},
      {"nk=k:99999999999999999999999", "1 to 128"},
      {"nk=k:3:a.b", "asks for 3 compute units, but names 2"},
      {"nk=kk:2", "kk is not being packed"},
      {"sp=k_1.a", "write sp="},
      {"sp=k_1.a:HBM[3:1]", "backwards"},
      {"sp=k_1.a:DDR[4]", "a u250 has only DDR[0:3], PLRAM[0:3], HOST[0]"},

      {"sp=k_2.a:DDR[0]", "no compute unit k_2, only k_1"},
      {"sp=k_1.n:DDR[0]",
       "only a, b, c, d, m_axi_gmem, m_axi_gmem0, m_axi_gmem1"},
  };
  for (const auto& [line, reason] : cases) {
    const Packed packed = PackLinked("[connectivity]\n" + line);
    ExpectRefusal(packed, reason);
    EXPECT_THAT(packed.messages,
                HasSubstr(absl::StrCat("k.cfg:2: \"", line, "\": ")));
  }
  ExpectRefusal(PackLinked("sp=k_1.a:HBM[0]", "--layout=u250"),
                "--platform names another");
  ExpectRefusal(PackLinked("", "--platform=zcu102"),
                "not a platform of u50, u55c");
  ExpectRefusal(PackLinked(std::string("\xff\xfen\0k\0", 6)), "UTF-16");
}

TEST(Pack, AFunctionThatLacksAReturnJustReturns) {
  const TemporaryFolder folder;
  folder.Write("k.cpp", R"(
    static bool clamp(int& x) { if (x > 5) { x = 5; return true; } }
    __attribute__((noinline)) int fill(int* x) { for (int i = 0; i < 4; ++i) x[i] = 3 * i; }
    template <typename T> struct Stage { T step(T* x) { ++*x; } };
    void k(int* x) {
      fill(x);
      for (int i = 0; i < 4; ++i) clamp(x[i]);
      Stage<int>().step(x);
    })");
  const Packed packed = RunPack({"k.cpp", "-k", "k"}, folder);
  ASSERT_EQ(packed.status, 0) << packed.messages;
  const LoggedDaemon daemon;
  User user(packed.xclbin);
  const Buffer x = user.device.Malloc(4 * sizeof(int));
  user.Run("k", {x});
  EXPECT_THAT(user.Values<int>(x), ElementsAre(1, 3, 5, 5));
}

TEST(Pack, LongChainsOfTypedefsAreFollowed) {
  constexpr int kLength = 2000;
  std::string code = "typedef short n0; typedef int p0;\n";
  for (int i = 0; i < kLength; ++i) {
    absl::StrAppend(&code, "typedef const n", i, " n", i + 1, ";\n");
    if (i < 200) absl::StrAppend(&code, "typedef p", i, "* p", i + 1, ";\n");
  }
  const TemporaryFolder folder;
  folder.Write("k.cpp", absl::StrCat(code, "void helper(p200) {}\nvoid k(n",
                                     kLength, "* x, n", kLength, " y) {}\n"));
  const Packed packed = RunPack({"k.cpp", "-k", "k"}, folder);
  ASSERT_EQ(packed.status, 0) << packed.messages;
  EXPECT_THAT(Signatures(packed.xclbin), ElementsAre("k(x:buffer y:int2)"));
}

}  // namespace
}  // namespace polaris
