#ifndef VIRTUAL_CARD_VIRTUAL_CARD_H_
#define VIRTUAL_CARD_VIRTUAL_CARD_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/mutex.h"
#include "virtual_card/address_watch.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/command_scheduler.h"
#include "virtual_card/loaded_xclbin.h"
#include "virtual_card/memory_file.h"
#include "virtual_card/register_window.h"
#include "virtual_card/sysfs_tree.h"

namespace polaris::virtual_card {

// The state of one card in this process, which all its open CardFiles share.
// Thread-safe. A card outlives the ranges that Allocate() returns.
class VirtualCard : public std::enable_shared_from_this<VirtualCard> {
 public:
  explicit VirtualCard(std::unique_ptr<CardBackend> backend);
  ~VirtualCard();

  CardBackend& backend() const { return *backend_; }
  AddressWatch& address_watch() { return address_watch_; }

  // A path that shows one of kXclbinAttributes to this process.
  std::string AttributePath(absl::string_view name);

  // Does nothing if the card holds this xclbin already, unless `force` is set.
  void Load(std::string xclbin, bool force);

  // `host_only` is the memory of a host-only buffer, or null.
  std::shared_ptr<const AddressMap::Range> Allocate(
      uint32_t bank, uint64_t size, std::shared_ptr<std::byte> host_only);

  // Calls `use` with the loaded xclbin, under the card's lock.
  template <typename Use>
  auto WithLoadedXclbin(Use use) {
    MutexLock lock(mutex_);
    return use(loaded());
  }

  // Starts one of `units` with these registers, as soon as one is free.
  void Execute(LoadedXclbin::Owner owner, const std::vector<uint32_t>& units,
               ByteSpan registers, std::function<void(bool succeeded)> finish,
               std::shared_ptr<CommandScheduler::Sequence> sequence);

  // These two need a context on the unit. The window must not outlive the card.
  std::unique_ptr<RegisterWindow> MapRegisters(LoadedXclbin::Owner owner,
                                               uint32_t unit, uint64_t size);
  // See OpenInterruptFile().
  int OpenInterrupt(LoadedXclbin::Owner owner, uint32_t unit);
  // The registers of all units at their addresses, as in the card's PCI BAR.
  void* MapAllRegisters(uint64_t size);

  // Called when a descriptor is closed.
  void CloseContexts(LoadedXclbin::Owner owner);

 private:
  // Refuses if no xclbin is loaded.
  LoadedXclbin& loaded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateAttributes() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Refuses unless the program may use the unit's registers.
  void CheckRegistersOpen(LoadedXclbin::Owner owner, uint32_t unit);
  // Reads or writes the register at this address of the unit, or with no unit,
  // of the card.
  uint32_t AccessRegister(std::optional<uint32_t> unit, uint64_t address,
                          std::optional<uint32_t> value);
  uint32_t Perform(const server::RegisterAccess& access)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(registers_mutex_);

  std::unique_ptr<CardBackend> backend_;
  // Only the constructor adds entries.
  std::map<absl::string_view, MemoryFile> attributes_;
  AddressMap addresses_;
  AddressWatch address_watch_;
  CommandScheduler scheduler_;
  // Whether the process had XRT's OpenCL at the last load.
  std::atomic<bool> has_opencl_ = false;

  // Held over each register access, and each load.
  Mutex registers_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  uint64_t loads_ ABSL_GUARDED_BY(registers_mutex_) = 0;

  Mutex mutex_;
  std::optional<LoadedXclbin> loaded_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<RegisterWindow> all_registers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_VIRTUAL_CARD_H_
