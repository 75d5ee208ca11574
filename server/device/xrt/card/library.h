// The functions of XRT that polaris-card calls. They are looked up by their C++
// symbols, which XRT keeps from one version to the next. So one build runs with
// the XRT that the machine has, and starts where there is none.
#ifndef SERVER_DEVICE_XRT_CARD_LIBRARY_H_
#define SERVER_DEVICE_XRT_CARD_LIBRARY_H_

#include <any>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/device/xrt/abi.h"

namespace polaris::server::xrt_backend {

// Each of XRT's classes holds one shared_ptr, and nothing else.
using XrtDeviceHandle = std::shared_ptr<struct XrtDeviceObject>;
using XrtXclbinHandle = std::shared_ptr<struct XrtXclbinObject>;
using XrtContextHandle = std::shared_ptr<struct XrtContextObject>;
using XrtBufferHandle = std::shared_ptr<struct XrtBufferObject>;
using XrtKernelHandle = std::shared_ptr<struct XrtKernelObject>;
using XrtRunHandle = std::shared_ptr<struct XrtRunObject>;
// But xrt::ip also has virtual functions, in some versions.
using XrtIpStorage = std::array<void*, 8>;

struct XrtUuid {
  XrtUuid() = default;
  // xrt::uuid has a copy constructor, and so is not returned in registers.
  // NOLINTNEXTLINE(modernize-use-equals-default)
  XrtUuid(const XrtUuid& other) : bytes(other.bytes) {}

  std::array<uint8_t, 16> bytes = {};
};

// The version of XRT whose answers the caller expects.
struct XrtAbi {
  uint32_t major = 2;
  uint32_t minor = 13;
  uint32_t code = major << 16 | minor;
};

// Each pointer is to a member function of one of XRT's classes. Its first
// parameter is the object, which for a constructor must be empty. All of them
// throw.
struct XrtLibrary {
  // Loads XRT at the first call. The result lasts as long as the process.
  static const absl::StatusOr<XrtLibrary>& Get();

  enum Property : uint32_t { kHasCopyEngine = 4, kShellName = 5 };
  enum Direction : uint32_t { kToDevice = 0, kFromDevice = 1 };
  enum Access : uint8_t { kExclusive = 0 };

  // The folder of XRT's libraries.
  std::filesystem::path folder;
  // As InstalledXrt has it.
  std::string version;

  void (*configure)(const std::string& key, const std::string& value);

  void (*open_device)(XrtDeviceHandle& out, const std::string& bdf);
  std::any (*query_device)(const XrtDeviceHandle&, Property, const XrtAbi&);
  XrtUuid (*load_xclbin)(XrtDeviceHandle&, const void* file);
  // The handle that XRT's C functions take.
  void* (*shim_of)(const XrtDeviceHandle&);

  void (*make_buffer)(XrtBufferHandle& out, void* shim, void* host, size_t size,
                      uint32_t flags, uint32_t bank);
  uint64_t (*buffer_address)(const XrtBufferHandle&);
  void (*sync_buffer)(const XrtBufferHandle&, Direction, size_t size,
                      size_t offset);
  void (*copy_buffer)(const XrtBufferHandle& to, const XrtBufferHandle& from,
                      size_t size, size_t from_offset, size_t to_offset);

  void (*open_kernel)(XrtKernelHandle& out, const XrtDeviceHandle&,
                      const XrtUuid& xclbin, const std::string& name, Access);

  void (*open_ip)(XrtIpStorage& out, const XrtDeviceHandle&,
                  const XrtUuid& xclbin, const std::string& name);
  void (*make_run)(XrtRunHandle& out, const XrtKernelHandle&);
  void (*set_argument)(XrtRunHandle&, int index, const void* value,
                       size_t size);
  PacketHeader* (*run_packet)(const XrtRunHandle&);
  void (*start_run)(XrtRunHandle&);
  PacketState (*run_state)(const XrtRunHandle&);
  PacketState (*wait_for_run)(const XrtRunHandle&,
                              const std::chrono::milliseconds& limit);

  // From XRT 2.15 on, a hardware context owns the loaded xclbin. The functions
  // above would make one for each kernel, and load the xclbin each time.
  struct Contexts {
    void (*parse_xclbin)(XrtXclbinHandle& out, const void* file);
    XrtUuid (*register_xclbin)(XrtDeviceHandle&, const XrtXclbinHandle&);
    void (*make_context)(XrtContextHandle& out, const XrtDeviceHandle&,
                         const XrtUuid& xclbin, Access);
    void (*open_kernel)(XrtKernelHandle& out, const XrtContextHandle&,
                        const std::string& name);
    void (*open_ip)(XrtIpStorage& out, const XrtContextHandle&,
                    const std::string& name);
    void (*make_buffer)(XrtBufferHandle& out, const XrtContextHandle&,
                        void* host, size_t size, uint32_t bank);
  };
  std::optional<Contexts> contexts;
};

// Only once XrtLibrary::Get() has succeeded.
inline const XrtLibrary& Xrt() { return *XrtLibrary::Get(); }

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_LIBRARY_H_
