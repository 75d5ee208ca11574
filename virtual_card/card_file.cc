#include "virtual_card/card_file.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/device/xrt/abi.h"
#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

using enum server::xrt_backend::Opcode;
using server::xrt_backend::PacketHeader;
using server::xrt_backend::PacketState;

constexpr uint32_t kUnitsPerMask = 32;
// Lower offsets in a card's descriptor map registers: 0 all of them, and each
// later page those of one unit.
constexpr uint64_t kFirstBufferOffset = uint64_t{1} << 32;

template <typename T>
T& As(void* argument) {
  return *static_cast<T*>(argument);
}

void Load(VirtualCard& card, const xocl::LoadXclbin& call) {
  card.Load({reinterpret_cast<const char*>(call.file), call.file->file_length},
            (call.flags & xocl::LoadXclbin::kForce) != 0);
}

void ChangeContext(LoadedXclbin& loaded, LoadedXclbin::Owner owner,
                   const xocl::ChangeContext& call) {
  using enum xocl::ChangeContext::Operation;
  if (call.operation != kOpen && call.operation != kClose) Refuse(EINVAL);
  if (call.xclbin_uuid != loaded.metadata().uuid) Refuse(EBUSY);
  if (call.operation == kOpen) {
    // Only through hardware contexts may a descriptor open a unit twice.
    if (call.unit != LoadedXclbin::kNoUnit &&
        loaded.HasContext(owner, call.unit)) {
      Refuse(EINVAL);
    }
    loaded.OpenContext(owner, call.unit, call.exclusive != 0);
  } else {
    loaded.CloseContext(owner, call.unit);
  }
}

std::vector<uint32_t> UnitsIn(std::span<const uint32_t> masks) {
  std::vector<uint32_t> units;
  for (uint32_t unit = 0; unit < masks.size() * kUnitsPerMask; ++unit) {
    if ((masks[unit / kUnitsPerMask] >> unit % kUnitsPerMask & 1) != 0) {
      units.push_back(unit);
    }
  }
  return units;
}

std::string DescribeCommand(uint32_t opcode) {
  switch (opcode) {
    case kOpAbort:
      return "aborting a run";
    case kOpInitialiseUnit:
    case kOpWriteRegisters:
      return "commands that write registers, as update_arg does";
    case kOpStartFastAdapter:
      return "fast-adapter kernels";
    default:
      return absl::StrCat("commands with opcode ", opcode);
  }
}

// XRT reads the state with no lock.
void SetEndState(const BufferObject& command, bool succeeded) {
  std::atomic_ref header(*reinterpret_cast<uint32_t*>(command.host()));
  auto fields = std::bit_cast<PacketHeader>(header.load());
  fields.state =
      succeeded ? PacketState::kStateCompleted : PacketState::kStateError;
  header = std::bit_cast<uint32_t>(fields);
}

PacketHeader HeaderOf(const BufferObject& command) {
  return std::bit_cast<PacketHeader>(
      std::atomic_ref(*reinterpret_cast<uint32_t*>(command.host())).load());
}

bool IsCommand(const BufferObject& buffer) {
  return buffer.device() == nullptr && buffer.host() != nullptr;
}

bool IsChain(const BufferObject& buffer) {
  return IsCommand(buffer) && HeaderOf(buffer).opcode == xocl::kOpChain;
}

xocl::Chain& ChainIn(const BufferObject& chain) {
  return As<xocl::Chain>(chain.host() + sizeof(PacketHeader));
}

// The bytes of a chain's entry. They are not aligned.
std::byte* ChainEntry(const BufferObject& chain, uint64_t index) {
  const uint64_t offset =
      sizeof(PacketHeader) + sizeof(xocl::Chain) + index * sizeof(uint64_t);
  if (offset + sizeof(uint64_t) > chain.size()) Refuse(EINVAL);
  return chain.host() + offset;
}

uint64_t HandleInChain(const BufferObject& chain, uint64_t index) {
  uint64_t handle = 0;
  std::memcpy(&handle, ChainEntry(chain, index), sizeof(handle));
  return handle;
}

// The buffer that this thread last asked the driver to describe.
thread_local struct {
  CardFile* file = nullptr;
  uint32_t handle = 0;
} last_described;

// Set while this thread is in xrt::runlist::execute.
thread_local const std::shared_ptr<CommandScheduler::Sequence>* executing_list =
    nullptr;

}  // namespace

