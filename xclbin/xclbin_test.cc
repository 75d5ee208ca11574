// The reader and the writer. tests/fuzz/xclbin.cc feeds the reader mutations.
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "absl/strings/str_replace.h"
#include "tests/support/sample_xclbin.h"
#include "tests/support/testing.h"
#include "xclbin/container.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"
#include "xclbin/records.h"
#include "xclbin/scalar_kind.h"
#include "xclbin/writer.h"

namespace polaris::xclbin {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using Kind = Parameter::Kind;

// `file` with its sections of one kind replaced.
std::string With(uint32_t kind, absl::string_view bytes,
                 const std::string& file = Write(Sample())) {
  Container container = Unpack(file).value();
  std::erase_if(container.sections,
                [kind](const Section& each) { return each.kind == kind; });
  container.sections.push_back({kind, bytes});
  return Pack(container);
}

template <typename Row, typename Change>
std::string WithRows(uint32_t kind, Change change) {
  const std::string file = Write(Sample());
  std::vector<Row> rows =
      ReadTable<Row>(Unpack(file)->Find(kind), 99, "").value();
  change(rows);
  return With(kind, WriteTable(rows));
}

// A file with no section but XML, as old emulation builds are.
std::string OnlyXml(absl::string_view kernels, absl::string_view target = "") {
  return With(
      kKernelXmlSection,
      absl::StrCat("<project><platform><device><core target='", target, "'>",
                   kernels, "</core></device></platform></project>"),
      Pack({}));
}

absl::StatusOr<Metadata> ReadKernel(absl::string_view content) {
  return Read(OnlyXml(absl::StrCat("<kernel name='k'>", content, "</kernel>")));
}

std::string Repeated(absl::string_view text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) {
    result += absl::StrReplaceAll(text, {{"#", std::to_string(i)}});
  }
  return result;
}

Kernel RandomKernel(Random& random, size_t banks) {
  const Parameter kinds[] = {{"", Kind::kBuffer, 0, "int*"},
                             {"", Kind::kInt, 2, "short"},
                             {"", Kind::kUint, 8, "size_t"},
                             {"", Kind::kFloat, 4, "float"},
                             {"", Kind::kRaw, 13, "A<\"&'>"}};
  Kernel kernel;
  kernel.free_running = random.OneIn(4);
  for (uint32_t id = 0, count = random.Skewed(20); id < count; ++id) {
    Parameter parameter = kinds[random.Skewed(4)];
    parameter.name = absl::StrCat("a", id);
    if (random.OneIn(5)) {
      kernel.streams.push_back({parameter.name, "stream<int>&", id});
    } else {
      (random.OneIn(8) ? kernel.hidden : kernel.parameters)
          .push_back(parameter);
    }
  }
  for (size_t i = random.Between(0, 3); i > 0; --i) {
    ComputeUnit& unit = kernel.units.emplace_back();
    unit.name = absl::StrCat("unit_", i);
    for (const Parameter& parameter : kernel.parameters) {
      std::vector<uint32_t>& wired = unit.banks.emplace_back();
      for (size_t bank = 0; bank < banks; ++bank) {
        if (parameter.kind == Kind::kBuffer && random.OneIn(3)) {
          wired.push_back(bank);
        }
      }
    }
  }
  return kernel;
}

Metadata RandomMetadata(Random& random) {
  Metadata metadata;
  metadata.platform = std::string(random.Between(0, 63), 'p');
  metadata.target = static_cast<Target>(random.Between(0, 2));
  for (uint8_t& byte : metadata.uuid) byte = random.Skewed(255);
  if (random.OneIn(2)) metadata.interface_uuid = std::string(32, 'c');
  const uint32_t hbm = random.Between(0, 6);
  metadata.banks.assign(hbm, {"HBM", 256 * kMiB, Bank::Kind::kHbm});
  for (size_t i = random.Between(0, 4); i > 0; --i) {
    const auto kind = static_cast<Bank::Kind>(random.Between(0, 5));
    const uint64_t size = random.Skewed(kGiB) * kKiB;
    const std::string tag(random.Between(0, 15), 't');
    metadata.banks.push_back({kind == Bank::Kind::kHost ? "HOST[0]" : tag,
                              kind == Bank::Kind::kStream ? 0 : size, kind,
                              random.OneIn(2)});
  }
  while (hbm > 1 && random.OneIn(2)) {
    std::vector<uint32_t> members(random.Between(2, hbm));
    std::iota(members.begin(), members.end(),
              random.Between(0, hbm - members.size()));
    metadata.banks.push_back({"MBG", 0, Bank::Kind::kHbm, true, 0, members});
  }
  for (size_t i = random.Between(0, 3); i > 0; --i) {
    metadata.kernels.push_back(RandomKernel(random, metadata.banks.size()));
    metadata.kernels.back().name = absl::StrCat("kernel", i);
  }
  AssignAddresses(metadata);
  return metadata;
}

