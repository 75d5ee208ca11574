#ifndef SERVER_SCHEDULER_PROGRAMMER_H_
#define SERVER_SCHEDULER_PROGRAMMER_H_

#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "base/mutex.h"
#include "server/catalogue/catalogue.h"
#include "server/memory/device_memory.h"

namespace polaris::server {

// What is known of a card at one moment.
struct CardState {
  std::string platform;
  std::shared_ptr<const Catalogue> catalogue = std::make_shared<Catalogue>();
  // Null if no xclbin is loaded.
  std::shared_ptr<const ApprovedXclbin> loaded;
  // Device::Confines() of the loaded xclbin.
  bool confined = false;
  // Device::has_registers().
  bool has_registers = false;
  // Open, and not known to be lost.
  bool works = false;
  // Why the last attempt to open the device failed, until one succeeds.
  absl::Status problem;
  // The latest readings. Empty unless the device works.
  Sensors sensors;
};

// Owns a device: opens it, loads xclbins, and opens it again when it is lost.
// All but state() is for one thread at a time, and may take long.
class Programmer {
 public:
  // `preload`, if not null, is loaded as soon as the device is open.
  Programmer(DeviceOpener open, DeviceMemory& memory, ApprovedXclbins xclbins,
             std::shared_ptr<const ApprovedXclbin> preload);

  // Thread-safe.
  std::shared_ptr<const CardState> state() const;
  // Any thread may use it for launches, while it works and is not being
  // reopened, closed or switched.
  Device* device() const { return device_.get(); }

  // Gives up the device if it is open, and opens it with the xclbin that it
  // last held. See state() for the result.
  void Reopen();
  // Ends all launches, and gives up what is in the banks.
  void Close();

  // Saves all buffers and loads `next`, for a launch of `tenant`. No launch
  // may be running. After a failure the old xclbin is back, or else the device
  // is closed.
  absl::Status Switch(const std::shared_ptr<const ApprovedXclbin>& next,
                      TenantId tenant);

  // Saves all buffers, and unloads the xclbin. Until EndReservation(), only
  // `tenant` gets pages in banks. No launch may be running, here or there.
  absl::Status BeginReservation(TenantId tenant);
  // Reprograms the card, and wipes all that the holder's kernels could reach.
  // After a failure the device is closed.
  void EndReservation();

  // Tells the memory if the device is lost, and now and then reads its sensors.
  void Check();
  void SetXclbins(ApprovedXclbins xclbins);
  // See Card::Admit().
  absl::Status Admit(const std::shared_ptr<const xclbin::Image>& upload);
  // See Device::Forget().
  void Forget(uint64_t session) {
    if (device_ != nullptr) device_->Forget(session);
  }

 private:
  absl::Status Open();
  // Null if none has loaded, or the catalogue no longer has it.
  std::shared_ptr<const ApprovedXclbin> LastGood() const;
  // `tenant` matters only for an upload, which is that tenant's.
  absl::Status Load(const std::shared_ptr<const ApprovedXclbin>& xclbin,
                    TenantId tenant);
  absl::Status Accepts(const xclbin::Metadata& xclbin) const;
  void FillCatalogue();
  void UpdateCapacity();
  void Fail(const absl::Status& why);
  void Publish();
  void Report(LogLevel level, absl::string_view what) const;

  const DeviceOpener open_;
  DeviceMemory& memory_;
  ApprovedXclbins xclbins_;
  std::vector<std::weak_ptr<const xclbin::Image>> uploads_;
  std::unique_ptr<Device> device_;
  uint64_t checks_ = 0;
  // The last xclbin of the catalogue that loaded. Reopen() loads it again.
  std::shared_ptr<const ApprovedXclbin> last_good_;
  // For whom the loaded xclbin was loaded.
  TenantId loaded_for_ = {};
  std::optional<TenantId> reserved_for_;
  // Publish() copies this to `state_`, for other threads.
  CardState draft_;

  mutable Mutex mutex_;
  std::shared_ptr<const CardState> state_ ABSL_GUARDED_BY(mutex_) =
      std::make_shared<CardState>();
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_PROGRAMMER_H_
