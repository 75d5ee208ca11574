// `polarisctl run --xrt`, from the unpacked package.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "base/bytes.h"
#include "base/files.h"
#include "server/device/xrt/installation.h"
#include "subprocess/private_daemon.h"
#include "tests/chaos/proxy.h"
#include "tests/support/folder.h"
#include "tests/xrt/model_cards.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

struct Outcome {
  int status = 0;
  std::string output;
  // The lines of the output that are polarisctl's.
  std::vector<std::string> reports;
};

void PrintTo(const Outcome& outcome, std::ostream* out) {
  *out << "status " << outcome.status << ", after:\n" << outcome.output;
}

template <typename Reports>
auto Ends(int status, const std::string& text, const Reports& reports) {
  return testing::FieldsAre(status, HasSubstr(text), reports);
}
auto Prints(const std::string& text) { return Ends(0, text, IsEmpty()); }
auto Passes() {
  return testing::FieldsAre(0, testing::ContainsRegex("PASSED  . [1-9]"),
                            IsEmpty());
}
// The host is content, and the run fails.
template <typename... Lines>
auto FailsAnywayWith(const Lines&... lines) {
  return Ends(1, "PASSED  ] 1 test", ElementsAre(lines...));
}

class VirtualCard : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    work_ = new TemporaryFolder;
    prefix_ = new fs::path(work_->path() / "a prefix");
    fs::create_directory(*prefix_);
    unsetenv("POLARIS_SERVER");
    setenv("PREFIX", prefix_->c_str(), /*replace=*/1);
    setenv("XRT_LIBRARIES",
           server::xrt_backend::FindXrt().value().libraries.c_str(),
           /*replace=*/1);
    setenv("RUNFILES", fs::current_path().c_str(), /*replace=*/1);
    ASSERT_THAT(Shell(R"(
      tar -xzf "$RUNFILES/polaris.tar.gz" -C "$PREFIX"
      cp "$PREFIX"/share/polaris/examples/vitis/* .
      ln -s "$RUNFILES"/tests/virtual_card/{hosts,kernels.cpp,kernels.cfg,ids.cl,python_host.py} .
      polarisctl pack vadd.cpp --kernel=vadd -o vadd.xclbin
      polarisctl pack ids.cl --kernel=ids -o ids.xclbin
      polarisctl pack kernels.cpp --kernel=add,tally,meet,describe,widen,say \
        --kernel=bump,bump_by_halves,bump_all \
        --config=kernels.cfg -o kernels.xclbin)")
                    .output,
                Not(HasSubstr("polarisctl:")));

    // As Vitis would build `vadd` from OpenCL C.
    xclbin::Kernel vadd = ReadKernel("vadd.xclbin");
    vadd.hidden = ReadKernel("ids.xclbin").hidden;
    vadd.units[0].banks = {{0}, {0}, {0}, {}};
    ModelCards::WriteXclbin(work_->path() / "hardware.xclbin",
                            {"", {{"DDR[0]", 64 * kMiB}}, {vadd}});
    std::erase_if(vadd.hidden, [](const xclbin::Parameter& hidden) {
      return hidden.name != "global_id" && hidden.name != "local_size";
    });
    ModelCards::WriteXclbin(work_->path() / "few.xclbin",
                            {"", {{"DDR[0]", 64 * kMiB}}, {vadd}});
    vadd.hidden.clear();
    ModelCards::WriteXclbin(work_->path() / "plain.xclbin",
                            {"", {{"DDR[0]", 64 * kMiB}}, {vadd}});
    vadd.group_size = {4, 2, 1};
    ModelCards::WriteXclbin(work_->path() / "required.xclbin",
                            {"", {{"DDR[0]", 64 * kMiB}}, {vadd}});
  }

  static void TearDownTestSuite() {
    delete prefix_;
    delete work_;
  }

  void TearDown() override { unsetenv("POLARIS_SERVER"); }

  static xclbin::Kernel ReadKernel(const char* file) {
    return xclbin::ReadFile(work_->path() / file).value().metadata.kernels[0];
  }

  static Outcome Shell(const std::string& script) {
    work_->Write("script", script);
    const std::string command =
        absl::StrCat("cd '", work_->path().string(),
                     "' && PATH=$PREFIX/bin:$PATH bash -e script >output 2>&1");
    // NOLINTNEXTLINE(bugprone-command-processor)
    const int raw = std::system(command.c_str());
    Outcome outcome{WEXITSTATUS(raw),
                    ReadWholeFile(work_->path() / "output", kMiB).value(),
                    {}};
    for (const absl::string_view line : absl::StrSplit(outcome.output, '\n')) {
      if (absl::StartsWith(line, "polarisctl: "))
        outcome.reports.emplace_back(line);
    }
    return outcome;
  }

  // Bazel's settings for GoogleTest are meant for this program.
  static Outcome RunHosts(const std::string& tests,
                          const std::string& flags = "",
                          const std::string& variables = "") {
    return Shell(absl::StrCat(
        "unset ${!TEST_*} ${!TESTBRIDGE_*} ${!GTEST_*} XML_OUTPUT_FILE\n",
        variables, " polarisctl run --xrt ", flags,
        " -- ./hosts --gtest_filter='", tests, "'"));
  }

  static std::unique_ptr<PrivateDaemon> StartDaemon(
      const std::vector<std::string>& flags) {
    auto daemon =
        PrivateDaemon::Start(flags, *prefix_ / "bin/polarisd").value();
    setenv("POLARIS_SERVER", daemon->address().c_str(), /*replace=*/1);
    setenv("DAEMON_PID", std::to_string(daemon->process().pid()).c_str(),
           /*replace=*/1);
    return daemon;
  }

  // The model is below the daemon only.
  static std::unique_ptr<PrivateDaemon> StartDaemonOn(ModelCards& cards) {
    cards.Export();
    // The model needs the C++ runtime that it was built with. In a release, the
    // daemon's own is private, and XRT would load the machine's.
    Dl_info runtime{};
    dladdr(dlsym(RTLD_DEFAULT, "__cxa_throw"), &runtime);
    setenv("LD_PRELOAD",
           absl::StrCat(getenv("LD_PRELOAD"), ":", runtime.dli_fname).c_str(),
           /*replace=*/1);
    auto daemon =
        StartDaemon({"--device=xrt", "--allow_upload", "--listen=127.0.0.1:0"});
    cards.Unexport();
    return daemon;
  }

  static inline TemporaryFolder* work_ = nullptr;
  static inline fs::path* prefix_ = nullptr;
};

