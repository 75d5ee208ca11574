#include "pack/vitis/install.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/link_tree.h"
#include "base/status.h"
#include "pack/headers.h"
#include "pack/vitis/tools.h"
#include "xclbin/platforms.h"

namespace polaris::pack::vitis {
namespace {

namespace fs = std::filesystem;

// Older Makefiles find the HLS headers through the last.
constexpr const char* kInstallVariables[] = {"XILINX_VITIS", "XILINX_HLS",
                                             "XILINX_VIVADO"};
// Before each of those names, for the variable that keeps its true value.
constexpr char kTruePrefix[] = "POLARIS_TRUE_";

// Builds link these whether or not they use them. half and hls_math.h need none
// of them here. A build that calls one gets the linker's error.
constexpr const char* kUnneededLibraries[] = {
    "lib/csim/libhlsm-GCC46.a",
    "lib/csim/libhlsmc++-GCC46.a",
    "tools/dds_v6_0/libIp_dds_compiler_v6_0_bitacc_cmodel.a",
    "tools/fft_v9_1/libIp_xfft_v9_1_bitacc_cmodel.a",
    "tools/fir_v7_0/libIp_fir_compiler_v7_2_bitacc_cmodel.a",
    "tools/fpo_v7_0/libIp_floating_point_v7_0_bitacc_cmodel.a",
    "tools/fpo_v7_1/libIp_floating_point_v7_1_bitacc_cmodel.a"};
constexpr char kEmptyArchive[] = "!<arch>\n";

std::string ValueOfVariable(const std::string& name) {
  return std::string(absl::NullSafeStringView(std::getenv(name.c_str())));
}

void AddHeaders(const fs::path& own, const fs::path& amd, LinkTree& tree) {
  tree.LinkEntries("include", own);
  if (!amd.empty()) {
    tree.Link("include/amd", amd);
    tree.LinkEntries("include", amd);
    return;
  }
  for (const char* header :
       {"ap_int.h", "ap_fixed.h", "ap_axi_sdata.h", "hls_vector.h"}) {
    tree.Write(
        fs::path("include") / header,
        absl::StrCat("#error \"", AdviseOnHeader(header, false), "\"\n"));
  }
}

void AddLibraries(LinkTree& tree) {
  std::error_code missing;
  for (const char* variable : {"XILINX_HLS", "XILINX_VIVADO"}) {
    const fs::path root = ValueOfVariable(variable);
    if (!root.empty() && fs::exists(root / "lnx64", missing)) {
      tree.Link("lnx64", root / "lnx64");
    }
  }
  for (const char* library : kUnneededLibraries) {
    tree.Write(fs::path("lnx64") / library, kEmptyArchive);
  }
  // Vitis has its own copies of these two, in the same folders.
  for (const char* name : {"libgmp", "libmpfr"}) {
    for (const char* folder : {"fpo_v7_0", "fpo_v7_1"}) {
      const std::string stem = absl::StrCat("lnx64/tools/", folder, "/", name);
      for (const char* system : {"/usr/lib/x86_64-linux-gnu", "/usr/lib64"}) {
        const std::string library = absl::StrCat(system, "/", name, ".so");
        if (fs::exists(library, missing)) tree.Link(stem + ".so", library);
      }
      tree.Write(stem + ".a", kEmptyArchive);
    }
  }
}

}  // namespace

absl::Status EnterStandIns(const fs::path& temporary) {
  // This may be a run inside another.
  LeaveStandIns();
  ASSIGN_OR_RETURN(const fs::path own, OwnHeaders());
  ASSIGN_OR_RETURN(const fs::path amd, FindAmdHeaders());
  LinkTree tree;
  for (const Tool& tool : Tools()) {
    tree.Link(fs::path("bin") / std::string(tool.name),
              fs::read_symlink("/proc/self/exe"));
  }
  AddHeaders(own, amd, tree);
  AddLibraries(tree);
  // Makefiles source this, and look for a platform's file.
  tree.Write("settings64.sh", "");
  for (const xclbin::Board& board : xclbin::Boards()) {
    for (const char* name : board.platforms) {
      tree.Write(absl::StrCat("platforms/", name, "/", name, ".xpfm"), "");
    }
  }
  if (const fs::path vitis = ValueOfVariable("XILINX_VITIS"); !vitis.empty()) {
    for (const char* part : {"bin", "platforms", ""})
      tree.LinkEntries(part, vitis / part);
  }
  const fs::path root = tree.Build(kVersion, temporary);

  for (const char* variable : kInstallVariables) {
    const std::string value = ValueOfVariable(variable);
    setenv(absl::StrCat(kTruePrefix, variable).c_str(), value.c_str(),
           /*replace=*/1);
    // A hardware build needs all of the true Vivado.
    if (variable == absl::string_view("XILINX_VIVADO") && !value.empty())
      continue;
    setenv(variable, root.c_str(), /*replace=*/1);
  }
  if (!amd.empty()) setenv(kAmdHeadersVariable, amd.c_str(), /*replace=*/1);
  const std::string path = ValueOfVariable("PATH");
  setenv("PATH",
         absl::StrCat((root / "bin").string(), ":",
                      path.empty() ? "/usr/bin:/bin" : path)
             .c_str(),
         /*replace=*/1);
  return absl::OkStatus();
}

void LeaveStandIns() {
  for (const char* variable : kInstallVariables) {
    const std::string keeper = absl::StrCat(kTruePrefix, variable);
    if (std::getenv(keeper.c_str()) == nullptr) continue;
    const std::string value = ValueOfVariable(keeper);
    unsetenv(keeper.c_str());
    unsetenv(variable);
    if (value.empty()) continue;
    setenv(variable, value.c_str(), /*replace=*/1);
    // A script may have set the variable and not the PATH.
    setenv("PATH",
           absl::StrCat(value, "/bin:", ValueOfVariable("PATH")).c_str(),
           /*replace=*/1);
  }
}

bool IsStandIn(const std::string& program) {
  std::error_code missing;
  return fs::canonical(program, missing).filename() == "polarisctl" ||
         fs::equivalent(program, "/proc/self/exe", missing);
}

}  // namespace polaris::pack::vitis
