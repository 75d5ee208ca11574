#ifndef SERVER_SESSION_DEVICE_LIST_H_
#define SERVER_SESSION_DEVICE_LIST_H_

#include "polaris/v1/accelerator.pb.h"
#include "server/session/validator.h"

namespace polaris {

// The answer to ListDevices.
v1::ListDevicesResponse ListDevices(Cards cards);

}  // namespace polaris

#endif  // SERVER_SESSION_DEVICE_LIST_H_