// Counts the commands that have ended. A command may outlive its CardFile.
class CardFile::Events {
 public:
  Events() : counter_(eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC)) {
    if (counter_ < 0) Refuse(errno);
  }
  ~Events() { close(counter_); }

  int Duplicate() const { return fcntl(counter_, F_DUPFD_CLOEXEC, 0); }
  void Add() const { eventfd_write(counter_, 1); }
  void Take() const {
    eventfd_t one = 0;
    eventfd_read(counter_, &one);
  }

 private:
  const int counter_;
};

CardFile::CardFile(std::shared_ptr<VirtualCard> card,
                   xocl::Generation generation)
    : card_(std::move(card)),
      generation_(generation),
      events_(std::make_shared<Events>()) {}

CardFile::~CardFile() {
  // A card takes no new xclbin while buffers live, so they go first.
  buffers_.clear();
  card_->CloseContexts(this);
}

int CardFile::NewDescriptor() const {
  const int descriptor = events_->Duplicate();
  if (descriptor < 0) Refuse(errno);
  return descriptor;
}

void CardFile::Polled(bool readable) const {
  card_->backend().BeforeDriverCall(xocl::Call::kPoll, nullptr);
  if (readable) events_->Take();
}

int CardFile::Ioctl(uint64_t request, void* argument,
                    const std::optional<CopyAddresses>& intended) {
  const xocl::Call kind = xocl::CallNumbered(_IOC_NR(request), generation_);
  card_->backend().BeforeDriverCall(kind, argument);
  if (kind == xocl::Call::kChangeContext) {
    const auto& call = As<xocl::ChangeContext>(argument);
    if (call.operation == xocl::ChangeContext::kOpenInterrupt) {
      return card_->OpenInterrupt(this, call.unit);
    }
  }
  Serve(kind, request, argument, intended);
  return 0;
}

void CardFile::Serve(xocl::Call kind, uint64_t request, void* argument,
                     const std::optional<CopyAddresses>& intended) {
  using enum xocl::Call;
  switch (kind) {
    case kVersion:
      return;
    case kFreeBuffer:
      return Free(As<uint32_t>(argument));
    case kShareBuffer:
      Unsupported("peer-to-peer copies, or exporting and importing buffers");
    case kCreateBuffer: {
      auto& call = As<xocl::CreateBuffer>(argument);
      call.handle = Create(call.flags, call.size, nullptr);
      return;
    }
    case kWrapUserMemory: {
      auto& call = As<xocl::WrapUserMemory>(argument);
      call.handle = Create(call.flags, call.size, call.memory);
      return;
    }
    case kMapBuffer: {
      auto& call = As<xocl::MapBuffer>(argument);
      call.offset = kFirstBufferOffset + call.handle * kPageSize;
      return;
    }
    case kDescribeBuffer:
      return Describe(As<xocl::DescribeBuffer>(argument));
    case kSyncBuffer:
      return Sync(As<xocl::SyncBuffer>(argument));
    case kWriteBuffer: {
      const auto& call = As<xocl::AccessBuffer>(argument);
      std::ranges::copy(
          std::span(call.data, call.size),
          Find(call.handle)->HostBytes(call.offset, call.size).begin());
      return;
    }
    case kReadBuffer: {
      const auto& call = As<xocl::AccessBuffer>(argument);
      std::ranges::copy(Find(call.handle)->HostBytes(call.offset, call.size),
                        call.data);
      return;
    }
    case kCopyBuffer:
      return Copy(As<xocl::CopyBuffer>(argument), intended);
    case kLoadXclbin:
      return Load(*card_, As<xocl::LoadXclbin>(argument));
    case kChangeContext:
      return card_->WithLoadedXclbin([&](LoadedXclbin& loaded) {
        ChangeContext(loaded, this, As<xocl::ChangeContext>(argument));
      });
    case kExecute:
      return Execute(As<xocl::Execute>(argument).handle);
    case kCreateHardwareContext: {
      auto& call = As<xocl::CreateHardwareContext>(argument);
      Load(*card_, *call.load);
      call.context = 0;
      return card_->WithLoadedXclbin([&](LoadedXclbin& loaded) {
        loaded.OpenContext(this, LoadedXclbin::kNoUnit, false);
      });
    }
    case kDestroyHardwareContext:
      return card_->WithLoadedXclbin([&](LoadedXclbin& loaded) {
        loaded.CloseContext(this, LoadedXclbin::kNoUnit);
      });
    case kOpenUnit:
      return card_->WithLoadedXclbin([&](LoadedXclbin& loaded) {
        auto& call = As<xocl::OpenUnit>(argument);
        call.unit = loaded.IndexOf(call.name);
        loaded.OpenContext(this, call.unit, call.exclusive != 0);
      });
    case kCloseUnit:
      return card_->WithLoadedXclbin([&](LoadedXclbin& loaded) {
        loaded.CloseContext(this, As<xocl::CloseUnit>(argument).unit);
      });
    case kPoll:
    case kUnsupported:
      Unsupported(absl::StrCat("call 0x", absl::Hex(_IOC_NR(request)),
                               " of the xocl driver"));
  }
}

