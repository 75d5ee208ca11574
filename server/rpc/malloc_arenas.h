// The daemon's use of glibc's allocator. Threads are spread over many arenas,
// so that they can handle chunks side by side.
#ifndef SERVER_RPC_MALLOC_ARENAS_H_
#define SERVER_RPC_MALLOC_ARENAS_H_

namespace polaris::server {

// Call it once, before the process has a second thread.
void SetUpMallocArenas();

// Gives the free memory of all arenas back to the kernel. They would otherwise
// keep that of their busiest moment for good. Thread-safe.
void TrimMallocArenas();

}  // namespace polaris::server

#endif  // SERVER_RPC_MALLOC_ARENAS_H_
