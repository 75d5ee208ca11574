// The preloaded library's wrappers of the calls that give a program a buffer's
// address. They only tell the driver library that one was asked for.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdint>

#include "virtual_card/driver_api.h"

namespace polaris::virtual_card {
namespace {

void NoteQuery(const void* caller) {
  const DriverApi* driver = LoadedDriver();
  if (driver != nullptr && !IsInXrt(caller)) driver->address_asked();
}

}  // namespace

uint64_t BufferAddress(const void* buffer) asm(POLARIS_XRT_ADDRESS);

uint64_t BufferAddress(const void* buffer) {
  NoteQuery(__builtin_return_address(0));
  return POLARIS_IN_XRT(BufferAddress, POLARIS_XRT_ADDRESS)(buffer);
}

extern "C" {

uint64_t xrtBOAddress(void* buffer) {
  NoteQuery(__builtin_return_address(0));
  return POLARIS_IN_XRT(xrtBOAddress, "xrtBOAddress")(buffer);
}

cl_int xclGetMemObjDeviceAddress(cl_mem buffer, cl_device_id device,
                                 size_t size, void* address) {
  NoteQuery(__builtin_return_address(0));
  return POLARIS_FIND_ONCE(
      xclGetMemObjDeviceAddress,
      dlsym(dlopen(kOpenClSoname, RTLD_LAZY), "xclGetMemObjDeviceAddress"))(
      buffer, device, size, address);
}

}  // extern "C"

}  // namespace polaris::virtual_card
