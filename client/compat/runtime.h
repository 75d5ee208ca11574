// The state behind polaris.h: the process's daemons, its contexts, and what
// they allocated.
#ifndef CLIENT_COMPAT_RUNTIME_H_
#define CLIENT_COMPAT_RUNTIME_H_

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/mutex.h"
#include "client/compat/address_space.h"
#include "client/compat/mirror.h"
#include "client/compat/pipelined_calls.h"
#include "polaris.h"
#include "polaris/client.h"

namespace polaris::compat {

// A client, with the settings that were in force when it connected.
struct Connection {
  Client client;
  // POLARIS_PIPELINE and POLARIS_XCLBIN.
  bool pipelined;
  std::string xclbin;
};

struct Context {
  // What the caller has a pointer to.
  PolarisContext visible;
  Device device;
  bool pipelined;
  std::string xclbin;
  // 0 for the default context.
  PipelinedCalls::ContextId id = 0;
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
  Connection Connect();
  // Forgets the daemons and their device IDs, so that the next call reads the
  // settings again. Contexts that exist keep their sessions. Never throws.
  void Reset();

  PipelinedCalls& pipelined_calls() { return pipelined_calls_; }

  std::shared_ptr<Context> CreateContext(int device);
  void DestroyContext(const PolarisContext* visible);
  std::shared_ptr<Context> FindContext(const PolarisContext* visible);
  // The context of polaris/arrays.h and polaris/allocators.h, on device 0.
  std::shared_ptr<Context> DefaultContext();

  // `owner` is null for the default context, which outlives a lost session.
  void* Allocate(const Context& context, const PolarisContext* owner,
                 BlockKind kind, uint64_t size);
  void Free(const PolarisContext* owner, BlockKind kind, const void* pointer);

  // `name` is the pointer's name in messages.
  // With `any_daemon`, it may be on another daemon than the context.
  Target Resolve(const Context& context, const char* name, const void* pointer,
                 bool any_daemon = false);
  // Whether this is mapped memory whose last use on the device failed.
  bool IsInDoubt(const void* pointer);
  // Refuses null, and a device pointer, which the caller would fault on.
  void CheckOnHost(const char* name, const void* pointer);

 private:
  struct Block {
    BlockKind kind;
    uint64_t size;
    const PolarisContext* owner;
    // Where it was allocated.
    Device device;
    bool pipelined;
    Buffer buffer;
    std::shared_ptr<Mirror> mirror;
    HostBuffer host;
  };
  using Blocks = std::map<uintptr_t, Block>;
  struct Registration {
    std::shared_ptr<Context> context;
    absl::flat_hash_set<uintptr_t> blocks;
  };

  Registration& RegistrationOf(const PolarisContext* visible)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Frees blocks that were taken out of `blocks_`. They share a session.
  // With `queued_by`, it only queues that, as a call of that context.
  void Release(std::vector<Blocks::node_type> blocks,
               std::optional<PipelinedCalls::ContextId> queued_by);

  // Held while connecting, so that other calls go on meanwhile.
  Mutex connect_mutex_;
  std::optional<Connection> connection_ ABSL_GUARDED_BY(connect_mutex_);
  std::shared_ptr<Context> default_context_ ABSL_GUARDED_BY(connect_mutex_);
  std::exception_ptr connection_failure_ ABSL_GUARDED_BY(connect_mutex_);
  std::atomic<uint64_t> connection_failures_ = 0;

  Mutex mutex_;
  absl::flat_hash_map<const PolarisContext*, Registration> contexts_
      ABSL_GUARDED_BY(mutex_);
  PipelinedCalls::ContextId last_context_ ABSL_GUARDED_BY(mutex_) = 0;
  // By their first address.
  Blocks blocks_ ABSL_GUARDED_BY(mutex_);
  AddressSpace addresses_ ABSL_GUARDED_BY(mutex_);

  PipelinedCalls pipelined_calls_;
};

}  // namespace polaris::compat

#endif  // CLIENT_COMPAT_RUNTIME_H_
