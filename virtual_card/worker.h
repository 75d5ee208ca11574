// Where the work of a virtual card is done. The model speaks the xocl driver's
// protocol, and leaves device memory, loading and launches to a Device.
#ifndef VIRTUAL_CARD_WORKER_H_
#define VIRTUAL_CARD_WORKER_H_

#include <memory>

#include "server/device/device.h"

namespace polaris::virtual_card {

// Defined by each library that links the model. Called when a card is first
// opened, and again after it has been plugged in anew.
absl::StatusOr<std::unique_ptr<server::Device>> OpenWorker(int card);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_WORKER_H_
