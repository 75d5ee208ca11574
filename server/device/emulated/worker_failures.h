// Words for the ways in which a worker ends. Each says what the kernel did,
// with no subject, as in "crashed on a null pointer".
#ifndef SERVER_DEVICE_EMULATED_WORKER_FAILURES_H_
#define SERVER_DEVICE_EMULATED_WORKER_FAILURES_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "server/device/emulated/staging_area.h"
#include "server/device/emulated/worker_protocol.h"

namespace polaris::server::emulated {

// `staging` is that of the launch that failed, or an unused one.
std::string ExplainReply(const wire::Reply& reply, absl::string_view text,
                         const StagingArea& staging);

// Text such as " (at vadd.cpp:12)" for a reply that names a place, or nothing.
std::string DescribePlace(const wire::Reply& reply, absl::string_view text);

// For a worker that sent no reply. `status` is its wait status, if known.
std::string ExplainExit(std::optional<int> status);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_FAILURES_H_
