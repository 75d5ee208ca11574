// A client's Buffer lies in a Block, which is a run of pages in one bank or on
// the host. Each session has a Heap of blocks on each device. DeviceMemory
// alone records where blocks are, and what is pinned or moving. The functions
// of placer.h decide what to move, and keep no state.
//
// There are three locks. The first may be held while taking one of the others.
//  - Heap::access() guards the bytes of a session's buffers. A copy shares it,
//    and each step of a move takes it exclusively.
//  - Heap's mutex guards the free space in its slabs.
//  - DeviceMemory's mutex guards its records. It is never held across a call to
//    the device, or while a block is destroyed.
//
// A buffer changes its slot, and a block its pages, only between BeginMove()
// and EndMove(), with Heap::access() held exclusively. So that lock or a pin is
// enough to use them. Only the loss of the device takes pinned pages away.
#ifndef SERVER_MEMORY_DEVICE_MEMORY_H_
#define SERVER_MEMORY_DEVICE_MEMORY_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "base/budget.h"
#include "base/mutex.h"
#include "server/device/device.h"
#include "server/memory/banks.h"
#include "server/memory/worker_threads.h"

namespace polaris::server {

class Block;
class Buffer;

// Where a new buffer should start out.
struct BankPreference {
  BankSet banks = BankSet().set();
  // If set, `banks` are of this xclbin, and mean nothing under another.
  std::shared_ptr<const xclbin::Image> xclbin = nullptr;
  // If such a bank exists but has no room, fail instead of using the host.
  bool must_be_in_bank = false;
  // Whether it may use the room that evictions are making for a launch.
  bool for_launch = false;
  // Whether even a small buffer gets a block to itself.
  bool own_pages = false;
};

// A buffer that a launch needs in one of some banks of the loaded xclbin.
struct Need {
  // The caller keeps it alive, also for as long as it is pinned.
  Buffer* buffer;
  BankSet banks;
  // The first argument that the buffer is passed as.
  size_t argument;
  bool written;
};
// No buffer comes twice.
using Needs = absl::InlinedVector<Need, 4>;

// Banks, with no group among them, that must hold one tenant's bytes alone.
struct Isolation {
  TenantId tenant;
  BankSet banks;
};

// Why a block was saved to the host, if not merely to make room.
enum class SavedFor { kNothing, kReprogramming, kIsolation };

// The memory of one device, for all sessions: its banks, and the host memory
// that holds what is in no bank. Thread-safe. It outlives its blocks.
class DeviceMemory {
 public:
  // Whole pages in one place. A bank's pages are wiped when they are released,
  // since a card keeps their bytes for its next user, even another program.
  struct Pages {
    ~Pages();

    DeviceMemory& memory;
    // None on the host.
    const std::optional<uint32_t> bank;
    const uint64_t size;
    const TenantId tenant;
    std::shared_ptr<Allocation> allocation;
    bool needs_wipe = true;
  };

  // Keeps the buffers of a launch or a run where they are, or one that has an
  // address.
  // Not thread-safe.
  class Pins {
   public:
    explicit Pins(DeviceMemory& memory) : memory_(memory) {}
    ~Pins() { Release(); }
    Pins(const Pins&) = delete;
    Pins& operator=(const Pins&) = delete;

    // Pins all the buffers if each is in one of its banks, and otherwise none.
    bool TryAdd(absl::Span<const Need> needs);
    // Releases all other buffers. Those of `needs` must be pinned already.
    void KeepOnly(absl::Span<const Need> needs);
    // For a hung launch: CheckInService() fails for the buffers that it may
    // write, until they are released.
    void SetAside();
    void Release();

   private:
    DeviceMemory& memory_;
    bool empty_ = true;
  };

  // A right to `size` bytes of pages, wherever they come to be.
  struct Reservation {
    uint64_t size = 0;
    Budget::Charge quota, card, host;
  };

  struct Usage {
    // Null if no xclbin is loaded.
    std::shared_ptr<const xclbin::Image> xclbin;
    std::vector<uint64_t> by_bank;
    uint64_t on_host = 0;
  };

  struct MoveEstimate {
    // Zero only if all the buffers are in place.
    uint64_t bytes = 0;
    // Whether a buffer that would have to move is pinned.
    bool pinned = false;
  };

  // Weak, so that no block can be destroyed under the mutex.
  using Blocks = std::vector<std::weak_ptr<Block>>;

  // `on_loss` is called, on any thread, when the device turns out to be lost.
  // It must not use any buffer. With no `workers`, as in a simulation, all work
  // is done by the thread that asks for it.
  DeviceMemory(std::string name, std::shared_ptr<Budget> host,
               std::function<void()> on_loss, WorkerThreads* workers = nullptr);

  const std::string& name() const { return name_; }
  // See Device::may_block().
  bool may_block() const { return may_block_; }
  WorkerThreads* workers() const { return workers_; }
  // Leaves out the pages of spare slabs, which any allocation can have.
  Usage usage() const;

  // -- The device and its xclbin.

  // Call it when the device has been opened, at first or after its loss.
  void Attach(const Device& device);
  // Lets blocks into the banks of the xclbin that `device` has just loaded:
  // those of `sole_tenant` alone, if there is one.
  void OpenBanks(Device& device, std::shared_ptr<const xclbin::Image> xclbin,
                 std::optional<TenantId> sole_tenant = std::nullopt);
  // Forgets the xclbin. Its banks must be empty.
  void CloseBanks();
  // From now until Attach(), all that is in a bank counts as lost.
  void MarkLost(const absl::Status& why);
  // As MarkLost(), but with no log line and no call of `on_loss`.
  void MarkClosed() { SetLost("it was closed"); }
  bool lost() const { return lost_; }
  // Fails with DATA_LOSS if the banks' contents are lost.
  absl::Status CheckBanks() const;
  // Turns the status of a call on the device into one for a client, and calls
  // MarkLost() if the status says that the device is lost.
  absl::Status ToClientStatus(const absl::Status& status);

