#include "server/device/xrt/card/xrt_card.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {
namespace {

const char* LoadAdvice(int error) {
  switch (error) {
    case EBUSY:
    case EPERM:
      return "; another program uses the card, or a hung kernel does, which "
             "needs `xbutil reset`";
    case EDEADLK:
      return "; a kernel hung, so the card needs `xbutil reset`";
    case EOPNOTSUPP:
      return "; it was built for another shell";
    default:
      return "; dmesg has the driver's reason";
  }
}

absl::Status StartXrt() {
  RETURN_IF_ERROR(XrtLibrary::Get().status());
  RETURN_IF_ERROR(CheckDriverSuits(Xrt().version));
  if (getenv("XCL_EMULATION_MODE") != nullptr) {
    return absl::FailedPreconditionError(
        "XCL_EMULATION_MODE keeps XRT from using cards; unset it");
  }
  // Without it, a load would not reset an xclbin that the card holds.
  RETURN_IF_ERROR(CallXrt("configure XRT", [] {
    Xrt().configure("Runtime.force_program_xclbin", "true");
  }));
  // XRT would look under $XILINX_XRT/lib, which Debian does not have.
  if (dlopen((Xrt().folder / kShimLibrary).c_str(), RTLD_NOW | RTLD_GLOBAL) ==
      nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot load XRT: ", dlerror(), "; reinstall it"));
  }
  return absl::OkStatus();
}

}  // namespace

// Buffers go as addresses. Given a buffer object, XRT has no null pointer or
// offset, and silently runs on a clone if it doubts the bank.
absl::Status XrtCommand::Start(std::span<const std::string> values) {
  absl::Status status = CallXrt("start the kernel", [&] {
    if (!run_) Xrt().make_run(run_, unit_);
    const size_t visible = kernel_.parameters.size();
    for (size_t i = visible; i < values.size(); ++i) {
      SetRegisters(kernel_.hidden[i - visible].offset, values[i]);
    }
    for (size_t i = 0; i < visible; ++i) {
      Xrt().set_argument(run_, static_cast<int>(kernel_.parameters[i].id),
                         values[i].data(), values[i].size());
    }
    Xrt().start_run(run_);
  });
  // XRT would count the run as started for ever.
  if (!status.ok()) run_ = {};
  return status;
}

std::optional<absl::Status> XrtCommand::Result() {
  PacketState state = kStateError;
  absl::Status asked =
      CallXrt("ask after the kernel", [&] { state = Xrt().run_state(run_); });
  if (!asked.ok() || state == kStateCompleted) return asked;
  if (state < kStateCompleted || state == kStateSubmitted) {
    return std::nullopt;
  }
  return absl::InternalError(
      absl::StrCat("the card ended the kernel with error state ", state,
                   "; dmesg has the driver's reason"));
}

void XrtCommand::Await(std::chrono::milliseconds limit) {
  CallXrt("wait", [&] { context_.AwaitAny(run_, limit); }).IgnoreError();
}

// XRT refuses an argument with no id, so this writes to the packet.
void XrtCommand::SetRegisters(size_t offset, const std::string& value) {
  PacketHeader* const packet = Xrt().run_packet(run_);
  const size_t masks = 1 + packet->extra_masks;
  const size_t at = masks * sizeof(uint32_t) + offset;
  if (packet->opcode != kOpStartUnit ||
      at + value.size() > packet->words * sizeof(uint32_t)) {
    throw std::runtime_error("its command has no room for hidden arguments");
  }
  value.copy(reinterpret_cast<char*>(packet + 1) + at, value.size());
}

XrtDesign::XrtDesign(XrtDeviceHandle device, const xclbin::Image& xclbin)
    : context_(std::move(device), xclbin.bytes.data()),
      metadata_(xclbin.metadata) {
  for (const xclbin::Kernel& kernel : metadata_.kernels) {
    std::vector<XrtKernelHandle>& units = units_.emplace_back();
    if (kernel.free_running) continue;
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      units.push_back(
          context_.OpenUnit(absl::StrCat(kernel.name, ":{", unit.name, "}")));
    }
  }
}

absl::StatusOr<const XrtDesign*> XrtDesign::Load(XrtDeviceHandle device,
                                                 const xclbin::Image& xclbin) {
  const XrtDesign* design = nullptr;
  RETURN_IF_ERROR(CallXrt(
      "program the card",
      [&] { design = new XrtDesign(std::move(device), xclbin); }, LoadAdvice));
  return design;
}

absl::StatusOr<XrtCard> XrtCard::Open(const std::string& bdf) {
  RETURN_IF_ERROR(StartXrt());
  XrtCard card;
  RETURN_IF_ERROR(CallXrt(absl::StrCat("open card ", bdf), [&] {
    Xrt().open_device(card.device, bdf);
    card.shell = std::any_cast<std::string>(
        Xrt().query_device(card.device, XrtLibrary::kShellName, {}));
    card.copy_engine = std::any_cast<bool>(
        Xrt().query_device(card.device, XrtLibrary::kHasCopyEngine, {}));
  }));
  return card;
}

}  // namespace polaris::server::xrt_backend