void* CardFile::Map(uint64_t offset, uint64_t size) {
  if (offset >= kFirstBufferOffset) {
    return Find((offset - kFirstBufferOffset) / kPageSize)->Map(size);
  }
  if (offset == 0) return card_->MapAllRegisters(size);
  const uint32_t unit = offset / kPageSize - 1;
  std::unique_ptr<RegisterWindow> window =
      card_->MapRegisters(this, unit, size);
  MutexLock lock(mutex_);
  return (windows_[unit] = std::move(window))->start();
}

void CardFile::Sync(const xocl::SyncBuffer& call) {
  const std::shared_ptr<BufferObject> buffer = Find(call.handle);
  if (call.from_device != 0)
    return buffer->SyncFromDevice(call.offset, call.size);
  card_->address_watch().CheckUpload(buffer->HostBytes(call.offset, call.size));
  buffer->SyncToDevice(call.offset, call.size);
}

uint32_t CardFile::Create(uint32_t flags, uint64_t size,
                          std::byte* user_memory) {
  const uint64_t pages = RoundUp(size, kPageSize);
  if (pages == 0 || reinterpret_cast<uintptr_t>(user_memory) % kPageSize != 0) {
    Refuse(EINVAL);
  }
  if ((flags & xocl::kPeerToPeer) != 0) Unsupported("peer-to-peer buffers");
  std::shared_ptr<std::byte> host(user_memory, [](std::byte*) {});
  if (host == nullptr && (flags & xocl::kDeviceOnly) == 0) {
    host = BufferObject::NewHostMemory(pages);
  }
  std::shared_ptr<const AddressMap::Range> device;
  if ((flags & xocl::kHoldsCommand) == 0) {
    device = card_->Allocate(flags & xocl::kBankMask, size,
                             (flags & xocl::kHostOnly) != 0 ? host : nullptr);
  }
  MutexLock lock(mutex_);
  buffers_[++last_handle_] = std::make_shared<BufferObject>(
      flags, pages, std::move(host), std::move(device));
  return last_handle_;
}

std::shared_ptr<BufferObject> CardFile::Find(uint32_t handle) {
  MutexLock lock(mutex_);
  const auto found = buffers_.find(handle);
  if (found == buffers_.end()) Refuse(ENOENT);
  return found->second;
}

void CardFile::Free(uint32_t handle) {
  // Destroyed after the lock is released, since that may wait for a daemon.
  const std::shared_ptr<BufferObject> buffer = Find(handle);
  MutexLock lock(mutex_);
  buffers_.erase(handle);
}

void CardFile::Describe(xocl::DescribeBuffer& call) {
  const std::shared_ptr<BufferObject> buffer = Find(call.handle);
  call.flags = buffer->flags();
  call.size = buffer->size();
  call.address = buffer->device() ? buffer->device()->address : UINT64_MAX;
  last_described = {this, call.handle};
  // XRT asks this before it waits for a chain. It then waits for one event even
  // if the chain has ended, and a wait for a run may have taken the chain's.
  if (IsChain(*buffer) &&
      HeaderOf(*buffer).state >= PacketState::kStateCompleted) {
    events_->Add();
  }
}

std::shared_ptr<BufferObject> CardFile::FindCommand(uint32_t handle) {
  std::shared_ptr<BufferObject> command = Find(handle);
  if (!IsCommand(*command)) Refuse(EINVAL);
  return command;
}