TEST(Writer, WhatIsWrittenReadsBackEqual) {
  EXPECT_TRUE(Read(Write(Sample())).value() == Sample());
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Metadata metadata = RandomMetadata(random);
    const absl::StatusOr<Metadata> read = Read(Write(metadata));
    ASSERT_THAT(read, IsOk()) << "seed " << seed;
    ASSERT_TRUE(*read == metadata) << "seed " << seed;
  }
}

TEST(Writer, LaysOutRegistersAsVitisDoes) {
  const Kernel feed = Sample().kernels[0];
  std::vector<std::pair<int, int>> places;
  places.reserve(feed.parameters.size());
  for (const Parameter& each : feed.parameters) {
    places.emplace_back(each.id, each.offset);
  }
  using testing::Pair;
  EXPECT_EQ(feed.hidden[0].offset, 0x10);
  EXPECT_THAT(places, ElementsAre(Pair(0, 0x1c), Pair(2, 0x28), Pair(3, 0x34),
                                  Pair(4, 0x3c)));
  EXPECT_EQ(feed.units[1].address - feed.units[0].address, 0x10000);
  EXPECT_EQ(Sample().kernels[1].units[0].address, ComputeUnit::kNoAddress);
}

TEST(Writer, GivesANumberWithNoTypeOneOfItsKind) {
  Metadata sample = Sample();
  sample.kernels[0].parameters[3].type = "";
  EXPECT_EQ(Read(Write(sample))->kernels[0].parameters[3].kind, Kind::kInt);
}

TEST(Reader, TakesThePlatformFromTheXmlIfTheHeaderHasNone) {
  const auto platform = [](absl::string_view start, const std::string& file) {
    return Read(With(kKernelXmlSection,
                     absl::StrCat(
                         "<project>", start,
                         "<device><core/></device></platform></project>"),
                     file))
        .value()
        .platform;
  };
  constexpr char kU55c[] =
      "<platform vendor='xilinx' boardid='u55c' name='gen3x16_xdma_3'>"
      "<version major='202210' minor='1'/>";
  EXPECT_EQ(platform(kU55c, Pack({})), "xilinx_u55c_gen3x16_xdma_3_202210_1");
  EXPECT_EQ(platform(kU55c, Write(Sample())), Sample().platform);
  EXPECT_EQ(platform("<platform vendor='v' boardid='b\xff'>", Pack({})),
            "v_b\\xff");
  EXPECT_EQ(platform("<platform vendor='v'>", Pack({})), "");
}

TEST(Reader, NamesWhatIsWrongWithTheWholeFile) {
  const std::string file = Write(Sample());
  EXPECT_THAT(Read(""), IsInvalid("empty"));
  EXPECT_THAT(Read("\177ELF and more"), IsInvalid("not an xclbin file"));
  EXPECT_THAT(Read("version https://git-lfs."), IsInvalid("git lfs pull"));
  EXPECT_THAT(Read("xclbin0" + file.substr(7)), IsInvalid("old xclbin0"));
  for (size_t size = 1; size < file.size(); ++size) {
    ASSERT_THAT(Read(file.substr(0, size)), IsInvalid("truncated")) << size;
  }
  EXPECT_THAT(Read(file + "a signature"), IsOk());
}

