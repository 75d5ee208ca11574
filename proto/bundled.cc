// Sets up the libraries that a build with the pinned toolchain brings along. In
// its package they are private copies, so a program that loads libpolaris finds
// its own gRPC, Abseil and OpenSSL as it left them.
#ifdef POLARIS_BUNDLED

#include <grpc/grpc.h>
#include <openssl/conf.h>
#include <openssl/crypto.h>
#include <openssl/err.h>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/internal/globals.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "proto/grpc_version.h"

// gRPC exports this, but installs no header for it. The documented way is an
// environment variable, which the program's own gRPC would read too.
namespace grpc_core {
void ForceEnableExperiment(absl::string_view name, bool enable);
}  // namespace grpc_core

namespace polaris {
namespace {

// With the event engine, each message passes through gRPC's own threads, and a
// small call takes three and a half times as long.
void TurnEventEngineOff() {
  for (const char* name :
       {"event_engine_callback_cq", "event_engine_client", "event_engine_dns",
        "event_engine_for_all_other_endpoints", "event_engine_listener"}) {
    grpc_core::ForceEnableExperiment(name, /*enable=*/false);
  }
}

// The machine's openssl.cnf is written for the machine's OpenSSL. RHEL's has
// options that no other knows, and asks that such an error be fatal.
void ConfigureOpenSsl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT,
                      nullptr);
  OPENSSL_load_builtin_modules();
  CONF_modules_load_file(
      nullptr, nullptr,
      CONF_MFLAGS_DEFAULT_SECTION | CONF_MFLAGS_IGNORE_ERRORS);
  OSSL_LIB_CTX_set_conf_diagnostics(nullptr, 0);
  ERR_clear_error();
}

__attribute__((constructor(101))) void SetUpBundledLibraries() {
  // Only a test links this twice.
  if (absl::log_internal::IsInitialized()) return;
  // Until then, all of gRPC's chatter goes to stderr.
  absl::InitializeLog();
  // A failure reaches its caller as a status, so only a crash is worth a line.
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  TurnEventEngineOff();
  ConfigureOpenSsl();
}

}  // namespace
}  // namespace polaris

#endif  // POLARIS_BUNDLED