TEST_F(VirtualCard, TheExamplesRunOnBothBackEnds) {
  // Each says at its top how it is built. Recent XRT deprecates the only way
  // that 2.13 has to load an xclbin.
  ASSERT_THAT(Shell(R"(
    for host in opencl_host xrt_host; do
      $(sed -n 's|^//   g++|g++ -Wall -Wextra -Werror -Wno-deprecated-declarations|p' $host.cc)
    done)"),
              Prints(""));
  const auto expect_sums = [](const char* xclbin, const std::string& card) {
    for (const char* host : {"opencl_host", "xrt_host"}) {
      EXPECT_THAT(Shell(absl::StrCat(
                      "XCL_EMULATION_MODE=sw_emu polarisctl run --xrt -- ./",
                      host, " ", xclbin)),
                  Prints("4096 sums are right on " + card));
    }
  };
  expect_sums("vadd.xclbin", "polaris_emulated");
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  expect_sums("hardware.xclbin", ModelCards::kShell);
  EXPECT_EQ(cards.counts().launches, 2);
}

TEST_F(VirtualCard, ABuiltInKernelRunsOnAPrivateDaemon) {
  xclbin::Metadata builtin =
      xclbin::ReadFile(work_->path() / "plain.xclbin")->metadata;
  builtin.platform = xclbin::kEmulatedPlatform;
  builtin.kernels[0].name = "krnl_arrayAdd";
  work_->Write("builtin.xclbin", xclbin::Write(builtin));
  EXPECT_THAT(Shell(R"(
    sed 's/"vadd"/"krnl_arrayAdd"/' xrt_host.cc >builtin.cc
    $(sed -n 's|^//   g++|g++ -w|p' builtin.cc | sed s/xrt_host/builtin/g)
    polarisctl run --xrt -- ./builtin builtin.xclbin)"),
              Prints("4096 sums are right"));
}

