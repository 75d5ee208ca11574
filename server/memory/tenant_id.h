#ifndef SERVER_MEMORY_TENANT_ID_H_
#define SERVER_MEMORY_TENANT_ID_H_

#include <cstdint>

namespace polaris::server {

// Identifies a tenant for as long as the daemon runs. Never reused.
enum class TenantId : uint64_t {};

}  // namespace polaris::server

#endif  // SERVER_MEMORY_TENANT_ID_H_
