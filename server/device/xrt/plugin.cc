#include "server/device/xrt/plugin.h"

namespace polaris::server::xrt_backend {

extern "C" const CardOpener polaris_xrt_open_card = &Card::Open;

}  // namespace polaris::server::xrt_backend
