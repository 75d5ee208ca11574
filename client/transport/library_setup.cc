#include "client/transport/library_setup.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <openssl/crypto.h>

#include <cstdio>
#include <mutex>

#include "absl/strings/match.h"
#include "client/boundary/process.h"
#include "proto/grpc_version.h"

namespace polaris::internal {
namespace {

// gRPC writes each failure of TLS to stderr. The library reports those itself,
// so it drops the lines of gRPC's TLS code. The release's own copy of gRPC is
// silenced in proto/bundled.cc.
void DropTlsLogLines() {
#if POLARIS_OLD_GRPC
  gpr_set_log_function([](gpr_log_func_args* line) {
    for (const char* source : {"/tsi/", "/security/", "/chttp2/client/"}) {
      if (absl::StrContains(line->file, source)) return;
    }
    std::fprintf(stderr, "%s:%d: %s\n", line->file, line->line, line->message);
  });
#endif
}

}  // namespace

void SetUpLibraries(bool tls) {
  static std::once_flag for_tls, for_grpc;
  if (tls) {
    std::call_once(for_tls, [] {
      // OpenSSL frees its state from atexit(), while static destructors and the
      // closing of sessions still need it. Only its first user can prevent
      // that. If the program was first, sessions are closed before OpenSSL
      // goes.
      OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
      OPENSSL_atexit(RunLastActionEarly);
      DropTlsLogLines();
    });
  }
  // gRPC is never shut down, so that static destructors can still use it.
  std::call_once(for_grpc, [] {
    WatchForFork();
    WithSignalsBlocked(grpc_init);
  });
}

}  // namespace polaris::internal
