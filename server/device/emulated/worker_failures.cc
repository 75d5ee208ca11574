#include "server/device/emulated/worker_failures.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/text.h"
#include "xclbin/names.h"

namespace polaris::server::emulated {
namespace {

// An address below this is a null pointer with an index.
constexpr uint64_t kNullPages = 16 * kMiB;

// xclbin::Ascii() cuts long text short, so it is given this much at a time.
constexpr size_t kPiece = 256;

std::string WholeAscii(absl::string_view text) {
  std::string safe;
  for (size_t at = 0; at < text.size(); at += kPiece) {
    safe += xclbin::Ascii(text.substr(at, kPiece));
  }
  return safe;
}

std::string ExplainSignal(int signal) {
  switch (signal) {
    case SIGABRT:
      return "aborted";
    case SIGFPE:
      return "crashed in a division, by zero or with overflow";
    case SIGILL:
      return "indexed an array beyond its bounds, or reached code that is "
             "marked as unreachable";
    case SIGKILL:
      return "was killed, as happens when the machine runs out of memory";
    default:
      return absl::StrCat("crashed with signal ", signal, " (",
                          strsignal(signal), ")");
  }
}

std::string ExplainCrash(const wire::Reply& reply, const StagingArea& staging) {
  using enum wire::Reply::Kind;
  switch (reply.kind) {
    case kOutside:
      return absl::StrCat(
          reply.place < 0 ? "ran before the start" : "ran past the end",
          ": it touched ", staging.DescribeByte(reply.region, reply.place));
    case kReadOutsideVariable:
      return "read outside one of its own arrays or variables";
    case kWroteOutsideVariable:
      return "wrote outside one of its own arrays or variables";
    case kStackOverflow:
      return absl::StrCat("overflowed its stack of ",
                          FormatByteSize(reply.place));
    case kBadAccess:
      return "crashed on a wild pointer, or one that is not aligned for its "
             "type";
    default:
      break;
  }
  if (reply.signal != SIGSEGV && reply.signal != SIGBUS) {
    return ExplainSignal(reply.signal);
  }
  const uint64_t address = reply.place;
  if (address < kNullPages) {
    return absl::StrCat("crashed on a null pointer",
                        staging.DescribeNullArguments());
  }
  const bool is_of_device =
      address - xclbin::kEmulatedAddresses < xclbin::kEmulatedAddressRange;
  return absl::StrCat("crashed at address 0x", absl::Hex(address),
                      ", which is in none of its buffers",
                      is_of_device ? "; if the host passed it as data, use "
                                     "`polarisctl run --reserve=DURATION`"
                                   : "");
}

}  // namespace

std::string ExplainReply(const wire::Reply& reply, absl::string_view text,
                         const StagingArea& staging) {
  using enum wire::Reply::Kind;
  if (reply.kind == kFailed) return "cannot run: " + WholeAscii(text);
  if (reply.kind == kBroken) return WholeAscii(text);
  const bool overread =
      reply.kind == kOutside && reply.was_read != 0 && reply.place >= 0;
  return absl::StrCat(
      ExplainCrash(reply, staging), DescribePlace(reply, text),
      overread ? "; if it ignores what it reads there, use --allow_overreads"
               : "");
}

std::string DescribePlace(const wire::Reply& reply, absl::string_view text) {
  if (reply.kind < wire::Reply::Kind::kOutside || text.empty()) return "";
  return absl::StrCat(" (at ", WholeAscii(text), ")");
}

std::string ExplainExit(std::optional<int> status) {
  if (!status) return "ended its worker";
  if (WIFSIGNALED(*status)) return ExplainSignal(WTERMSIG(*status));
  return absl::StrCat("exited with status ", WEXITSTATUS(*status),
                      " and did not return");
}

}  // namespace polaris::server::emulated
