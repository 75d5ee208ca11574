// What the opaque handles of polaris/c_api.h point to.
#ifndef CLIENT_C_API_HANDLES_H_
#define CLIENT_C_API_HANDLES_H_

#include <memory>
#include <string>
#include <vector>

#include "client/boundary/errors.h"
#include "client/c_api/descriptions.h"
#include "client/pool/pool.h"

struct polaris_client_t {
  static constexpr char kName[] = "client";

  std::shared_ptr<polaris::internal::Pool> pool;
};

struct polaris_device_t {
  static constexpr char kName[] = "device";

  const std::shared_ptr<polaris::internal::Session> session;
  const std::shared_ptr<const polaris::internal::ListedDevice> info;
  polaris::c_api::Descriptions descriptions = {};
  const polaris_device_info_t* const c_info = descriptions.Of(*info);
};

struct polaris_buffer_t {
  // Null once the buffer needs no freeing.
  std::shared_ptr<polaris::internal::Session> session;
  uint64_t handle;
  uint64_t size;
};

struct polaris_host_buffer_t {
  std::shared_ptr<polaris::internal::HostHeap> heap;
  // Host memory does not keep its session open.
  std::weak_ptr<polaris::internal::Session> session;
  size_t size;
  void* data = nullptr;
};

struct polaris_event_t {
  polaris::internal::CommandPtr command;
};

struct polaris_queue_t {
  static constexpr char kName[] = "queue";

  const std::shared_ptr<polaris::internal::Session> session;
  const polaris::internal::QueuePool::Queue driver;
  const uint32_t device;

  // Held throughout each call, so that calls of several threads take turns.
  polaris::Mutex mutex = {};
  // From polaris_queue_wait_for(), for the next command.
  std::vector<polaris::internal::CommandPtr> waits ABSL_GUARDED_BY(mutex) = {};
  // The last launch, which is kept for its allocations.
  polaris::v1::RunKernelRequest launch ABSL_GUARDED_BY(mutex) = {};
};

namespace polaris::c_api {

// Refuses null, which is also the handle of a C++ object that was moved from.
template <typename Handle>
Handle& Unwrap(Handle* handle) {
  if (handle != nullptr) return *handle;
  throw Error(ErrorCode::kInvalidArgument, std::string("the ") + Handle::kName +
                                               " is null, or was moved from");
}

// Takes null.
ClientOptions ReadClientOptions(const polaris_client_options_t* given);

// Refuses a name that is null or is not UTF-8, since protobuf would refuse the
// whole message for it.
const char* CheckedName(const char* name, const char* what);

// Fills in the fields that RunKernelRequest and KernelArgument share.
template <typename Message>
void NameKernel(const internal::Session& session, const char* kernel,
                const polaris_kernel_options_t& options, Message& out) {
  out.set_kernel(CheckedName(kernel, "kernel"));
  const bool named = options.xclbin != nullptr && *options.xclbin != '\0';
  out.set_xclbin(CheckedName(
      named ? options.xclbin : session.link().settings().xclbin.c_str(),
      "xclbin"));
  out.clear_compute_units();
  for (const char* unit :
       Items(options.compute_units, options.compute_unit_count,
             "the list of compute units")) {
    out.add_compute_units(CheckedName(unit, "compute unit"));
  }
}

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_HANDLES_H_
