// polaris.h: registers and addresses.
#include <cstdint>

#include "client/compat/operation.h"
#include "client/compat/report.h"

namespace polaris::compat {
namespace {

void RequireOwnCard(const Operation& operation) {
  if (operation.device().info().own) return;
  throw Error(ErrorCode::kNotSupported,
              "registers and addresses need a card of your own; use "
              "`polarisctl run --reserve=DURATION`");
}

}  // namespace
}  // namespace polaris::compat

PolarisStatus polaris_read_register(PolarisContext* ctxt, uint64_t address,
                                    uint64_t* value) {
  return polaris::compat::Guard(__func__, [&] {
    polaris::compat::Operation operation(ctxt);
    polaris::compat::RequireOwnCard(operation);
    if (value == nullptr) polaris::compat::Refuse("value is null");
    operation.Run([&](polaris::Queue& queue) {
      *value = queue.ReadRegister("", address);
    });
  });
}

PolarisStatus polaris_write_register(PolarisContext* ctxt, uint64_t address,
                                     uint64_t value) {
  return polaris::compat::Guard(__func__, [&] {
    polaris::compat::Operation operation(ctxt);
    polaris::compat::RequireOwnCard(operation);
    if (value > UINT32_MAX) {
      polaris::compat::Refuse("a register has 32 bits; write the halves of ",
                              value, " to two of them");
    }
    operation.Defer(
        [&](polaris_queue_t* queue, int mode, polaris_event_t** event) {
          return polaris_queue_write_register(queue, nullptr, nullptr, address,
                                              value, mode, event);
        });
  });
}

PolarisStatus polaris_get_device_address(PolarisContext* ctxt, const void* ptr,
                                         const char* kernel, int argument,
                                         uint64_t* address) {
  return polaris::compat::Guard(__func__, [&] {
    polaris::compat::Operation operation(ctxt);
    polaris::compat::RequireOwnCard(operation);
    if (address == nullptr) polaris::compat::Refuse("address is null");
    const polaris::Location place = operation.Input("ptr", ptr, /*size=*/0);
    if (operation.HasMappedInput()) {
      polaris::compat::Refuse(
          "ptr is mapped memory, which only a launch keeps up to date");
    }
    *address = operation.device().AddressOf(
        place, kernel == nullptr ? "" : kernel, argument);
  });
}
