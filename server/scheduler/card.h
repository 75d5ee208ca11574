#ifndef SERVER_SCHEDULER_CARD_H_
#define SERVER_SCHEDULER_CARD_H_

#include <memory>
#include <utility>

#include "base/status.h"
#include "server/catalogue/catalogue.h"
#include "server/memory/device_memory.h"
#include "server/scheduler/scheduler.h"

namespace polaris::server {

// A device with what the daemon keeps about it. It outlives all sessions.
class Card {
 public:
  // `size_rules` are for the kernels of the loaded xclbin.
  static absl::StatusOr<std::unique_ptr<Card>> Create(
      std::unique_ptr<Device> device, absl::string_view size_rules) {
    ASSIGN_OR_RETURN(Catalogue catalogue,
                     Catalogue::Create(device->loaded(), size_rules));
    return std::unique_ptr<Card>(
        new Card(std::move(device), std::move(catalogue)));
  }

  bool works() const { return device_ != nullptr; }
  const Device& device() const { return *device_; }
  const Catalogue& catalogue() const { return catalogue_; }
  DeviceMemory& memory() { return memory_; }
  Scheduler& scheduler() { return scheduler_; }

 private:
  Card(std::unique_ptr<Device> device, Catalogue catalogue)
      : catalogue_(std::move(catalogue)),
        memory_(*device),
        scheduler_(*device),
        device_(std::move(device)) {}

  const Catalogue catalogue_;
  DeviceMemory memory_;
  Scheduler scheduler_;
  // Last: its destructor waits for running kernels, which use the rest.
  const std::unique_ptr<Device> device_;
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_CARD_H_
