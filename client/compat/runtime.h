// The state behind polaris.h: the process's daemons, its contexts, and what
// they allocated.
#ifndef CLIENT_COMPAT_RUNTIME_H_
#define CLIENT_COMPAT_RUNTIME_H_

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "client/compat/address_space.h"
#include "client/compat/deferrals.h"
#include "client/compat/mirror.h"
#include "client/compat/objects.h"
#include "client/remote/pool.h"
#include "polaris.h"

namespace polaris::compat {

// Identified by its address: a new session is a new object.
using Session = std::shared_ptr<internal::Connection>;

struct Context {
  // What the caller has a pointer to.
  PolarisContext visible;
  Session session;
  Device device;
  // 0 for the default context.
  Deferrals::ContextId id = 0;

  bool pipelined() const { return session->settings().pipeline; }
};

enum class BlockKind { kDevice, kHost, kMapped };

// Where a device pointer leads.
struct Target {
  Location buffer;
  uint64_t offset;
  // From there to the end of the block.
  uint64_t available;
  // Set for mapped memory.
  std::shared_ptr<Mirror> mirror;
};

// Thread-safe. Failures throw polaris::Error. It is never destroyed, so static
// destructors can use it.
class Runtime {
 public:
  static Runtime& Get();

  // Connects at the first call, and again when a lone daemon's session is lost.
  // A pool stays, since its IDs do, and replaces its sessions itself.
  std::shared_ptr<internal::Pool> CurrentPool();
  // Forgets the daemons and their device IDs, so that the next call reads the
  // settings again. Contexts that exist keep their sessions. Never throws.
  void Reset();

  Deferrals& deferrals() { return deferrals_; }

  std::shared_ptr<Context> CreateContext(int device);
  void DestroyContext(const PolarisContext* visible);
  std::shared_ptr<Context> FindContext(const PolarisContext* visible);
  // The context of polaris/arrays.h and polaris/allocators.h, on device 0.
  std::shared_ptr<Context> DefaultContext();

  // Device memory with no address. It counts on the frees that are queued.
  Buffer Malloc(const Context& context, uint64_t size);
  // `owner` is null for the default context, which outlives a lost session.
  void* Allocate(const Context& context, const PolarisContext* owner,
                 BlockKind kind, uint64_t size);
  void Free(const PolarisContext* owner, BlockKind kind, const void* pointer);

  // `name` is the pointer's name in messages.
  Target Resolve(const Context& context, const char* name, const void* pointer);
  // Whether this is mapped memory whose last use on the device failed.
  bool IsInDoubt(const void* pointer);
  // Refuses a device pointer, which the caller would fault on.
  void CheckOnHost(const char* name, const void* pointer);

 private:
  struct Block {
    BlockKind kind;
    uint64_t size;
    const PolarisContext* owner;
    // Where it was allocated.
    Device device;
    Buffer buffer;
    std::shared_ptr<Mirror> mirror;
    HostBuffer host;
  };
  using Blocks = std::map<uintptr_t, Block>;
  struct Registration {
    std::shared_ptr<Context> context;
    absl::flat_hash_set<uintptr_t> blocks;
  };

  std::shared_ptr<Context> NewContext(int device);
  // Needs the lock.
  Registration& RegistrationOf(const PolarisContext* visible);
  // Frees blocks that were taken out of `blocks_`. They share a session.
  // With `queued_by`, it only queues that, as a call of that context.
  void Release(std::vector<Blocks::node_type> blocks,
               std::optional<Deferrals::ContextId> queued_by);

  // Held while connecting, so that other calls go on meanwhile.
  std::mutex pool_mutex_;
  std::shared_ptr<internal::Pool> pool_;
  std::exception_ptr connection_failure_;
  std::atomic<uint64_t> connection_failures_ = 0;

  std::mutex mutex_;
  absl::flat_hash_map<const PolarisContext*, Registration> contexts_;
  Deferrals::ContextId last_context_ = 0;
  // By their first address.
  Blocks blocks_;
  AddressSpace addresses_;

  Deferrals deferrals_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_RUNTIME_H_
