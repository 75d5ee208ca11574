#ifndef SERVER_MEMORY_DEVICE_MEMORY_H_
#define SERVER_MEMORY_DEVICE_MEMORY_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/budget.h"
#include "server/device/device.h"
#include "server/memory/banks.h"

namespace polaris::server {

class Block;

// Where a new buffer should start out.
struct Preference {
  BankSet banks = BankSet().set();
  // If set, `banks` are of this xclbin, and mean nothing under another.
  std::shared_ptr<const xclbin::Image> xclbin = nullptr;
  // If such a bank exists but has no room, fail instead of using the host.
  bool insist = false;
  // Only then can it have room that is being made for a launch.
  bool for_launch = false;
};

// The memory of one device, for all sessions: its banks, and the host memory
// that holds what is in no bank. Thread-safe. It outlives its blocks.
class DeviceMemory {
 public:
  // Whole pages in one place. A bank's pages are wiped when they are released:
  // a card keeps them for whoever has it next, who may not be this daemon.
  class Storage {
   public:
    Storage(DeviceMemory& memory, std::optional<uint32_t> bank, uint64_t size,
            TenantId tenant, std::shared_ptr<Allocation> allocation);
    ~Storage();
    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;

    // It holds only zeros.
    void SkipWipe() { wipe_ = false; }

    // None on the host.
    std::optional<uint32_t> bank() const { return bank_; }
    const std::shared_ptr<Allocation>& allocation() const {
      return allocation_;
    }

   private:
    DeviceMemory& memory_;
    const std::optional<uint32_t> bank_;
    const uint64_t size_;
    const TenantId tenant_;
    std::shared_ptr<Allocation> allocation_;
    bool wipe_ = true;
  };
  using Placed = absl::StatusOr<std::unique_ptr<Storage>>;

  // A right to pages, wherever they come to be.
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

  // `on_loss` is called, on any thread, when the device turns out to be lost.
  // It must not use any buffer.
  DeviceMemory(std::string name, std::shared_ptr<Budget> host,
               std::function<void()> on_loss);

  const std::string& name() const { return name_; }
  // See Device::may_block().
  bool may_block() const { return may_block_; }
  Usage usage() const;

  // The most that the banks of any xclbin hold. With zeros, only the host's
  // budget limits buffers.
  void SetCapacity(Capacity capacity);
  absl::StatusOr<Reservation> Reserve(uint64_t size, Budget& quota);
  // Whether every reservation counts against `budget`.
  bool CountsAgainst(const Budget* budget) const {
    return card_->CountsAgainst(budget) || host_->CountsAgainst(budget);
  }

  // Gives no other tenant pages in `banks`, which holds no group, until the
  // tenant's next claim. What others have there already stays until
  // Placer::Place() moves it.
  void Claim(TenantId tenant, const BankSet& banks);

  // The banks that it means now, for this tenant.
  BankSet Resolve(const Preference& preference, TenantId tenant) const;
  // Dirty pages. RESOURCE_EXHAUSTED if none of the banks has room, and
  // FAILED_PRECONDITION if it means none just now.
  Placed InBank(uint64_t size, const Preference& preference, TenantId tenant);
  // Zeroed pages.
  Placed OnHost(uint64_t size, TenantId tenant);

  // The device has been opened, for the first time or after its loss.
  void Attach(const Device& device);
  // Lets blocks into the banks of the xclbin that `device` has just loaded:
  // those of `sole_tenant` alone, if there is one.
  void OpenBanks(Device& device, std::shared_ptr<const xclbin::Image> xclbin,
                 std::optional<TenantId> sole_tenant = std::nullopt);

  // From now until Attach(), all that is in a bank counts as lost.
  void MarkLost(const absl::Status& why);
  // The same, for a device that is closed on purpose.
  void MarkClosed();
  bool lost() const { return lost_; }
  // DATA_LOSS if the banks' contents are lost.
  absl::Status CheckBanks() const;
  // What to tell a client about the status of a call on the device.
  absl::Status Explain(const absl::Status& status);

 private:
  friend class Block;
  friend class Pins;
  friend class Placer;

  // Returns whether that is news.
  bool SetLost(absl::string_view why);
  absl::Status NoRoom(uint64_t size, const BankSet& banks) const;
  void Release(std::optional<uint32_t> bank, uint64_t size, TenantId tenant);
  // As Resolve(). Needs the lock.
  BankSet OpenBanksFor(const Preference& preference, TenantId tenant) const;

  const std::string name_;
  const std::shared_ptr<Budget> card_ = std::make_shared<Budget>("", 0);
  const std::shared_ptr<Budget> host_;
  const std::function<void()> on_loss_;
  std::atomic<bool> may_block_ = false;
  std::atomic<bool> lost_ = false;

  // It also guards where blocks and buffers are, and their pins.
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Capacity capacity_;
  absl::Status loss_;
  // Null while no pages may be taken from the banks.
  Device* device_ = nullptr;
  bool making_room_ = false;
  std::optional<BankLedger> ledger_;
  std::optional<TenantId> sole_tenant_;
  // None is empty.
  std::map<TenantId, BankSet> claims_;
  uint64_t on_host_ = 0;
  // The blocks in banks, least recently pinned first.
  std::list<Block*> resident_;
};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_DEVICE_MEMORY_H_
