// The backend of `polarisctl run --xrt`: a device of a daemon, through
// polaris/client.h alone.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/blocked_signals.h"
#include "base/kernel_build.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "polaris/client.h"
#include "virtual_card/card_backend.h"
#include "virtual_card/exit_watch.h"
#include "virtual_card/refusal.h"
#include "virtual_card/sysfs_tree.h"
#include "xclbin/scalar_kind.h"

namespace polaris::virtual_card {
namespace {

// The bytes in a word of a wide memory port.
constexpr uint64_t kWideWord = 64;

// Whether a pointer of this type leads to more than plain numbers. A kernel
// with such a pointer commonly moves all of a buffer's last word, which whole
// pages make harmless on a card.
bool PointsToWideWords(const std::string& type) {
  const std::string element = type.substr(0, type.find('*'));
  if (xclbin::ScalarKind(element, sizeof(int)) ==
      xclbin::Parameter::Kind::kRaw) {
    return true;
  }
  // Such as ap_uint<512>.
  const size_t bits = element.find('<');
  return bits != std::string::npos &&
         std::strtoul(&element[bits + 1], nullptr, 10) > 64;
}

// Runs `call`, and turns the library's errors into a status. If the buffers are
// gone, ends the program: it cannot go on, and XRT has no way to tell it so. A
// real driver kills it too, when its card is reset.
absl::Status Try(absl::string_view what, absl::FunctionRef<void()> call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const Error& error) {
    const std::string line = absl::StrCat("cannot ", what, ": ", error.what());
    if (error.code() == ErrorCode::kSessionLost ||
        error.code() == ErrorCode::kUnavailable ||
        error.code() == ErrorCode::kDataLost) {
      EndProgram(line);
    }
    return absl::UnknownError(line);
  }
}

void TryOrEnd(absl::string_view what, absl::FunctionRef<void()> call) {
  const absl::Status status = Try(what, call);
  if (!status.ok()) EndProgram(status.message());
}

// All cards share one Client. It connects at the first load, so a program may
// look at its cards and then fork.
const Client& SharedClient() {
  static const auto* const client = new Client;
  return *client;
}

Device OpenDevice(const Client& client, const std::string& platform, int rank) {
  // A pool spreads a burst of programs only if they open before they list.
  if (rank == 0) {
    Device best = client.OpenDevice();
    if (best.info().platform == platform) return best;
  }
  for (const DeviceInfo& info : client.ListDevices()) {
    if (info.platform == platform && rank-- == 0) {
      return client.OpenDevice(info.id);
    }
  }
  throw Error(ErrorCode::kFailedPrecondition,
              "a device with the platform " + platform + " has gone");
}

// Lends each call a queue of its own. Keeps as many queues as there have been
// calls at once. Thread-safe.
class QueuePool {
 public:
  explicit QueuePool(Device device) : device_(std::move(device)) {}

  const Device& device() const { return device_; }

  void Use(absl::FunctionRef<void(Queue&)> use) {
    Queue queue = Take();
    use(queue);
    MutexLock lock(mutex_);
    idle_.push_back(std::move(queue));
  }

  // Later uses come after this event, until another takes its place.
  void OrderAfter(std::optional<Event> event) {
    MutexLock lock(mutex_);
    barrier_ = std::move(event);
  }

 private:
  Queue Take() {
    MutexLock lock(mutex_);
    if (idle_.empty()) idle_.push_back(device_.CreateQueue());
    Queue queue = std::move(idle_.back());
    idle_.pop_back();
    if (barrier_) queue.WaitFor(*barrier_);
    return queue;
  }

  const Device device_;
  Mutex mutex_;
  std::vector<Queue> idle_ ABSL_GUARDED_BY(mutex_);
  std::optional<Event> barrier_ ABSL_GUARDED_BY(mutex_);
};

// The buffer is not rounded up to whole pages, so that the daemon can catch a
// kernel that runs past the end. Transfers stop there.
class RemoteMemory final : public BackendMemory {
 public:
  RemoteMemory(QueuePool& queues, Buffer buffer,
               std::optional<uint64_t> address)
      : queues_(queues), buffer_(std::move(buffer)), address_(address) {}

