#include "server/device/xrt/xrt_card.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/device/xrt/installation.h"
#include "server/device/xrt/sysfs.h"
#include "server/device/xrt/xrt_device.h"

namespace polaris::server::xrt_backend {
namespace {

// Each handle holds a descriptor and a copy of an xclbin.
constexpr size_t kMaxHandles = 8;

// XRT 2.13 keeps tables of devices that it reads with no lock. Opening a device
// or a kernel writes to them; loading, allocating and starting read them. This
// is not an absl::Mutex, in which a waiting writer stops new readers, so that
// one card's launches could wait for another card's load.
std::shared_mutex xrt_tables;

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

// Starts XRT at the first call, and fails if XRT has missed this card. The
// caller holds `xrt_tables` exclusively.
absl::Status CheckKnownToXrt(const std::string& bdf) {
  static std::optional<std::map<std::string, std::string>> scanned_nodes;
  if (!scanned_nodes) {
    if (getenv("XCL_EMULATION_MODE") != nullptr) {
      return absl::FailedPreconditionError(
          "XCL_EMULATION_MODE keeps XRT from using cards; unset it");
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> cards, FindCards());
    // Without it, Load() would not reset an xclbin that the card holds.
    RETURN_IF_ERROR(CallXrt("configure XRT", [] {
      Xrt().configure("Runtime.force_program_xclbin", "true");
    }));
    // XRT would look under $XILINX_XRT/lib, which Debian does not have. Loading
    // it earlier would make recent versions scan PCI as the daemon starts.
    if (dlopen((Xrt().folder / kShimLibrary).c_str(), RTLD_NOW | RTLD_GLOBAL) ==
        nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot load XRT: ", dlerror(), "; reinstall it"));
    }
    scanned_nodes.emplace();
    for (const std::string& card : cards) {
      (*scanned_nodes)[card] = RenderNode(card);
    }
  }
  // Under its old number, XRT might even open another card.
  if ((*scanned_nodes)[bdf] == RenderNode(bdf)) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "card ", bdf,
      " has appeared, or changed its device node, since XRT looked for cards, "
      "which it does only once; restart polarisd"));
}

XrtDeviceHandle OpenDevice(const std::string& bdf) {
  XrtDeviceHandle device;
  Xrt().open_device(device, bdf);
  return device;
}

}  // namespace

// Buffers go as addresses. Given a buffer object, XRT has no null pointer or
// offset, and silently runs on a clone if it doubts the bank.
absl::Status XrtCommand::Start(std::span<const std::string> values) {
  std::shared_lock lock(xrt_tables);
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

void XrtCommand::Await() {
  CallXrt("wait", [&] { context_.AwaitAny(run_); }).IgnoreError();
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

XrtDesign::XrtDesign(Context context, const xclbin::Metadata& metadata)
    : context_(std::move(context)), metadata_(metadata) {
  std::lock_guard lock(xrt_tables);
  for (const xclbin::Kernel& kernel : metadata.kernels) {
    std::vector<XrtKernelHandle>& units = units_.emplace_back();
    if (kernel.free_running) continue;
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      units.push_back(
          context_.OpenUnit(absl::StrCat(kernel.name, ":{", unit.name, "}")));
    }
  }
}

absl::StatusOr<std::unique_ptr<MirroredMemory>> XrtDesign::Allocate(
    uint32_t bank, uint64_t size) const {
  std::unique_ptr<MirroredMemory> buffer;
  std::shared_lock lock(xrt_tables);
  const absl::Status status = CallXrt("allocate", [&] {
    buffer = std::make_unique<MirroredMemory>(context_, bank, size);
  });
  if (status.ok()) return buffer;
  // XRT loses the driver's errno, so no other cause can be told from this.
  return Exhausted(metadata_.banks[bank].tag, " has no room for ", size,
                   " bytes, or the host cannot pin as many");
}

XrtCard::XrtCard(std::string bdf)
    : bdf_(std::move(bdf)), unused_(OpenDevice(bdf_)) {
  shell_.name = std::any_cast<std::string>(
      Xrt().query_device(unused_, XrtLibrary::kShellName, {}));
  shell_.copy_engine = std::any_cast<bool>(
      Xrt().query_device(unused_, XrtLibrary::kHasCopyEngine, {}));
  // XRT gives none if there are two.
  shell_.interface_uuids = ReadAttribute(bdf_, "interface_uuids");
}

absl::StatusOr<std::unique_ptr<XrtDesign>> XrtCard::Load(
    const xclbin::Image& xclbin) {
  std::unique_ptr<XrtDesign> design;
  const auto load = [&] {
    XrtDeviceHandle& device = HandleFor(xclbin.metadata);
    std::shared_lock lock(xrt_tables);
    Context context(device, xclbin.bytes.data());
    lock.unlock();
    design = std::make_unique<XrtDesign>(std::move(context), xclbin.metadata);
  };
  RETURN_IF_ERROR(CallXrt("program the card", load, LoadAdvice));
  return design;
}

// On XRT 2.13 a handle remembers each unit's number from the first xclbin
// that had its name, and under a later xclbin starts the wrong unit. So each
// set of units gets a handle of its own. They are kept, as each costs a
// thread that XRT never ends.
XrtDeviceHandle& XrtCard::HandleFor(const xclbin::Metadata& metadata) {
  std::string key;
  for (const xclbin::Kernel& kernel : metadata.kernels) {
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      absl::StrAppend(&key, " ", kernel.name, ":", unit.name, "@",
                      unit.address);
    }
  }
  const auto found = std::ranges::find(handles_, key, &Handle::units);
  if (found != handles_.end()) {
    handles_.splice(handles_.begin(), handles_, found);
  } else {
    std::lock_guard lock(xrt_tables);
    handles_.push_front(
        {key, unused_ ? std::exchange(unused_, {}) : OpenDevice(bdf_)});
  }
  if (handles_.size() > kMaxHandles) handles_.pop_back();
  return handles_.front().device;
}

absl::Status LoadXrt() {
  const absl::Status& status = XrtLibrary::Get().status();
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("serving a card needs XRT, but ", status.message(),
                   ". With no card, use --device=emulated"));
}

absl::StatusOr<std::unique_ptr<XrtCard>> XrtCard::Open(const std::string& bdf) {
  RETURN_IF_ERROR(LoadXrt());
  std::lock_guard lock(xrt_tables);
  RETURN_IF_ERROR(CheckKnownToXrt(bdf));
  std::unique_ptr<XrtCard> card;
  RETURN_IF_ERROR(CallXrt(absl::StrCat("open card ", bdf),
                          [&] { card.reset(new XrtCard(bdf)); }));
  return card;
}

}  // namespace polaris::server::xrt_backend
