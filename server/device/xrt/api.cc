#include "server/device/xrt/api.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <system_error>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "server/device/xrt/context.h"
#include "server/device/xrt/installation.h"
#include "server/device/xrt/sysfs.h"
#include "server/device/xrt/xrt_device.h"

namespace polaris::server::xrt_backend {
namespace {

// Each holds a descriptor and a copy of an xclbin.
constexpr size_t kMaxHandles = 8;

// XRT 2.13 keeps tables of devices that it reads with no lock. Opening a device
// or a kernel writes to them; loading, allocating and starting read them.
std::shared_mutex xrt_tables;

// Runs `call`, and turns what XRT throws into a status.
template <typename Call>
absl::Status Guarded(absl::string_view what, Call call,
                     const char* (*advice)(int error) = nullptr) {
  try {
    call();
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return Exhausted("cannot ", what, ": there is no room");
  } catch (const std::system_error& failure) {
    const int error = failure.code().value();
    return {error == ENODEV ? absl::StatusCode::kUnavailable
                            : absl::StatusCode::kInternal,
            absl::StrCat("cannot ", what, ": ", Printable(failure.what()),
                         advice ? advice(error) : "")};
  } catch (const std::exception& failure) {
    return absl::InternalError(
        absl::StrCat("cannot ", what, ": ", Printable(failure.what())));
  } catch (...) {
    return absl::InternalError(absl::StrCat("cannot ", what));
  }
}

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

class XrtBuffer final : public BufferObject {
 public:
  XrtBuffer(Context context, uint32_t bank, uint64_t size)
      : context_(std::move(context)),
        host_(MapPages(size)),
        buffer_(context_.MakeBuffer(host_.get(), size, bank)),
        address_(Xrt().buffer_address(buffer_)) {}

  uint64_t address() const override { return address_; }
  std::byte* host() const override { return host_.get(); }

  absl::Status SyncToDevice(uint64_t offset, uint64_t size) override {
    return Guarded("write to the card", [&] {
      Xrt().sync_buffer(buffer_, XrtLibrary::kToDevice, size, offset);
    });
  }

  absl::Status SyncFromDevice(uint64_t offset, uint64_t size) override {
    return Guarded("read from the card", [&] {
      Xrt().sync_buffer(buffer_, XrtLibrary::kFromDevice, size, offset);
    });
  }

  // Never between sub-buffers, whose offsets XRT would drop.
  absl::Status CopyFrom(const BufferObject& source, uint64_t from, uint64_t to,
                        uint64_t size) override {
    return Guarded("copy within the card", [&] {
      Xrt().copy_buffer(buffer_, static_cast<const XrtBuffer&>(source).buffer_,
                        size, from, to);
    });
  }

 private:
  // XRT would take them from the heap, where users' data would linger.
  static std::shared_ptr<std::byte> MapPages(uint64_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    for (const int advice : {MADV_DONTDUMP, MADV_DONTFORK, MADV_HUGEPAGE}) {
      madvise(pages, size, advice);
    }
    return {static_cast<std::byte*>(pages),
            [size](std::byte* start) { munmap(start, size); }};
  }

  // A buffer does not keep its device open.
  const Context context_;
  const std::shared_ptr<std::byte> host_;
  const XrtBufferHandle buffer_;
  const uint64_t address_;
};

class XrtCommand final : public Command {
 public:
  XrtCommand(const Context& context, const XrtKernelHandle& unit,
             const xclbin::Kernel& kernel)
      : context_(context), unit_(unit), kernel_(kernel) {}