  Location At(uint64_t offset) const { return buffer_.At(offset); }

  void Write(uint64_t offset, ByteSpan bytes) override {
    Transfer(offset, bytes.size(), [&](Queue& queue, uint64_t size) {
      queue.Write(At(offset), bytes.data(), size);
    });
  }

  void Zero(uint64_t offset, uint64_t most) override {
    Transfer(offset, most, [&](Queue& queue, uint64_t size) {
      queue.Fill(At(offset), 0, size);
    });
  }

  void Read(uint64_t offset, std::span<std::byte> bytes) override {
    Transfer(offset, bytes.size(), [&](Queue& queue, uint64_t size) {
      queue.Read(bytes.data(), At(offset), size);
    });
  }

  void Copy(uint64_t to, BackendMemory& source, uint64_t from,
            uint64_t most) override {
    const auto& other = static_cast<const RemoteMemory&>(source);
    Transfer(to, other.Within(from, most), [&](Queue& queue, uint64_t size) {
      queue.Copy(At(to), other.At(from), size);
    });
  }

  std::optional<uint64_t> chosen_address() const override { return address_; }

  void SetAddress(uint64_t address) override {
    TryOrEnd("give a buffer its address", [&] {
      internal::Check(polaris_device_set_address(queues_.device().c_handle(),
                                                 buffer_.c_handle(), address));
    });
  }

 private:
  uint64_t Within(uint64_t offset, uint64_t size) const {
    return std::min(size, buffer_.size() - std::min(offset, buffer_.size()));
  }

  // XRT's OpenCL crashes on a failed transfer, or goes on with stale data.
  void Transfer(uint64_t offset, uint64_t size,
                absl::FunctionRef<void(Queue&, uint64_t)> move) {
    size = Within(offset, size);
    if (size == 0) return;
    TryOrEnd("copy a buffer",
             [&] { queues_.Use([&](Queue& queue) { move(queue, size); }); });
  }

  QueuePool& queues_;
  const Buffer buffer_;
  const std::optional<uint64_t> address_;
};

WorkGroup ToPublic(const server::WorkGroup& group) {
  const auto list = [&](const server::WorkGroup::Numbers& numbers) {
    return std::vector(numbers.begin(), numbers.begin() + group.dimensions);
  };
  return {list(group.global_size), list(group.local_size),
          list(group.global_offset), list(group.group_id)};
}

CardBackend::Addressing AddressingOf(const DeviceInfo& device,
                                     const xclbin::Metadata& xclbin) {
  using enum CardBackend::Addressing;
  if (!device.own) return kMadeUp;
  if (xclbin.packed_version == 0) return kChosenByDevice;
  return device.reserved_by.empty() ? kSetOnDemand : kSetAtOnce;
}

// make does not know that the options of `polarisctl run` have changed.
absl::Status CheckBuiltAsAsked(const xclbin::Metadata& xclbin) {
  const char* const missing =
      RunWantsSanitizer() && !xclbin.packed_traits.sanitized ? "--sanitize"
      : RunWantsDebug() && !xclbin.packed_traits.debug       ? "--debug"
                                                             : nullptr;
  if (missing == nullptr) return absl::OkStatus();
  const std::string why = absl::StrCat(
      "the xclbin was built without ", missing,
      "; build its kernels again under this command, as with `make "
      "--always-make`, or give `polarisctl pack` that option");
  Report(Severity::kFailure, why);
  return absl::FailedPreconditionError(why);
}

class RemoteBackend final : public CardBackend {
 public:
  RemoteBackend(SysfsTree tree, int card)
      : tree_(std::move(tree)), card_(card) {
    std::ifstream device(tree_.DeviceFolder(card) / kRemoteDeviceAttribute);
    if (!(device >> rank_))
      Refuse(EIO, "cannot read the virtual card's folder");
    std::getline(device.ignore(), platform_, '\0');
  }

