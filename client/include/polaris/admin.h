// The C++17 API for tools that watch or administer daemons, as polarisctl does:
//
//   for (const auto& daemon : polaris::FindDaemons().daemons) {
//     for (const auto& session : daemon.GetUsage().sessions) ...
//   }
//
// These calls open no session, so they work on a daemon that is full or
// draining. Failures throw polaris::Error.
#ifndef POLARIS_ADMIN_H_
#define POLARIS_ADMIN_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "polaris/client.h"

#pragma GCC visibility push(default)

namespace polaris {

struct DaemonInfo {
  std::string server;
  // If it did not, only `server`, `refusal` and `advice` are set.
  bool answered = false;
  // Why it would give the caller no session; empty if it would give one.
  std::string refusal;
  // The refusal as a client would report it, with what to do about it.
  std::string advice;
  std::string version;
  // Random, and new at each start of the daemon.
  std::string instance;
  // Of all tenants.
  int sessions = 0;
  // Their IDs are the daemon's own numbers.
  std::vector<DeviceInfo> devices;
  std::string why_no_devices;
};

struct TenantInfo {
  std::string name;
  uint32_t weight = 0;
  uint32_t sessions = 0;
  uint64_t memory_bytes = 0;
  std::optional<uint64_t> memory_quota_bytes;
  // For how long its launches have run on compute units.
  std::chrono::nanoseconds busy{0};
};

struct SessionInfo {
  // Names it in the daemon's log, and for RemoteDaemon::EndSession().
  uint64_t id = 0;
  std::string tenant;
  // Where it was opened from.
  std::string peer;
  std::chrono::milliseconds age{0};
  uint64_t buffers = 0;
  uint64_t memory_bytes = 0;
  // Commands that have ended, and the bytes that they copied to or from the
  // host.
  uint64_t commands = 0;
  uint64_t moved_bytes = 0;
  std::chrono::nanoseconds busy{0};
};

struct Usage {
  std::vector<TenantInfo> tenants;
  std::vector<SessionInfo> sessions;
};

// One daemon that FindDaemons() asked. Copies are cheap. Its connection is not
// replaced if it breaks, so call FindDaemons() again for each round of work.
class RemoteDaemon {
 public:
  explicit RemoteDaemon(std::shared_ptr<const polaris_daemon_info_t> handle)
      : handle_(std::move(handle)) {}

  // As it was found.
  DaemonInfo info() const {
    const polaris_daemon_info_t& c = *handle_;
    return {c.server,        c.answered,
            c.refusal,       c.advice,
            c.version,       c.instance,
            c.sessions,      internal::FromC(c.devices, c.device_count),
            c.why_no_devices};
  }

  // An administrator sees all tenants, and others their own.
  Usage GetUsage() const {
    polaris_usage_t* c = nullptr;
    internal::Check(polaris_daemon_get_usage(handle_.get(), &c));
    const internal::Handle<polaris_usage_t, polaris_usage_destroy> owned(c);
    Usage usage;
    for (size_t i = 0; i < c->tenant_count; ++i) {
      const polaris_tenant_info_t& each = *c->tenants[i];
      usage.tenants.push_back(
          {each.name, each.weight, each.sessions, each.memory_bytes,
           each.memory_quota_bytes == UINT64_MAX
               ? std::nullopt
               : std::optional(each.memory_quota_bytes),
           std::chrono::nanoseconds(each.busy_nanoseconds)});
    }
    for (size_t i = 0; i < c->session_count; ++i) {
      const polaris_session_info_t& each = *c->sessions[i];
      usage.sessions.push_back(
          {each.id, each.tenant, each.peer,
           std::chrono::milliseconds(each.age_milliseconds), each.buffers,
           each.memory_bytes, each.commands, each.moved_bytes,
           std::chrono::nanoseconds(each.busy_nanoseconds)});
    }
    return usage;
  }

  // Only an administrator may. Returns once the session's memory has been
  // wiped.
  void EndSession(uint64_t id) const {
    internal::Check(polaris_daemon_end_session(handle_.get(), id));
  }

  // That very device of info().devices, in a new session.
  Device OpenDevice(int index) const {
    return internal::Bridge::Make<Device>(polaris_daemon_open_device,
                                          handle_.get(), index);
  }

 private:
  std::shared_ptr<const polaris_daemon_info_t> handle_;
};

struct DaemonList {
  // At least one, in the order of the servers, with those that did not answer.
  std::vector<RemoteDaemon> daemons;
  // If no daemon answered, the message for a user; otherwise empty.
  std::string problem;
};

// Asks all daemons that the options or the environment name, at once. It takes
// a few seconds at most.
inline DaemonList FindDaemons(const ClientOptions& options = {}) {
  const polaris_client_options_t values = internal::ToC(options);
  polaris_daemon_list_t* c = nullptr;
  internal::Check(polaris_find_daemons(&values, &c));
  const std::shared_ptr<polaris_daemon_list_t> owned(
      c, polaris_daemon_list_destroy);
  DaemonList list{{}, c->problem};
  for (size_t i = 0; i < c->daemon_count; ++i) {
    list.daemons.push_back(RemoteDaemon({owned, c->daemons[i]}));
  }
  return list;
}

}  // namespace polaris

#pragma GCC visibility pop

#endif  // POLARIS_ADMIN_H_