TEST_F(VirtualCard, NativeHostsWork) {
  EXPECT_THAT(RunHosts("Native.*", "--emulated_devices=2"), Passes());
}

TEST_F(VirtualCard, EveryGetInfoQueryWorks) {
  EXPECT_THAT(RunHosts("Information.*"), Passes());
}

TEST_F(VirtualCard, HardwareContextsAndRunListsWork) {
  const Outcome contexts = RunHosts("Context.*");
  if (absl::StrContains(contexts.output, "Running 0 tests")) {
    GTEST_SKIP() << "this XRT has no xrt::runlist";
  }
  EXPECT_THAT(contexts, Passes());
  EXPECT_THAT(RunHosts("RunList.*"), Passes());
  EXPECT_THAT(RunHosts("Faulty.RunInAList"),
              FailsAnywayWith(HasSubstr("(b) of add_1 is in DDR[2]")));
}

TEST_F(VirtualCard, APythonHostWorks) {
  if (Shell("python3 -c 'from pyxrt import runlist'").status != 0) {
    GTEST_SKIP() << "there is no pyxrt with run lists";
  }
  EXPECT_THAT(Shell("polarisctl run --xrt -- python3 python_host.py"),
              Prints("3000 values are right on polaris_emulated"));
}

TEST_F(VirtualCard, XrtSmiExaminesTheCards) {
  if (Shell("command -v xrt-smi").status != 0)
    GTEST_SKIP() << "there is no xrt-smi";
  EXPECT_THAT(
      Shell("polarisctl run --xrt --emulated_devices=2 -- xrt-smi examine"),
      AllOf(Prints("[0000:3b:00.1]"), Prints("[0000:3c:00.1]"),
            Prints("polaris_emulated")));
  const Outcome reports = Shell(
      "polarisctl run --xrt -- xrt-smi examine --device 0000:3b:00.1 --report "
      "all");
  EXPECT_THAT(reports, Prints("Pcie Info"));
  EXPECT_THAT(reports.output, Not(HasSubstr("ERROR")));
}

TEST_F(VirtualCard, XclbinutilReadsAndRewritesAPackedFile) {
  // That of Debian's XRT 2.13 does nothing, and succeeds.
  if (!absl::StrContains(Shell("xclbinutil --version").output,
                         "XRT Build Version")) {
    GTEST_SKIP() << "there is no working xclbinutil";
  }
  EXPECT_THAT(
      Shell("xclbinutil --info --input kernels.xclbin | tr -s ' \\n' ' '"),
      AllOf(Prints("Platform VBNV: polaris_emulated"),
            Prints("Signature: add (const int* a, const int* b, int* sum, int "
                   "count)"),
            Prints("Argument: sum Register Offset: 0x28 Port: M_AXI_GMEM "
                   "Memory: DDR[3]")));
  for (const auto& [section, text] :
       {std::pair{"EMBEDDED_METADATA:RAW", "<kernel name=\"meet\""},
        {"USER_METADATA:RAW", "polaris_kernel_v1_meet"},
        {"BUILD_METADATA:JSON", "meet_2"},
        {"IP_LAYOUT:JSON", "meet:meet_2"},
        {"MEM_TOPOLOGY:JSON", "DDR[3]"},
        {"GROUP_TOPOLOGY:JSON", "DDR[3]"},
        {"CONNECTIVITY:JSON", "mem_data_index"},
        {"GROUP_CONNECTIVITY:JSON", "mem_data_index"}}) {
    EXPECT_THAT(
        Shell(absl::StrCat(
            "rm -f dump; xclbinutil --input kernels.xclbin --dump-section ",
            section, ":dump; cat dump")),
        Prints(text));
  }
  EXPECT_THAT(Shell(R"(
    xclbinutil --input vadd.xclbin --key-value USER:note:kept --output noted.xclbin
    polarisctl inspect noted.xclbin)"),
              Prints("from `polarisctl pack`"));
}