  Addressing addressing() const override { return addressing_; }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    RETURN_IF_ERROR(CheckBuiltAsAsked(xclbin->metadata));
    return Try("load the xclbin", [&] {
      // A load resets a card's kernels, but a packed kernel's statics last as
      // long as the session. So one that was loaded before gets a new session.
      const bool again = xclbin->metadata.packed_version > 0 &&
                         !loaded_before_.insert(xclbin->metadata.uuid).second;
      if (again || !queues_) {
        Device device =
            OpenDevice(again ? Client() : SharedClient(), platform_, rank_);
        registers_.reset();
        queues_.emplace(std::move(device));
      }
      const std::string& bytes = xclbin->bytes;
      name_ = queues_->device().AddXclbin(bytes.data(), bytes.size()).name;
      xclbin_ = xclbin->metadata;
      int units = 0;
      for (const xclbin::Kernel& kernel : xclbin_.kernels) {
        units += kernel.units.size();
      }
      tree_.AddUnits(card_, xclbin_);
      addressing_ = AddressingOf(queues_->device().info(), xclbin_);
      const BlockedSignals blocked;
      threads_ = std::make_unique<ThreadPool>(units);
      process_ = getpid();
    });
  }

  absl::StatusOr<std::shared_ptr<BackendMemory>> Allocate(
      uint32_t bank, uint64_t size) override {
    std::shared_ptr<BackendMemory> memory;
    RETURN_IF_ERROR(Try(
        absl::StrCat("allocate ", size, " bytes in ", xclbin_.banks[bank].tag),
        [&] { memory = Malloc(bank, size); }));
    return memory;
  }

  uint32_t AccessRegister(const server::RegisterAccess& access,
                          const AddressMap& /*addresses*/) override {
    using enum server::RegisterAccess::Operation;
    EndIfForked();
    const xclbin::Kernel& kernel = xclbin_.kernels[access.kernel];
    const KernelOptions unit{name_, {kernel.units[access.unit].name}};
    uint32_t value = 0;
    TryOrEnd("use the registers of " + unit.compute_units[0], [&] {
      if (!registers_) registers_ = queues_->device().CreateQueue();
      if (access.operation == kWrite) {
        return queues_->OrderAfter(registers_->WriteRegisterAsync(
            kernel.name, access.offset, access.value, unit));
      }
      value = access.operation == kRead
                  ? registers_->ReadRegister(kernel.name, access.offset, unit)
                  : registers_->WaitForInterrupt(kernel.name, {}, unit);
      queues_->OrderAfter(std::nullopt);
    });
    return value;
  }

  void Start(DecodedLaunch launch, server::Device::Done done) override {
    EndIfForked();
    // Vitis's software emulation once needed such a launch. It runs already.
    if (xclbin_.packed_version > 0 &&
        xclbin_.kernels[launch.kernel].free_running) {
      return done(absl::OkStatus());
    }
    if (launch.printf_buffer.memory != nullptr) {
      const std::string& kernel = xclbin_.kernels[launch.kernel].name;
      launch = {};
      return done(absl::InvalidArgumentError(
          absl::StrCat("cannot run ", kernel,
                       ": a virtual card does not support printf in a kernel "
                       "that Vitis built")));
    }
    auto running = TrackLaunch(xclbin_.kernels[launch.kernel].name);
    threads_->Post([this, running = std::move(running),
                    launch = std::move(launch),
                    done = std::move(done)]() mutable {
      const absl::Status status = Try(
          "run " + xclbin_.kernels[launch.kernel].name, [&] { Run(launch); });
      launch.arguments.clear();
      done(status);
    });
  }

 private:
  void EndIfForked() const {
    if (getpid() == process_) return;
    EndProgram(
        "this process was forked from one that had loaded an xclbin, and "
        "cannot use its card; fork before loading, or exec");
  }