TEST(Reader, RefusesASectionOutsideTheFile) {
  for (const size_t field :
       {sizeof(FileHeader) + offsetof(SectionEntry, offset),
        sizeof(FileHeader) + offsetof(SectionEntry, size)}) {
    EXPECT_THAT(Read(Write(Sample()).replace(field, 8, 8, '\xff')),
                IsInvalid("section 0 has"));
  }
}

TEST(Reader, RefusesDamagedTables) {
  EXPECT_THAT(Read(With(kIpBlocksSection, "ab")), IsInvalid("too short"));
  EXPECT_THAT(Read(With(kBanksSection, "\xff\xff\xff\xff")),
              IsInvalid("4294967295 banks do not fit"));
  for (const uint32_t kind :
       {kConnectionsSection, kGroupedConnectionsSection}) {
    const auto wire = [kind](ConnectionRow row) {
      return Read(With(kind, WriteTable(std::vector{row})));
    };
    EXPECT_THAT(wire({0, 0, 7}), IsInvalid("names bank 7"));
    EXPECT_THAT(wire({0, 3, 0}), IsInvalid("names IP block 3"));
    EXPECT_THAT(wire({-1, 0, 0}), IsInvalid("names argument -1"));
  }
  EXPECT_THAT(
      Read(WithRows<BankRow>(kGroupedBanksSection,
                             [](auto& rows) { rows[1].size_in_kib = ~0ULL; })),
      IsInvalid("runs past 64 bits"));
  EXPECT_THAT(Read(WithRows<IpBlockRow>(kIpBlocksSection,
                                        [](auto& rows) { rows[1] = rows[0]; })),
              IsInvalid("two compute units named feed_1"));
}

TEST(Reader, RefusesDamagedXml) {
  EXPECT_THAT(Read(With(kKernelXmlSection, "<project><a></project>")),
              IsInvalid("damaged at byte"));
  EXPECT_THAT(Read(With(kKernelXmlSection, "<a/>")), IsInvalid("no project"));
  EXPECT_THAT(Read(OnlyXml("<kernel name='k'/><kernel name='k'/>")),
              IsInvalid("two kernels"));
  EXPECT_THAT(Read(OnlyXml("<kernel name='k\xff'/>")), IsInvalid("\"k\\xff\""));
  EXPECT_THAT(ReadKernel("<arg name='a' id='1'/>"),
              IsInvalid("kernel k: no argument has id 0"));
  EXPECT_THAT(ReadKernel("<arg name='a' id='0'/><arg name='b' id='0'/>"),
              IsInvalid("a and b both have id 0"));
  EXPECT_THAT(ReadKernel("<arg name='a' id='0' size='-4'/>"),
              IsInvalid("argument a: size is \"-4\""));
  EXPECT_THAT(ReadKernel("<arg name='a' id='0' size='8' offset='0xfffc'/>"),
              IsInvalid("offset is"));
  EXPECT_THAT(ReadKernel("<arg name='a' id='0' addressQualifier='5'/>"),
              IsInvalid("addressQualifier is"));
}

TEST(Reader, TakesCountsUpToTheirLimits) {
  const auto over = IsInvalid("over the limit");
  const char* argument = "<arg name='a' id='#'/>";
  EXPECT_THAT(ReadKernel(Repeated(argument, kMaxArguments)), IsOk());
  EXPECT_THAT(ReadKernel(Repeated(argument, kMaxArguments + 1)), over);
  const char* kernel = "<kernel name='k#'><instance name='u'/></kernel>";
  EXPECT_THAT(Read(OnlyXml(Repeated(kernel, kMaxKernels))), IsOk());
  EXPECT_THAT(Read(OnlyXml(Repeated(kernel, kMaxKernels + 1))), over);
  EXPECT_THAT(Read(OnlyXml(Repeated("<kernel name='k#'><instance name='u'/>"
                                    "<instance name='v'/></kernel>",
                                    kMaxUnits / 2 + 1))),
              IsInvalid("514 compute units"));
  EXPECT_THAT(Read(With(kBanksSection,
                        WriteTable(std::vector<BankRow>(kMaxBanks + 1)))),
              over);
  EXPECT_THAT(ReadKernel(std::string(kMaxXmlSize, ' ')), over);
  EXPECT_THAT(ReadKernel(Repeated("<a>", 50000) + Repeated("</a>", 50000)),
              IsOk());
}