TEST_F(VirtualCard, OpenClHostsWork) {
  EXPECT_THAT(RunHosts("OpenCl.*"), Passes());
}

TEST_F(VirtualCard, AHostWithNoEventsIsRightOnBothBackEndsAndOverALongLink) {
  const auto expect_right = [](const char* xclbin,
                               const PrivateDaemon& daemon) {
    setenv("XCLBIN", xclbin, /*replace=*/1);
    EXPECT_THAT(RunHosts("Eventless.*"), Passes());
    // A round trip of 10 ms.
    const Proxy link(daemon.address(), [](int /*connection*/) {
      return Plan{.latency = std::chrono::milliseconds(5)};
    });
    setenv("POLARIS_SERVER", link.address().c_str(), /*replace=*/1);
    EXPECT_THAT(RunHosts("Eventless.*"), Passes());
  };
  expect_right("vadd.xclbin",
               *StartDaemon({"--allow_upload", "--listen=127.0.0.1:0"}));
  ModelCards cards;
  expect_right("hardware.xclbin", *StartDaemonOn(cards));
}

TEST_F(VirtualCard, NoTransferWaitsForWhatTheHostDoesNext) {
  const auto daemon = StartDaemon({"--allow_upload"});
  EXPECT_THAT(RunHosts("Patient.*"), Passes());
  EXPECT_THAT(RunHosts("Partners.*"), Passes());
}

TEST_F(VirtualCard, SeveralProgramsRunAtOnce) {
  EXPECT_THAT(RunHosts("Forked.*"), Passes());
}

TEST_F(VirtualCard, HiddenArgumentsReachTheDaemonsCard) {
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  EXPECT_THAT(RunHosts("Hardware.SixWorkGroups"), Passes());
  EXPECT_THAT(cards.last_work_group(),
              testing::FieldsAre(2, ElementsAre(8, 6, 1), ElementsAre(4, 2, 1),
                                 ElementsAre(0, 5, 0), ElementsAre(1, 2, 0)));
  // The last group begins at 4, 4.
  EXPECT_THAT(RunHosts("Hardware.FewHiddenArguments"), Passes());
  EXPECT_THAT(cards.last_work_group(),
              testing::FieldsAre(3, ElementsAre(4, 2, 1), ElementsAre(4, 2, 1),
                                 ElementsAre(4, 4, 0), ElementsAre(0, 0, 0)));
}

TEST_F(VirtualCard, ARequiredGroupRunsThoughNoRegisterTellsOfIt) {
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  EXPECT_THAT(RunHosts("Hardware.RequiredGroupSize"), Passes());
}

TEST_F(VirtualCard, WhatAKernelPrintsReachesTheUser) {
  EXPECT_THAT(RunHosts("Printing.*"), Prints("the number is 42"));
}

TEST_F(VirtualCard, ARefusedXclbinIsExplainedAndLeftToTheProgram) {
  EXPECT_THAT(RunHosts("Refused.*"),
              Ends(0, "PASSED", ElementsAre(HasSubstr(ModelCards::kPlatform))));
}

// Here polarisctl says which card it has reserved.
auto PassesOnAReservedCard() {
  return testing::FieldsAre(0, testing::ContainsRegex("PASSED  . [1-9]"),
                            ElementsAre(HasSubstr("reserved ")));
}

