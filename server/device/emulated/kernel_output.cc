#include "server/device/emulated/kernel_output.h"

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

namespace polaris::server::emulated {
namespace {

// A longer line is split.
constexpr size_t kLongestLine = 4 * kKiB;
constexpr uint64_t kBytesPerMinute = kMiB;
// About what the log puts before each line.
constexpr uint64_t kLineOverhead = 64;

}  // namespace

void KernelOutput::Add(absl::string_view bytes) {
  MutexLock lock(mutex_);
  for (const char c : bytes) {
    if (c == '\n' || line_.size() == kLongestLine) EndLine();
    if (c != '\n') line_ += c;
  }
}

void KernelOutput::AddWait(absl::string_view text) {
  MutexLock lock(mutex_);
  LogWithinLimit("kernels are stuck until another is launched: ", text);
}

std::string KernelOutput::Finish() {
  MutexLock lock(mutex_);
  if (!line_.empty()) EndLine();
  // On a terminal, the lines then come before what the program prints next.
  if (std::exchange(unflushed_, false)) FlushLog();
  return std::exchange(last_line_, "");
}

void KernelOutput::EndLine() {
  if (line_.ends_with('\r')) line_.pop_back();
  LogWithinLimit(absl::StrCat("kernel ", unit_, " printed: "), line_);
  if (!line_.empty()) last_line_.swap(line_);
  line_.clear();
}

// Warnings, because that is the level at which a private daemon speaks.
void KernelOutput::LogWithinLimit(const std::string& start,
                                  absl::string_view text) {
  if (const auto now = SteadyNow(); now >= period_end_) {
    period_end_ = now + std::chrono::minutes(1);
    logged_in_period_ = 0;
  }
  if (logged_in_period_ < kBytesPerMinute) {
    const std::string safe = Printable(text);
    Log(LogLevel::kWarning, start + safe);
    unflushed_ = true;
    logged_in_period_ += safe.size() + kLineOverhead;
    if (logged_in_period_ >= kBytesPerMinute) {
      Log(LogLevel::kWarning,
          absl::StrCat("kernel ", unit_, " is past its limit of ",
                       FormatByteSize(kBytesPerMinute),
                       " of output a minute; the rest is dropped"));
    }
  }
}

}  // namespace polaris::server::emulated