TEST(Reader, SectionsMayBeMissingEmptyOrUnknown) {
  EXPECT_TRUE(Read(Pack({})).value() == Metadata());
  EXPECT_TRUE(Read(With(999, "?", With(kBitstreamSection, ""))).value() ==
              Sample());
  const Metadata plain =
      Read(With(kGroupedBanksSection, "", With(kGroupedConnectionsSection, "")))
          .value();
  EXPECT_EQ(plain.banks.size(), 6);
  EXPECT_THAT(plain.kernels[0].units[0].banks[0], ElementsAre(1, 2));
}

TEST(Reader, UnitsComeFromTheXmlWhenThereIsNoIpLayout) {
  const Metadata read =
      ReadKernel(
          "<arg name='in' id='0' addressQualifier='1' size='0x8'/>"
          "<instance name='k_1'><addrRemap base='0x0010000'/></instance>")
          .value();
  const ComputeUnit expected = {"k_1", {{}}, 0x10000};
  EXPECT_THAT(read.kernels[0].units, ElementsAre(expected));
  EXPECT_FALSE(HasStreams(read));
}

TEST(Reader, SkipsOtherIpBlocksAndRepeatedOrStreamConnections) {
  const std::string file =
      WithRows<IpBlockRow>(kIpBlocksSection, [](auto& rows) {
        rows.push_back(rows[0]);
        rows.back().type = kIpHbmController;
      });
  const std::vector<ConnectionRow> wires = {{0, 0, 2}, {0, 0, 2}, {1, 0, 5},
                                            {3, 0, 1}, {9, 0, 1}, {0, 3, 1}};
  const Metadata read =
      Read(With(kGroupedConnectionsSection, WriteTable(wires), file)).value();
  ASSERT_EQ(read.kernels[0].units.size(), 2);
  EXPECT_THAT(read.kernels[0].units[0].banks,
              ElementsAre(ElementsAre(2), IsEmpty(), IsEmpty(), IsEmpty()));
  EXPECT_THAT(read.kernels[0].units[1].banks, Each(IsEmpty()));
  EXPECT_TRUE(HasStreams(read));
}

TEST(Reader, TheIpLayoutAloneCanSayFreeRunning) {
  const std::string file = WithRows<IpBlockRow>(
      kIpBlocksSection, [](auto& rows) { rows[0].control = kControlNone; });
  EXPECT_TRUE(Read(file)->kernels[0].free_running);
}

TEST(Reader, ABanksKindComesFromItsTag) {
  const std::string file =
      WithRows<BankRow>(kGroupedBanksSection, [](auto& rows) {
        for (const int i : {1, 3, 4, 6}) rows[i].type = kMemoryDdr4;
        std::memcpy(rows[4].tag, "HOST[0]_no_end_\n", 16);
        rows[5].size_in_kib = ~0ULL;
      });
  const std::vector<Bank> banks = Read(file).value().banks;
  EXPECT_EQ(banks[1].kind, Bank::Kind::kHbm);
  EXPECT_EQ(banks[3].kind, Bank::Kind::kPlram);
  EXPECT_EQ(banks[4].kind, Bank::Kind::kHost);
  EXPECT_EQ(banks[4].tag, "HOST[0]_no_end_\\x0a");
  EXPECT_EQ(banks[5].size, 0);
  EXPECT_EQ(banks[6].kind, Bank::Kind::kHbm);
}

TEST(Reader, EmulationBanksThatOverlapAreNotGroups) {
  Metadata emulation;
  for (uint64_t i = 0; i < 3; ++i) {
    emulation.banks.push_back(
        {"bank", 16384 * kGiB, Bank::Kind::kDdr, true, i});
  }
  const std::string file = Write(emulation);
  const absl::string_view topology = Unpack(file)->Find(kBanksSection);
  EXPECT_TRUE(Read(With(kGroupedBanksSection, topology, file)).value() ==
              emulation);
}

