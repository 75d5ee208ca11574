#ifndef SERVER_COMMAND_EMULATED_REGISTERS_H_
#define SERVER_COMMAND_EMULATED_REGISTERS_H_

#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "server/command/address_table.h"
#include "server/command/validator.h"
#include "server/device/control_registers.h"

namespace polaris::server {

// One session's registers of packed kernels. Starting a unit through them makes
// an ordinary launch, which the caller checks and runs. As on a card, turning
// to another xclbin resets them. Thread-safe.
class EmulatedRegisters {
 public:
  // One compute unit. Only this class uses its members.
  struct Unit {
    const checked::AccessRegister first_access;
    ControlRegisters registers;
    // That of its last launch, until an access has returned it.
    absl::Status failure = {};
  };

  struct Start {
    std::shared_ptr<Unit> unit;
    // Fails if a register points into no buffer.
    absl::StatusOr<v1::RunKernelRequest> request;
  };

  struct Outcome {
    uint32_t value = 0;
    std::optional<Start> start = {};
  };

  explicit EmulatedRegisters(const AddressTable& addresses)
      : addresses_(addresses) {}

  absl::StatusOr<Outcome> Access(const checked::AccessRegister& request);

  // Call it for each Start. Returns the next, if the unit restarts by itself.
  std::optional<Start> OnEnded(const std::shared_ptr<Unit>& unit,
                               const absl::Status& status);

  // Lets go of the xclbins.
  void Clear();

 private:
  struct Design {
    const xclbin::Image* image = nullptr;
    // By kernel and unit.
    std::map<std::pair<uint32_t, uint32_t>, std::shared_ptr<Unit>> units;
  };

  absl::StatusOr<v1::RunKernelRequest> Decode(const Unit& unit) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const AddressTable& addresses_;

  // Also guards each Unit.
  Mutex mutex_;
  std::map<const Card*, Design> designs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_COMMAND_EMULATED_REGISTERS_H_