  // A bank's number means nothing while the device holds another program's
  // xclbin, so the bank is named by a kernel argument that is wired to it: the
  // one that reaches the fewest other banks.
  std::shared_ptr<RemoteMemory> Malloc(uint32_t bank, uint64_t size) {
    struct Wire {
      const xclbin::Kernel* kernel;
      const xclbin::ComputeUnit* unit;
      size_t argument;
      size_t banks;
    };
    std::optional<Wire> best;
    bool wide = false;
    for (const xclbin::Kernel& kernel : xclbin_.kernels) {
      if (kernel.free_running && addressing_ != Addressing::kChosenByDevice)
        continue;
      for (const xclbin::ComputeUnit& unit : kernel.units) {
        for (size_t i = 0; i < unit.banks.size(); ++i) {
          if (!unit.Reaches(i, bank)) continue;
          // The sanitizer is to see each byte past the end, but not in OpenCL
          // C.
          wide |= PointsToWideWords(kernel.parameters[i].type) &&
                  !(xclbin_.packed_traits.sanitized && !kernel.IsOpenCl());
          if (best && best->banks <= unit.banks[i].size()) continue;
          best = Wire{&kernel, &unit, i, unit.banks[i].size()};
        }
      }
    }
    const Device& device = queues_->device();
    // No kernel can reach such a buffer, so its address does not matter.
    if (!best)
      return std::make_shared<RemoteMemory>(*queues_, device.Malloc(size),
                                            std::nullopt);
    const KernelOptions unit{name_, {best->unit->name}};
    Buffer buffer = device.MallocFor(wide ? RoundUp(size, kWideWord) : size,
                                     best->kernel->name, best->argument, unit);
    std::optional<uint64_t> address;
    if (addressing_ == Addressing::kChosenByDevice) {
      address =
          device.AddressOf(buffer, best->kernel->name, best->argument, unit);
    }
    return std::make_shared<RemoteMemory>(*queues_, std::move(buffer), address);
  }

  void Run(const DecodedLaunch& launch) {
    const xclbin::Kernel& kernel = xclbin_.kernels[launch.kernel];
    std::vector<Argument> arguments;
    arguments.reserve(launch.arguments.size());
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const auto& [memory, offset, value, host_only] = launch.arguments[i];
      if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
        arguments.push_back(Argument::Bytes(value.data(), value.size()));
      } else if (memory == nullptr) {
        arguments.emplace_back(nullptr);
      } else {
        arguments.emplace_back(static_cast<RemoteMemory&>(*memory).At(offset));
      }
    }
    // The daemon chooses, since it knows which units other programs keep busy.
    KernelOptions options{name_, {}};
    options.compute_units.reserve(launch.units.size());
    for (const size_t unit : launch.units) {
      options.compute_units.push_back(kernel.units[unit].name);
    }
    if (launch.work_group) options.work_group = ToPublic(*launch.work_group);
    queues_->Use(
        [&](Queue& queue) { queue.Run(kernel.name, arguments, options); });
  }

  const SysfsTree tree_;
  const int card_;
  // See kRemoteDeviceAttribute.
  std::string platform_;
  int rank_ = 0;
  std::optional<QueuePool> queues_;
  // For all register accesses, so that they stay in order.
  std::optional<Queue> registers_;
  std::atomic<Addressing> addressing_ = Addressing::kMadeUp;
  // The UUIDs of packed xclbins.
  std::set<std::array<uint8_t, 16>> loaded_before_;
  // The loaded xclbin, and the daemon's name for it.
  xclbin::Metadata xclbin_;
  std::string name_;
  // A thread for each compute unit. They exist only in `process_`.
  std::unique_ptr<ThreadPool> threads_;
  pid_t process_ = 0;
};

}  // namespace

std::unique_ptr<CardBackend> OpenBackend(const char* folder, int card) {
  return std::make_unique<RemoteBackend>(SysfsTree(folder), card);
}

}  // namespace polaris::virtual_card