TEST(Reader, AnArgumentsKindComesFromItsQualifier) {
  const Kernel kernel = ReadKernel(R"(
      <arg name="local" id="3" addressQualifier="3" size="8" type="int"/>
      <arg name="table" id="0" addressQualifier="2" size="8" type="int"/>
      <arg name="word" id="1" addressQualifier="0" size="8" type="int*"/>
      <arg name="pair" id="2" size="4" offset="0x28" type="int"/>
      <arg name="pair" id="2" size="4" offset="0x24" type="int"/>)")
                            .value()
                            .kernels[0];
  const std::vector<Parameter> expected = {
      {"table", Kind::kBuffer, 0, "int", 0},
      {"word", Kind::kRaw, 8, "int*", 1},
      {"pair", Kind::kRaw, 8, "int", 2, 0x24},
      {"local", Kind::kRaw, 8, "int", 3, 0, /*local=*/true}};
  EXPECT_EQ(kernel.parameters, expected);
}

TEST(Reader, AnOldFileNamesItsTargetOnlyInTheXml) {
  EXPECT_EQ(Read(OnlyXml("", "hw_em"))->target, Target::kHardwareEmulation);
  EXPECT_EQ(Read(OnlyXml("", "csim"))->target, Target::kSoftwareEmulation);
}

TEST(Reader, FindsTheInterfaceUuidOfEachGeneration) {
  const auto with_tree = [](const char* parent, const char* uuid) {
    return Read(With(kDeviceTreeSection, SampleDeviceTree(parent, uuid)))
        ->interface_uuid;
  };
  const char* uuid = "ABCDEF01-2345-6789-abcd-ef0123456789";
  EXPECT_EQ(with_tree("interfaces", uuid), "abcdef0123456789abcdef0123456789");
  EXPECT_EQ(with_tree("other", uuid), Sample().interface_uuid);
  EXPECT_EQ(with_tree("interfaces", "no uuid"), Sample().interface_uuid);

  const std::string file = Write(Sample());
  Container feature_rom = Unpack(file).value();
  feature_rom.rom_time = 1542252769;
  EXPECT_EQ(Read(Pack(feature_rom))->interface_uuid, "");
}

TEST(ScalarKind, FollowsTheTypeAndSize) {
  for (const char* type : {"int", "const long long", "signed char", "int64_t",
                           "ap_int<12>", "short const &"}) {
    EXPECT_EQ(ScalarKind(type, 8), Kind::kInt) << type;
  }
  for (const char* type : {"uint", "unsigned long", "long unsigned int", "bool",
                           "std::size_t", "ap_uint<32> const", "unsigned"}) {
    EXPECT_EQ(ScalarKind(type, 4), Kind::kUint) << type;
  }
  for (const char* type : {"", "const", "data_t", "int2", "ap_fixed<32, 8>",
                           "vector<int, 1>", "ap_int<8>::raw", "int *"}) {
    EXPECT_EQ(ScalarKind(type, 4), Kind::kRaw) << type;
  }
  EXPECT_EQ(ScalarKind("double", 8), Kind::kFloat);
  EXPECT_EQ(ScalarKind("long double", 16), Kind::kRaw);
  EXPECT_EQ(ScalarKind("ap_uint<24>", 3), Kind::kRaw);
}

TEST(ReadFile, TakesOnlyRegularFilesWithinTheLimit) {
  const std::string path = testing::TempDir() + "/file";
  EXPECT_THAT(ReadFile(path),
              Fails(absl::StatusCode::kNotFound, "cannot open"));
  EXPECT_THAT(ReadFile(testing::TempDir()), IsInvalid("not a regular file"));
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(ReadFile(path), IsInvalid("not a regular file"));
  unlink(path.c_str());

  std::ofstream(path) << Write(Sample());
  const Image image = ReadFile(path).value();
  EXPECT_EQ(image.bytes, Write(Sample()));
  EXPECT_TRUE(image.metadata == Sample());
  ASSERT_EQ(truncate(path.c_str(), kMaxFileSize + 1), 0);
  EXPECT_THAT(ReadFile(path), IsExhausted("limit of 1 GiB"));
  unlink(path.c_str());
}

}  // namespace
}  // namespace polaris::xclbin
