#ifndef SERVER_INVENTORY_INVENTORY_H_
#define SERVER_INVENTORY_INVENTORY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/alarm.h"
#include "base/mutex.h"
#include "server/catalogue/folder.h"
#include "server/scheduler/cards.h"

namespace polaris::server {

// The daemon's devices and xclbins, as they come and go. Thread-safe.
class Inventory {
 public:
  struct Options {
    // The names of the devices that there are now. It is asked again and again,
    // so that a card that turns up later is served too.
    std::function<absl::StatusOr<std::vector<std::string>>()> find;
    std::function<DeviceOpener(const std::string& name)> opener;
    // Empty for none.
    std::string xclbin_folder;
    // The options of each card. Its name, opener and host budget are filled in,
    // and the folder's xclbins added.
    Card::Options card;
    // The most that all buffers and uploads together may hold.
    uint64_t host_memory = UINT64_MAX;
  };

  // The devices and xclbins that the daemon's flags name.
  static absl::StatusOr<std::unique_ptr<Inventory>> FromFlags();
  static std::string FolderFromFlags();
  static absl::StatusOr<std::unique_ptr<Inventory>> Create(Options options);

  const std::shared_ptr<Cards>& cards() const { return cards_; }
  const std::shared_ptr<Budget>& host_memory() const { return host_memory_; }
  uint64_t host_memory_used() const { return host_memory_->used(); }
  uint64_t host_memory_limit() const { return options_.host_memory; }

  // Reads the folder again. If it cannot be listed, the old xclbins stay.
  void Reload();

 private:
  explicit Inventory(Options options);

  absl::Status ReadFolder() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddNewCards();

  const std::shared_ptr<Cards> cards_ = std::make_shared<Cards>();
  const Options options_;
  const std::shared_ptr<Budget> host_memory_;
  Mutex mutex_;
  std::optional<XclbinFolder> folder_ ABSL_GUARDED_BY(mutex_);
  ApprovedXclbins xclbins_ ABSL_GUARDED_BY(mutex_) = options_.card.xclbins;
  Alarm search_{[this] { AddNewCards(); }};
};

}  // namespace polaris::server

#endif  // SERVER_INVENTORY_INVENTORY_H_
