// What the preloaded library and the driver library know of each other. The
// preloaded library is in every process of a run, so this header needs no C++
// runtime.
#ifndef VIRTUAL_CARD_DRIVER_API_H_
#define VIRTUAL_CARD_DRIVER_API_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "server/device/xrt/abi.h"

// The address that `search` gives, as a pointer of the type of `function`. Each
// use of the macro searches once. It takes no lock, unlike a static's
// initialiser.
#define POLARIS_FIND_ONCE(function, search)              \
  reinterpret_cast<decltype(&(function))>([] {           \
    static constinit std::atomic<void*> found = nullptr; \
    if (found == nullptr) found = search;                \
    return found.load();                                 \
  }())

// XRT's own definition of a function that the preloaded library replaces.
// RTLD_NEXT would miss an XRT that a plug-in, such as pyxrt, has loaded for
// itself.
#define POLARIS_IN_XRT(function, symbol) \
  POLARIS_FIND_ONCE(                     \
      function,                          \
      dlsym(dlopen(server::xrt_backend::kApiLibrary, RTLD_LAZY), symbol))

namespace polaris::virtual_card {

// The environment variable that names the cards' folder. Without it the
// preloaded library does nothing.
inline constexpr char kFolderVariable[] = "POLARIS_VIRTUAL_CARDS";

// In that folder, a link to the driver library.
inline constexpr char kDriverLink[] = "driver.so";

// Where the links under /sys/bus/pci lead.
inline constexpr char kDevicesFolder[] = "/sys/devices/pci-virtual/";

// Card n is /dev/dri/renderD(900 + n), far from the nodes of any GPU. The
// digits after the 9 count modulo kMaxCards, so a card can change its node.
inline constexpr char kRenderNodes[] = "/dev/dri/renderD9";
inline constexpr int kFirstRenderNode = 900;

// xrt::bo::copy, with `this` as its first argument.
using CopyFunction = void(void* to, const void* from, size_t size,
                          size_t from_offset, size_t to_offset);
#define POLARIS_XRT_COPY "_ZN3xrt2bo4copyERKS0_mmm"

// xrt::bo::address
#define POLARIS_XRT_ADDRESS "_ZNK3xrt2bo7addressEv"

inline constexpr char kOpenClSoname[] = "libxilinxopencl.so.2";

// xrt::runlist::add and xrt::runlist::execute, with `this` as `list`.
using AddRunFunction = void(void* list, const void* run);
using ExecuteRunsFunction = void(void* list);

// The functions of a driver library. Those that return a result fail as the C
// library does, with errno set.
struct DriverApi {
  // Writes the path that stands in for one of the cards' paths.
  void (*locate)(const char* folder, const char* path, char* out, size_t room);
  int (*open)(const char* folder, int node);
  // Whether this is a card's descriptor. Safe in a signal handler.
  bool (*owns)(int descriptor);

  // These four take only a descriptor for which owns() is true.
  int (*ioctl)(int descriptor, uint64_t request, void* argument);
  void* (*map)(int descriptor, uint64_t offset, uint64_t size);
  void (*polled)(int descriptor, bool readable);
  void (*closing)(int descriptor);

  // Calls `copy`, and lets its exceptions through.
  void (*copy)(CopyFunction* copy, void* to, const void* from, size_t size,
               size_t from_offset, size_t to_offset);
  // These two also call their first argument, and let its exceptions through.
  void (*add_run)(AddRunFunction* add, void* list, const void* run);
  void (*execute_runs)(ExecuteRunsFunction* execute, void* list);

  // The program has asked for a buffer's address.
  void (*address_asked)();
};

// For the preloaded library's own files. Null until XRT has looked for cards.
const DriverApi* LoadedDriver();
// Also for those: whether this code is in one of XRT's libraries.
bool IsInXrt(const void* code);

// The one symbol that a driver library exports.
inline constexpr char kDriverApiSymbol[] = "polaris_card_entries";

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_DRIVER_API_H_