TEST_F(VirtualCard, RegistersWorkOnAPrivateOrReservedCard) {
  const char kPacked[] = "XCLBIN=vadd.xclbin";
  EXPECT_THAT(RunHosts("Registers.*:HostOnlyRegisters.*", "", kPacked),
              Passes());
  {
    const auto daemon = StartDaemon({"--allow_upload"});
    EXPECT_THAT(RunHosts("Registers.*", "--reserve=5m", kPacked),
                PassesOnAReservedCard());
    EXPECT_THAT(RunHosts("Faulty.RegistersOfASharedCard", "", kPacked),
                FailsAnywayWith(HasSubstr("--reserve")));
  }
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  EXPECT_THAT(RunHosts("Registers.*:Eventless.*", "--reserve=5m",
                       "XCLBIN=plain.xclbin"),
              PassesOnAReservedCard());
}

TEST_F(VirtualCard, AnAddressAsDataWorksOrNamesTheOptionThatItNeeds) {
  const auto names_the_option =
      Ends(1, "RUN", ElementsAre(HasSubstr("--reserve")));
  const char* const hosts[] = {"Addresses.InAScalar",
                               "Addresses.SplitOverTwoScalars",
                               "Addresses.AtTheEndOfALongTable"};
  for (const char* host : hosts) EXPECT_THAT(RunHosts(host), Passes());
  {
    const auto daemon = StartDaemon({"--allow_upload"});
    for (const char* host : hosts)
      EXPECT_THAT(RunHosts(host), names_the_option);
    EXPECT_THAT(RunHosts("Addresses.*", "--reserve=5m"),
                PassesOnAReservedCard());
  }
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  const char kHardware[] = "XCLBIN=hardware.xclbin";
  EXPECT_THAT(RunHosts("AddressOnACard.IsOnlyPrinted", "", kHardware),
              Passes());
  EXPECT_THAT(RunHosts("AddressOnACard.IsUploaded", "", kHardware),
              names_the_option);
  EXPECT_THAT(RunHosts("AddressOnACard.*", "--reserve=5m", kHardware),
              PassesOnAReservedCard());
}

TEST_F(VirtualCard, AProgramThatGivesUpOnAKernelCanExit) {
  EXPECT_THAT(RunHosts("Noticed.ExitWhileAKernelRuns"),
              Ends(5, "RUN", ElementsAre(HasSubstr("while meet still ran"))));
}

TEST_F(VirtualCard, AFailedLaunchFailsTheRunWithOneLine) {
  EXPECT_THAT(
      RunHosts("Faulty.KernelRunsPastTheEnd"),
      FailsAnywayWith(AllOf(HasSubstr("cannot run add"), HasSubstr("(sum)"))));
  EXPECT_THAT(RunHosts("Faulty.WrongBank"),
              FailsAnywayWith(HasSubstr(
                  "(a) of add_1 is in DDR[1], but is wired to DDR[0]")));
}

TEST_F(VirtualCard, WhatCannotWorkRemotelyIsNamed) {
  EXPECT_THAT(RunHosts("Faulty.Unsupported"),
              FailsAnywayWith(HasSubstr("peer-to-peer buffers"),
                              HasSubstr("exporting")));
  ModelCards cards;
  const auto daemon = StartDaemonOn(cards);
  EXPECT_THAT(RunHosts("Faulty.HostOnlyBufferOnACard"),
              FailsAnywayWith(HasSubstr("host-memory bank")));
}

TEST_F(VirtualCard, ALostDaemonEndsTheProgramWithOneLine) {
  for (const char* host :
       {"Faulty.DaemonLostInALaunch", "Faulty.DaemonLostBeforeACopy"}) {
    const auto daemon = StartDaemon({"--allow_upload", "--session_grace=2s"});
    EXPECT_THAT(RunHosts(host),
                Ends(1, "RUN", ElementsAre(HasSubstr(daemon->address()))));
  }
  EXPECT_THAT(Shell("polarisctl run --xrt -- true"),
              Ends(1, "", ElementsAre(HasSubstr("no daemon answers"))));
}

