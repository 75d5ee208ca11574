// What this machine has installed.
#include <dlfcn.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "cli/doctor/finding.h"
#include "pack/compiler.h"
#include "server/device/xrt/installation.h"
#include "server/device/xrt/xrt_device.h"
#include "subprocess/private_daemon.h"
#include "virtual_card/xocl.h"
#include "xclbin/pocl.h"

namespace polaris::cli::doctor {
namespace {

namespace xrt_backend = server::xrt_backend;

bool Exists(const std::filesystem::path& path) {
  return access(path.c_str(), F_OK) == 0;
}

std::string Install(const char* for_apt, const char* for_dnf) {
  return Exists("/usr/bin/apt-get")
             ? absl::StrCat("sudo apt-get install ", for_apt)
             : absl::StrCat("sudo dnf install ", for_dnf);
}

// AMD builds no XRT for Debian, which has its own.
std::string InstallXrt() {
  const std::string system =
      ReadWholeFile("/etc/os-release", kMiB).value_or("");
  if (absl::StrContains(system, "\nID=debian\n")) {
    return "sudo apt-get install libxrt1";
  }
  return "install AMD's package of XRT, or set XILINX_XRT to the folder that "
         "holds it";
}

Finding CheckLibrary(const std::string& library, const char* what,
                     std::string next) {
  if (dlopen(library.c_str(), RTLD_NOW) != nullptr) {
    return {true, absl::StrCat(what, " loads")};
  }
  return {false, absl::StrCat(what, " does not load: ", dlerror()),
          std::move(next)};
}

// Returns the version, which is empty if it is not known.
std::string CheckXrt(Findings& findings) {
  const auto xrt = xrt_backend::FindXrt();
  if (!xrt.ok()) {
    findings.push_back({false, "XRT is not installed", InstallXrt()});
    return "";
  }
  const absl::Status suits = virtual_card::xocl::GenerationOf(*xrt).status();
  findings.push_back(
      suits.ok() ? Finding{true, absl::StrCat("XRT ", xrt->version, " is in ",
                                              xrt->libraries.string())}
                 : Finding::Of(suits));
  return xrt->version;
}

Finding CheckDriver(const std::string& xrt_version) {
  const std::string version = xrt_backend::DriverVersion();
  if (version.empty() || xrt_version.empty()) {
    return {true, "the xocl driver is loaded"};
  }
  const std::string text = "the xocl driver is of XRT " + version;
  if (version == xrt_version) return {true, text + ", as the libraries are"};
  return {false, absl::StrCat(text, ", and the libraries are of ", xrt_version),
          "install both from one release of XRT, and reboot"};
}

Finding CheckCard(const std::string& bdf) {
  const absl::Status ready = xrt_backend::CheckReady(bdf);
  const std::string node = xrt_backend::RenderNode(bdf);
  if (ready.ok()) {
    return {true,
            absl::StrCat("card ", bdf, " is ready, and you may use ", node)};
  }
  Finding finding = Finding::Of(ready);
  struct stat facts {};
  if (absl::StrContains(finding.next, "group") &&
      stat(node.c_str(), &facts) == 0 && facts.st_gid != 0) {
    const group* const owners = getgrgid(facts.st_gid);
    finding.next =
        absl::StrCat("sudo usermod --append --groups ",
                     owners ? owners->gr_name : std::to_string(facts.st_gid),
                     " $USER, and log in again");
  }
  return finding;
}

}  // namespace

Findings CheckServingCards() {
  Findings findings;
  const std::string version = CheckXrt(findings);
  if (findings.back().ok) {
    const absl::Status loaded = xrt_backend::CheckXrtLoads();
    findings.push_back(
        loaded.ok()
            ? Finding{true, "it has all the functions that the daemon calls"}
            : Finding::Of(loaded));
  }
  const auto cards = xrt_backend::FindCards();
  if (!cards.ok()) {
    findings.push_back(Finding::Of(cards.status()));
    return findings;
  }
  findings.push_back(CheckDriver(version));
  for (const std::string& bdf : *cards) findings.push_back(CheckCard(bdf));
  return findings;
}

Findings CheckVitisHosts() {
  Findings findings;
  CheckXrt(findings);
  findings.push_back(CheckLibrary("libOpenCL.so.1", "the OpenCL loader",
                                  Install("ocl-icd-libopencl1", "ocl-icd")));
  return findings;
}

Findings CheckCompiler() {
  const auto compiler = pack::Compiler::Create({});
  if (!compiler.ok()) return {Finding::Of(compiler.status())};
  const absl::StatusOr<int> version = (*compiler)->Version();
  if (!version.ok()) {
    return {{false, "no g++ on PATH compiles C++", Install("g++", "gcc-c++")}};
  }
  const std::string text = absl::StrCat("g++ ", *version, " is on PATH");
  if (*version >= pack::kOldestCompiler) return {{true, text}};
  return {{false, text,
           absl::StrCat("put g++ ", pack::kOldestCompiler, " or later first")}};
}

Findings CheckPocl() {
  const auto cache = PrivateFolder::Create();
  if (!cache.ok()) return {Finding::Of(cache.status())};
  // In a child, since PoCL aborts where it cannot start.
  auto trial = Child::Fork(
      [&] { return xclbin::Pocl::Open((*cache)->path()).ok() ? 0 : 1; });
  if (!trial.ok()) return {Finding::Of(trial.status())};
  if (trial->Wait() == 0) return {{true, "PoCL has a CPU device"}};
  return {{false, "PoCL is not installed, or does not start",
           Install("pocl-opencl-icd", "pocl")}};
}

}  // namespace polaris::cli::doctor