  // Buffers go as addresses. Given a buffer object, XRT has no null pointer or
  // offset, and silently runs on a clone if it doubts the bank.
  absl::Status Start(std::span<const std::string> values) override {
    std::shared_lock lock(xrt_tables);
    absl::Status status = Guarded("start the kernel", [&] {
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

  std::optional<absl::Status> Result() override {
    PacketState state = kStateError;
    absl::Status asked =
        Guarded("ask after the kernel", [&] { state = Xrt().run_state(run_); });
    if (!asked.ok() || state == kStateCompleted) return asked;
    if (state < kStateCompleted || state == kStateSubmitted) {
      return std::nullopt;
    }
    return absl::InternalError(
        absl::StrCat("the card ended the kernel with error state ", state,
                     "; dmesg has the driver's reason"));
  }

  void Await() override {
    Guarded("wait", [&] { context_.AwaitAny(run_); }).IgnoreError();
  }

 private:
  // XRT refuses an argument with no id, so this writes to the packet.
  void SetRegisters(size_t offset, const std::string& value) {
    PacketHeader* const packet = Xrt().run_packet(run_);
    const size_t masks = 1 + packet->extra_masks;
    const size_t at = masks * sizeof(uint32_t) + offset;
    if (packet->opcode != kOpStartUnit ||
        at + value.size() > packet->words * sizeof(uint32_t)) {
      throw std::runtime_error("its command has no room for hidden arguments");
    }
    value.copy(reinterpret_cast<char*>(packet + 1) + at, value.size());
  }

  const Context& context_;
  const XrtKernelHandle& unit_;
  const xclbin::Kernel& kernel_;
  XrtRunHandle run_;
};

class XrtDesign final : public Design {
 public:
  XrtDesign(Context context, const xclbin::Metadata& metadata)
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

  absl::StatusOr<std::unique_ptr<BufferObject>> Allocate(
      uint32_t bank, uint64_t size) override {
    std::unique_ptr<BufferObject> buffer;
    std::shared_lock lock(xrt_tables);
    const absl::Status status = Guarded("allocate", [&] {
      buffer = std::make_unique<XrtBuffer>(context_, bank, size);
    });
    if (status.ok()) return buffer;
    // XRT loses the driver's errno, so no other cause can be told from this.
    return Exhausted(metadata_.banks[bank].tag, " has no room for ", size,
                     " bytes, or the host cannot pin as many");
  }

  std::unique_ptr<Command> NewCommand(size_t kernel, size_t unit) override {
    return std::make_unique<XrtCommand>(context_, units_[kernel][unit],
                                        metadata_.kernels[kernel]);
  }

 private:
  const Context context_;
  const xclbin::Metadata& metadata_;
  // By kernel and unit.
  std::vector<std::vector<XrtKernelHandle>> units_;
};

// Starts XRT at the first call, and fails if XRT has missed this card.
absl::Status CheckKnownToXrt(const std::string& bdf) {
  static std::optional<std::map<std::string, std::string>> scanned_nodes;
  if (!scanned_nodes) {
    if (getenv("XCL_EMULATION_MODE") != nullptr) {
      return absl::FailedPreconditionError(
          "XCL_EMULATION_MODE keeps XRT from using cards; unset it");
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> cards, FindCards());
    // Without it, Load() would not reset an xclbin that the card holds.
    RETURN_IF_ERROR(Guarded("configure XRT", [] {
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

class XrtCard final : public Card {
 public:
  explicit XrtCard(std::string bdf)
      : bdf_(std::move(bdf)), unused_(OpenDevice(bdf_)) {
    shell_.name = std::any_cast<std::string>(
        Xrt().query_device(unused_, XrtLibrary::kShellName, {}));
    shell_.copy_engine = std::any_cast<bool>(
        Xrt().query_device(unused_, XrtLibrary::kHasCopyEngine, {}));
    // XRT gives none if there are two.
    shell_.interface_uuids = ReadAttribute(bdf_, "interface_uuids");
  }

  const Shell& shell() const override { return shell_; }

  absl::StatusOr<std::unique_ptr<Design>> Load(
      const xclbin::Image& xclbin) override {
    std::unique_ptr<Design> design;
    const auto load = [&] {
      XrtDeviceHandle& device = HandleFor(xclbin.metadata);
      std::shared_lock lock(xrt_tables);
      Context context(device, xclbin.bytes.data());
      lock.unlock();
      design = std::make_unique<XrtDesign>(std::move(context), xclbin.metadata);
    };
    RETURN_IF_ERROR(Guarded("program the card", load, LoadAdvice));
    return design;
  }

 private:
  struct Handle {
    std::string units;
    XrtDeviceHandle device;
  };

  // On XRT 2.13 a handle remembers each unit's number from the first xclbin
  // that had its name, and under a later xclbin starts the wrong unit. So each
  // set of units gets a handle of its own. They are kept, as each costs a
  // thread that XRT never ends.
  XrtDeviceHandle& HandleFor(const xclbin::Metadata& metadata) {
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

  const std::string bdf_;
  // Until the first load.
  XrtDeviceHandle unused_;
  Shell shell_;
  // The most recently used comes first.
  std::list<Handle> handles_;
};

}  // namespace

absl::Status LoadXrt() {
  const absl::Status& status = XrtLibrary::Get().status();
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("serving a card needs XRT, but ", status.message(),
                   ". With no card, use --device=emulated"));
}

absl::StatusOr<std::unique_ptr<Card>> Card::Open(const std::string& bdf) {
  RETURN_IF_ERROR(LoadXrt());
  std::lock_guard lock(xrt_tables);
  RETURN_IF_ERROR(CheckKnownToXrt(bdf));
  std::unique_ptr<Card> card;
  RETURN_IF_ERROR(Guarded(absl::StrCat("open card ", bdf),
                          [&] { card = std::make_unique<XrtCard>(bdf); }));
  return card;
}

}  // namespace polaris::server::xrt_backend