void CardFile::Execute(uint32_t handle) {
  const std::shared_ptr<BufferObject> command = FindCommand(handle);
  if (IsChain(*command)) return StartChain(command);
  auto finish = [command, events = events_](bool succeeded) {
    SetEndState(*command, succeeded);
    events->Add();
  };
  const uint32_t opcode = HeaderOf(*command).opcode;
  if (opcode == kOpConfigure || opcode == kOpUnitStatistics) {
    return finish(true);
  }
  StartUnit(*command, std::move(finish), /*sequence=*/nullptr);
}

void CardFile::StartUnit(const BufferObject& command,
                         std::function<void(bool succeeded)> finish,
                         std::shared_ptr<CommandScheduler::Sequence> sequence) {
  const PacketHeader packet = HeaderOf(command);
  if (packet.opcode != kOpStartUnit)
    Unsupported(DescribeCommand(packet.opcode));

  // After the header come the unit masks, and then the unit's registers.
  const std::span<const uint32_t> words(
      reinterpret_cast<const uint32_t*>(command.host()) + 1, packet.words);
  const size_t masks = 1 + packet.extra_masks;
  if (words.size() < masks || words.size_bytes() >= command.size()) {
    Refuse(EINVAL);
  }
  card_->Execute(this, UnitsIn(words.first(masks)),
                 std::as_bytes(words.subspan(masks)), std::move(finish),
                 std::move(sequence));
}

void CardFile::StartChain(const std::shared_ptr<BufferObject>& chain) {
  if (executing_list == nullptr) {
    Unsupported("xrt::runlist in a program that links XRT statically");
  }
  std::vector<std::shared_ptr<BufferObject>> runs;
  runs.reserve(ChainIn(*chain).length);
  for (uint32_t i = 0; i < ChainIn(*chain).length; ++i) {
    runs.push_back(FindCommand(HandleInChain(*chain, i)));
  }
  // An add() that threw can leave an empty chain at the end of a list.
  if (runs.empty())
    Refuse(EINVAL, "a run list cannot run after a failed add()");

  // The runs that succeed come first, so their count is the index of a failure.
  ChainIn(*chain).failed = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    auto finish = [chain, run = runs[i], last = i + 1 == runs.size(),
                   events = events_](bool succeeded) {
      SetEndState(*run, succeeded);
      if (succeeded) ++ChainIn(*chain).failed;
      if (!last) return;
      SetEndState(*chain, succeeded);
      events->Add();
    };
    StartUnit(*runs[i], std::move(finish), *executing_list);
  }
}

void CardFile::CompleteChain(uint32_t run) {
  const uint64_t handle = run;
  MutexLock lock(mutex_);
  for (const auto& [own_handle, buffer] : buffers_) {
    if (!IsChain(*buffer)) continue;
    const uint32_t length = ChainIn(*buffer).length;
    if (length > 0 && HandleInChain(*buffer, length - 1) == 0) {
      std::memcpy(ChainEntry(*buffer, length - 1), &handle, sizeof(handle));
    }
  }
}

// XRT asks the driver to describe the run's buffer, and then appends 0 to the
// chain, since its code for Alveo cards does not fill in the handle.
void CardFile::AddToRunList(AddRunFunction* add, void* list, const void* run) {
  // With two calls at once, nothing would tell whose 0 is whose.
  static Mutex& one_at_a_time = *new Mutex;
  MutexLock lock(one_at_a_time);
  last_described = {};
  add(list, run);
  if (last_described.file != nullptr) {
    last_described.file->CompleteChain(last_described.handle);
  }
}

// XRT cuts a long list into chains, and submits them all at once.
void CardFile::ExecuteRunList(ExecuteRunsFunction* execute, void* list) {
  const auto sequence = std::make_shared<CommandScheduler::Sequence>();
  executing_list = &sequence;
  const absl::Cleanup forget = [] { executing_list = nullptr; };
  execute(list);
}

void CardFile::Copy(xocl::CopyBuffer call,
                    const std::optional<CopyAddresses>& intended) {
  const std::shared_ptr<BufferObject> source = Find(call.from_handle);
  const std::shared_ptr<BufferObject> target = Find(call.to_handle);
  if (!source->device() || !target->device()) Refuse(EINVAL);
  if (call.size == 0) return;
  if (intended && !card_->backend().has_driver_traps()) {
    call.from_offset = intended->from - source->device()->address;
    call.to_offset = intended->to - target->device()->address;
  }
  target->CopyFrom(*source, call.from_offset, call.to_offset, call.size);
}

}  // namespace polaris::virtual_card
