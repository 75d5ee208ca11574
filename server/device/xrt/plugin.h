// The daemon must start where there is no XRT, so what calls XRT is a library
// of its own. It is only ever used with the daemon of the same build.
#ifndef SERVER_DEVICE_XRT_PLUGIN_H_
#define SERVER_DEVICE_XRT_PLUGIN_H_

#include "server/device/xrt/api.h"

namespace polaris::server::xrt_backend {

using CardOpener = decltype(&Card::Open);

// Its one symbol, which is a CardOpener.
inline constexpr char kOpenerSymbol[] = "polaris_xrt_open_card";

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_PLUGIN_H_
