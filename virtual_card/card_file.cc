#include "virtual_card/card_file.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/device/xrt/abi.h"
#include "virtual_card/refusal.h"

namespace polaris::virtual_card {
namespace {

using enum server::xrt_backend::Opcode;
using server::xrt_backend::PacketHeader;
using server::xrt_backend::PacketState;

constexpr uint32_t kUnitsPerMask = 32;
// Lower offsets in a card's descriptor map registers.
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
  if (call.operation != kOpen && call.operation != kClose) {
    Unsupported("interrupts from a compute unit");
  }
  if (call.xclbin_uuid != loaded.metadata().uuid) Refuse(EBUSY);
  if (call.operation == kOpen) {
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
      return "writing registers, as auto-restart and update_arg do";
    case kOpStartFastAdapter:
      return "fast-adapter kernels";
    default:
      return absl::StrCat("commands with opcode ", opcode);
  }
}

// XRT reads the state with no lock.
void SetState(const BufferObject& command, PacketState state) {
  std::atomic_ref header(*reinterpret_cast<uint32_t*>(command.host()));
  auto fields = std::bit_cast<PacketHeader>(header.load());
  fields.state = state;
  header = std::bit_cast<uint32_t>(fields);
}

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

void CardFile::Ioctl(uint64_t request, void* argument,
                     const std::optional<CopyAddresses>& intended) {
  using enum xocl::Call;
  const xocl::Call kind = xocl::CallNumbered(_IOC_NR(request), generation_);
  card_->backend().BeforeDriverCall(kind, argument);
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
    case kDescribeBuffer: {
      auto& call = As<xocl::DescribeBuffer>(argument);
      const std::shared_ptr<BufferObject> buffer = Find(call.handle);
      call.flags = buffer->flags();
      call.size = buffer->size();
      call.address = buffer->device() ? buffer->device()->address : UINT64_MAX;
      return;
    }
    case kSyncBuffer: {
      const auto& call = As<xocl::SyncBuffer>(argument);
      const std::shared_ptr<BufferObject> buffer = Find(call.handle);
      return call.from_device != 0
                 ? buffer->SyncFromDevice(call.offset, call.size)
                 : buffer->SyncToDevice(call.offset, call.size);
    }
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
  if (offset < kFirstBufferOffset) {
    Unsupported("reading or writing registers; start kernels as runs or tasks");
  }
  return Find((offset - kFirstBufferOffset) / kPageSize)->Map(size);
}

uint32_t CardFile::Create(uint32_t flags, uint64_t size,
                          std::byte* user_memory) {
  const uint64_t pages = RoundUp(size, kPageSize);
  if (pages == 0 || reinterpret_cast<uintptr_t>(user_memory) % kPageSize != 0) {
    Refuse(EINVAL);
  }
  if ((flags & xocl::kPeerToPeer) != 0) Unsupported("peer-to-peer buffers");
  if ((flags & xocl::kHostOnly) != 0) {
    Unsupported("host-only buffers, which lie in a host-memory bank");
  }
  std::shared_ptr<const AddressMap::Range> device;
  if ((flags & xocl::kHoldsCommand) == 0) {
    device = card_->Allocate(flags & xocl::kBankMask, size);
  }
  std::shared_ptr<std::byte> host(user_memory, [](std::byte*) {});
  if (host == nullptr && (flags & xocl::kDeviceOnly) == 0) {
    host = BufferObject::NewHostMemory(pages);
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

void CardFile::Execute(uint32_t handle) {
  const std::shared_ptr<BufferObject> command = Find(handle);
  if (command->device() != nullptr || command->host() == nullptr) {
    Refuse(EINVAL);
  }
  auto finish = [command, events = events_](bool succeeded) {
    SetState(*command, succeeded ? PacketState::kStateCompleted
                                 : PacketState::kStateError);
    events->Add();
  };
  const auto& packet = *reinterpret_cast<const PacketHeader*>(command->host());
  if (packet.opcode == kOpConfigure || packet.opcode == kOpUnitStatistics) {
    return finish(true);
  }
  if (packet.opcode != kOpStartUnit)
    Unsupported(DescribeCommand(packet.opcode));

  // After the header come the unit masks, and then the unit's registers.
  const std::span<const uint32_t> words(
      reinterpret_cast<const uint32_t*>(command->host()) + 1, packet.words);
  const size_t masks = 1 + packet.extra_masks;
  if (words.size() < masks || words.size_bytes() >= command->size()) {
    Refuse(EINVAL);
  }
  card_->Execute(this, UnitsIn(words.first(masks)),
                 std::as_bytes(words.subspan(masks)), std::move(finish));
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
