#include "server/device/xrt/card/library.h"

#include <dlfcn.h>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "server/device/xrt/installation.h"

namespace polaris::server::xrt_backend {
namespace {

// Stands for STRING in the symbols below.
constexpr char kMangledString[] =
    "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

absl::StatusOr<XrtLibrary> OpenXrtLibrary() {
  ASSIGN_OR_RETURN(const InstalledXrt installed, FindXrt());
  // XRT's own plug-ins look for its symbols in the whole process.
  void* const library = dlopen((installed.libraries / kApiLibrary).c_str(),
                               RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("XRT does not load (", dlerror(), "); reinstall it"));
  }
  absl::Status status;
  const auto find = [&]<typename Function>(Function*& out, const char* name) {
    const std::string symbol =
        absl::StrReplaceAll(name, {{"STRING", kMangledString}});
    out = reinterpret_cast<Function*>(dlsym(library, symbol.c_str()));
    if (out != nullptr) return;
    status.Update(absl::FailedPreconditionError(
        absl::StrCat("the XRT in ", installed.libraries.string(), " lacks ",
                     symbol, "; install XRT 2.13 or later")));
  };
  XrtLibrary xrt{};
  xrt.folder = installed.libraries;
  xrt.version = installed.version;
  find(xrt.configure, "_ZN3xrt3ini3setESTRINGS8_");
  find(xrt.open_device, "_ZN3xrt6deviceC1ESTRING");
  find(xrt.query_device,
       "_ZNK3xrt6device12get_info_stdENS_4info6deviceERKNS_6detail3abiE");
  find(xrt.load_xclbin, "_ZN3xrt6device11load_xclbinEPK4axlf");
  find(xrt.shim_of, "_ZNK3xrt6devicecvPvEv");
  find(xrt.make_buffer, "_ZN3xrt2boC1EPvS1_mNS0_5flagsEj");
  find(xrt.buffer_address, "_ZNK3xrt2bo7addressEv");
  find(xrt.sync_buffer, "_ZN3xrt2bo4syncE18xclBOSyncDirectionmm");
  find(xrt.copy_buffer, "_ZN3xrt2bo4copyERKS0_mmm");
  find(xrt.open_kernel,
       "_ZN3xrt6kernelC1ERKNS_6deviceERKNS_4uuidESTRINGNS0_14cu_access_modeE");
  find(xrt.open_ip, "_ZN3xrt2ipC1ERKNS_6deviceERKNS_4uuidESTRING");
  find(xrt.make_run, "_ZN3xrt3runC1ERKNS_6kernelE");
  find(xrt.set_argument, "_ZN3xrt3run16set_arg_at_indexEiPKvm");
  find(xrt.run_packet, "_ZNK3xrt3run14get_ert_packetEv");
  find(xrt.start_run, "_ZN3xrt3run5startEv");
  find(xrt.run_state, "_ZNK3xrt3run5stateEv");
  find(xrt.wait_for_run,
       "_ZNK3xrt3run4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE");
  RETURN_IF_ERROR(status);

  XrtLibrary::Contexts contexts{};
  find(contexts.parse_xclbin, "_ZN3xrt6xclbinC1EPK4axlf");
  find(contexts.register_xclbin,
       "_ZN3xrt6device15register_xclbinERKNS_6xclbinE");
  find(contexts.make_context,
       "_ZN3xrt10hw_contextC1ERKNS_6deviceERKNS_4uuidENS0_11access_modeE");
  find(contexts.open_kernel, "_ZN3xrt6kernelC1ERKNS_10hw_contextESTRING");
  find(contexts.make_buffer, "_ZN3xrt2boC1ERKNS_10hw_contextEPvmj");
  find(contexts.open_ip, "_ZN3xrt2ipC1ERKNS_10hw_contextESTRING");
  if (status.ok()) xrt.contexts = contexts;
  return xrt;
}

}  // namespace

const absl::StatusOr<XrtLibrary>& XrtLibrary::Get() {
  static const auto& library = *new absl::StatusOr(OpenXrtLibrary());
  return library;
}

}  // namespace polaris::server::xrt_backend