TEST_F(VirtualCard, AChildForkedAfterALoadEndsInsteadOfHanging) {
  EXPECT_THAT(RunHosts("Faulty.ForkAfterALoad"),
              FailsAnywayWith(HasSubstr("was forked")));
}

TEST_F(VirtualCard, AnXrtThatIsTooOldIsNamed) {
  ASSERT_THAT(Shell(R"(
    mkdir -p other/lib
    for library in libxrt_core libxrt_coreutil; do
      cp "$XRT_LIBRARIES/$library.so.2" other/lib/$library.so.2.12.7
      ln -s $library.so.2.12.7 other/lib/$library.so.2
    done)"),
              Prints(""));
  const auto named =
      ElementsAre(HasSubstr("is 2.12; install XRT 2.13 or later"));
  EXPECT_THAT(Shell("XILINX_XRT=other polarisctl run --xrt -- true"),
              Ends(1, "", named));
  // Here only the program finds it.
  EXPECT_THAT(
      RunHosts("Printing.*",
               "-- sh -c 'LD_LIBRARY_PATH=other/lib:$LD_LIBRARY_PATH \"$@\"'"),
      Ends(1, "RUN", named));
}

TEST_F(VirtualCard, XrtIsFoundInEachOfItsLibraryFolders) {
  for (const char* folder : {"lib", "lib64", "lib/x86_64-linux-gnu"}) {
    SCOPED_TRACE(folder);
    setenv("FOLDER", folder, /*replace=*/1);
    ASSERT_THAT(Shell(R"(
      rm -rf linked && mkdir -p linked/$FOLDER
      ln -s "$XRT_LIBRARIES"/lib{xrt,xilinxopencl}* linked/$FOLDER)"),
                Prints(""));
    EXPECT_THAT(Shell("XILINX_XRT=linked polarisctl run --xrt -- sh -c 'cat "
                      "$OCL_ICD_VENDORS/*'"),
                Prints(absl::StrCat("/linked/", folder, "/libxilinxopencl")));
    EXPECT_THAT(RunHosts("Printing.*:OpenCl.WorkItemsKnowTheirIds", "",
                         "XILINX_XRT=linked"),
                Passes());
  }
}

// The versions differ in where they look under $XILINX_XRT.
TEST_F(VirtualCard, TheProgramGetsARootThatItsXrtUnderstands) {
  const auto find_under_root = [](const char* version, const char* folder) {
    return Shell(absl::Substitute(R"(
      rm -rf named && mkdir -p named/lib64
      touch named/lib64/libxrt_core.so.$0
      ln -s libxrt_core.so.$0 named/lib64/libxrt_core.so.2
      XILINX_XRT=named polarisctl run --xrt -- sh -c 'ls "$$XILINX_XRT/$1"')",
                                  version, folder));
  };
  EXPECT_THAT(find_under_root("2.19.1", "lib"), Prints("libxrt_core.so.2.19"));
  EXPECT_THAT(find_under_root("2.20.1", "lib64"),
              Prints("libxrt_core.so.2.20"));
}

TEST_F(VirtualCard, ProgramsWithoutXrtKeepTheMachinesDevicesAndLoadLittle) {
  EXPECT_THAT(Shell(R"(
    look='ls -R /sys/bus/pci/devices/ /dev/dri/ 2>&1; exit 3'
    sh -c "$look" >plain || true
    polarisctl run --xrt -- sh -c "$look" >preloaded || echo "status $?"
    cmp plain preloaded)"),
              Prints("status 3"));
  EXPECT_THAT(
      Shell("polarisctl run --xrt -- cat /proc/self/maps").output,
      AllOf(HasSubstr("libpolaris_preload"), Not(HasSubstr("libstdc++")),
            Not(HasSubstr("libpolaris_card")), Not(HasSubstr("libxrt"))));
}

}  // namespace
}  // namespace polaris
