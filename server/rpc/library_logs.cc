#include "server/rpc/library_logs.h"

#include <grpc/support/log.h>

#include <mutex>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/grpc_version.h"
#include "server/rpc/rate_limited_log.h"

#if POLARIS_OLD_GRPC
#include "proto/protobuf_compat.h"
#else
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/internal/globals.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#endif

namespace polaris::server {
namespace {

void LogGrpcError(absl::string_view message) {
  static auto& sparse = *new RateLimitedLog;
  sparse.Warn(absl::StrCat("gRPC: ", message));
}

void LogBeforeAbort(absl::string_view message, absl::string_view file,
                    int line) {
  Log(LogLevel::kError,
      absl::StrCat("gRPC: ", message, " at ", file, ":", line));
  FlushLog();
}

#if POLARIS_OLD_GRPC

void InstallLogHandlers() {
  SilenceProtobuf();
  gpr_set_log_function([](gpr_log_func_args* entry) {
    if (entry->severity != GPR_LOG_SEVERITY_ERROR) return;
    if (absl::StartsWithIgnoreCase(entry->message, "assertion failed")) {
      return LogBeforeAbort(entry->message, entry->file, entry->line);
    }
    LogGrpcError(entry->message);
  });
}

#else

// Both libraries log through Abseil.
class LibraryLogSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() == absl::LogSeverity::kFatal) {
      LogBeforeAbort(entry.text_message(), entry.source_basename(),
                     entry.source_line());
    } else if (!absl::StrContains(entry.source_filename(), "google/protobuf")) {
      LogGrpcError(entry.text_message());
    }
  }
};

void InstallLogHandlers() {
  if (!absl::log_internal::IsInitialized()) absl::InitializeLog();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new LibraryLogSink);
}

#endif

}  // namespace

void CaptureLibraryLogs() {
  static std::once_flag once;
  std::call_once(once, InstallLogHandlers);
}

}  // namespace polaris::server