  // -- Allocation.

  // Sets the most that the banks of any xclbin hold. With zeros, only the
  // host's budget limits buffers.
  void SetCapacity(Capacity capacity);
  absl::StatusOr<Reservation> Reserve(uint64_t size, Budget& quota);
  // Whether every reservation counts against `budget`.
  bool CountsAgainst(const Budget* budget) const {
    return card_->CountsAgainst(budget) || host_->CountsAgainst(budget);
  }
  // Gives no other tenant new pages in the banks. This replaces the tenant's
  // last claim. What others have there stays until PlaceAndPin() moves it.
  void Claim(const Isolation& isolation);
  // Those of the preferred banks that are open to the tenant now.
  BankSet AllowedBanks(const BankPreference& preference, TenantId tenant) const;
  // Returns dirty pages. Fails with FAILED_PRECONDITION if no bank is allowed,
  // and with RESOURCE_EXHAUSTED if none of the allowed ones has room.
  absl::StatusOr<std::unique_ptr<Pages>> AllocateInBank(
      uint64_t size, const BankPreference& preference, TenantId tenant);
  // Returns zeroed pages.
  absl::StatusOr<std::unique_ptr<Pages>> AllocateOnHost(uint64_t size,
                                                        TenantId tenant);

  // -- Placement.

  // A block calls this whenever it gets, changes or gives up its pages.
  void RecordPlacement(Block& block);
  // Says whether the block's present pages are those of a spare slab.
  void SetSpare(const Block& block, bool spare);
  bool IsIsolated(const Isolation& isolation) const;
  bool IsPinned(const Block& block) const;
  MoveEstimate EstimateMoves(const Needs& needs) const;
  // Fails while a hung kernel may still write the buffer.
  absl::Status CheckInService(const Buffer& buffer) const;

  // -- Moves. One thread makes them all.

  // Keeps launches from pinning a buffer or a block until EndMove(). Fails with
  // ABORTED if it is pinned. Blocks may move during a buffer's move. The reason
  // for a block's move is returned once, when a buffer of it next moves.
  absl::StatusOr<SavedFor> BeginMove(const Buffer& buffer);
  absl::Status BeginMove(const Block& block, SavedFor reason);
  void EndMove(const Buffer& buffer);
  void EndMove(const Block& block);
  // Returns unpinned blocks whose eviction gives one of the banks `size` bytes:
  // at least one block, since the free room may be in pieces. Returns none if
  // no eviction would do. Until the buffer's move ends, the banks are closed to
  // allocations that are not `for_launch`.
  Blocks ChooseVictims(uint64_t size, const BankSet& banks);
  // Returns other tenants' blocks in the banks, or none once no page of theirs
  // is left there. Waits for pages that are being allocated or wiped.
  Blocks FindForeignBlocks(const Isolation& isolation);

 private:
  struct Placement {
    // Its destructor may have begun, but has not yet given up the pages.
    Block* block;
    const Pages* pages = nullptr;
    // None on the host.
    std::optional<uint32_t> bank = std::nullopt;
    SavedFor saved_for = SavedFor::kNothing;
  };
  struct Pin {
    const Pins* holder;
    const Buffer* buffer;
    const Block* block;
    bool written;
    bool set_aside = false;
  };

  // Returns false if the memory was lost already.
  bool SetLost(absl::string_view why);
  void Free(std::optional<uint32_t> bank, uint64_t size, TenantId tenant,
            const Pages* pages = nullptr);
  BankSet AllowedBanksLocked(const BankPreference& preference,
                             TenantId tenant) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsInPlace(const Need& need) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsSetAside(const Buffer* buffer) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string name_;
  const std::shared_ptr<Budget> card_ = std::make_shared<Budget>("", 0);
  const std::shared_ptr<Budget> host_;
  const std::function<void()> on_loss_;
  WorkerThreads* const workers_;
  std::atomic<bool> may_block_ = false;
  std::atomic<bool> lost_ = false;
  // How many of `pins_` are set aside. While none is, copies take no mutex.
  std::atomic<int> pins_set_aside_ = 0;

  mutable Mutex mutex_;
  // Signalled when pages are freed, and when a placement changes.
  CondVar changed_;
  Capacity capacity_ ABSL_GUARDED_BY(mutex_);
  absl::Status loss_ ABSL_GUARDED_BY(mutex_);
  // Null while no pages may be taken from the banks.
  Device* device_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // Counts pages from before they are allocated until they have been wiped. So
  // a bank holds bytes only of those tenants for which this shows pages there.
  std::optional<BankLedger> ledger_ ABSL_GUARDED_BY(mutex_);
  std::optional<TenantId> sole_tenant_ ABSL_GUARDED_BY(mutex_);
  std::map<TenantId, BankSet> claims_ ABSL_GUARDED_BY(mutex_);
  uint64_t on_host_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<const Pages*> spare_pages_ ABSL_GUARDED_BY(mutex_);
  // One for each block with pages, the least recently pinned or moved first.
  std::list<Placement> placements_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const Block*, std::list<Placement>::iterator> by_block_
      ABSL_GUARDED_BY(mutex_);
  // Short enough to search, since only launches with a compute unit, and a
  // limited number of buffers with addresses, have pins.
  std::vector<Pin> pins_ ABSL_GUARDED_BY(mutex_);
  const Buffer* moving_buffer_ ABSL_GUARDED_BY(mutex_) = nullptr;
  const Block* moving_block_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool making_room_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_DEVICE_MEMORY_H_
