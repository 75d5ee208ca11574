#ifndef SERVER_MEMORY_TENANT_ID_H_
#define SERVER_MEMORY_TENANT_ID_H_

#include <atomic>
#include <cstdint>

namespace polaris::server {

// Identifies a tenant for as long as the daemon runs. Never reused.
// A reservation has one of its own, which sets it apart from all other
// sessions.
enum class TenantId : uint64_t {};

inline TenantId NewTenantId() {
  static std::atomic<uint64_t> made = 0;
  return TenantId{++made};
}

}  // namespace polaris::server

#endif  // SERVER_MEMORY_TENANT_ID_H_
