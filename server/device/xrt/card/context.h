#ifndef SERVER_DEVICE_XRT_CARD_CONTEXT_H_
#define SERVER_DEVICE_XRT_CARD_CONTEXT_H_

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <exception>
#include <string>

#include "base/status.h"
#include "base/text.h"
#include "server/device/xrt/card/driver_errors.h"
#include "server/device/xrt/card/library.h"

namespace polaris::server::xrt_backend {

// Runs `call`, and turns what XRT throws into a status. UNAVAILABLE stands for
// ENODEV. `advice` gets the driver's errno, or 0.
template <typename Call>
absl::Status CallXrt(absl::string_view what, Call call,
                     const char* (*advice)(int error) = nullptr) {
  TakeDriverError();
  std::string said;
  try {
    call();
    return absl::OkStatus();
  } catch (const std::exception& failure) {
    said = absl::StrCat(": ", Printable(failure.what()));
  } catch (...) {
    said = ": XRT gave no reason";
  }
  const int error = TakeDriverError();
  return {error == ENODEV ? absl::StatusCode::kUnavailable
                          : absl::StatusCode::kInternal,
          absl::StrCat("cannot ", what, said, advice ? advice(error) : "")};
}

// An xclbin that is loaded on a device. This class hides how XRT before 2.15
// differs from later versions. Its functions throw, so call them inside
// CallXrt().
class Context {
 public:
  // Loads the xclbin.
  Context(XrtDeviceHandle device, const void* xclbin);

  // Opens a compute unit for this process alone. `name` is as in
  // "kernel:{unit}".
  XrtKernelHandle OpenUnit(const std::string& name) const;
  // As OpenUnit(), for one that XRT cannot launch. It stays open for good.
  void OpenUnitWithoutControl(const std::string& name) const;

  // The handle that XRT's C functions take.
  void* shim() const { return Xrt().shim_of(device_); }

  XrtBufferHandle MakeBuffer(void* host, uint64_t size, uint32_t bank) const;

  // Sleeps until this run or any other has ended, or for `limit` at most.
  void AwaitAny(const XrtRunHandle& run, std::chrono::milliseconds limit) const;

 private:
  XrtDeviceHandle device_;
  XrtUuid xclbin_;
  // Null before XRT 2.15.
  XrtContextHandle context_;
};

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_CONTEXT_H_
