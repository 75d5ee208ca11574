#ifndef SERVER_SESSION_DEVICE_LIST_H_
#define SERVER_SESSION_DEVICE_LIST_H_

#include "polaris/v1/accelerator.pb.h"
#include "server/command/card_view.h"
#include "server/tenant/tenant.h"

namespace polaris::server {

// The answer to ListDevices.
v1::ListDevicesResponse ListDevices(const CardView& cards,
                                    const Tenant& tenant);

}  // namespace polaris::server

#endif  // SERVER_SESSION_DEVICE_LIST_H_
