// polarisctl doctor
#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/doctor/finding.h"
#include "cli/layout.h"
#include "subprocess/private_daemon.h"

namespace polaris::cli {
namespace doctor {
namespace {

constexpr Option kDoctorOptions[] = {{"json", "", "Print JSON."}};

struct Topic {
  bool ok() const { return std::ranges::all_of(findings, &Finding::ok); }

  const char* id;
  const char* title;
  Findings findings;
};

void PrintTopics(const std::vector<Topic>& topics) {
  for (const Topic& topic : topics) {
    absl::PrintF("%s: %s\n", topic.title, topic.ok() ? "yes" : "no");
    for (const auto& [ok, text, next] : topic.findings) {
      absl::PrintF("  %-7s  %s\n", ok ? "ok" : "problem", Printable(text));
      if (!next.empty()) absl::PrintF("           Next: %s\n", Printable(next));
    }
  }
}

void PrintTopicsAsJson(const std::vector<Topic>& topics) {
  Json report;
  for (const Topic& topic : topics) {
    Json checks;
    for (const auto& [ok, text, next] : topic.findings) {
      checks.push_back({{"ok", ok}, {"text", text}, {"next", next}});
    }
    report["topics"].push_back(
        {{"id", topic.id}, {"ok", topic.ok()}, {"checks", checks}});
  }
  PrintJson(report);
}

absl::StatusOr<int> Examine(const CommandLine& line) {
  // These two fork, so they come before all that may start a thread.
  const Findings compiler = CheckCompiler();
  Findings for_opencl = CheckPocl();
  for_opencl.insert(for_opencl.begin(), compiler.begin(), compiler.end());
  const std::vector<Topic> topics = {
      {"serve_cards", "Serve cards", CheckServingCards()},
      {"run_vitis_hosts", "Run Vitis hosts", CheckVitisHosts()},
      {"pack_cpp", "Pack C++ kernels", compiler},
      {"pack_opencl", "Pack OpenCL C kernels", for_opencl},
      {"use_daemons", "Use a daemon", CheckDaemons()}};
  line.Has("json") ? PrintTopicsAsJson(topics) : PrintTopics(topics);
  return UserNamesDaemons() && !topics.back().ok() ? 1 : 0;
}

}  // namespace
}  // namespace doctor

const Command kDoctor = {
    "doctor",
    "Say what this machine can do, and how to get what it lacks.",
    R"([OPTIONS]

Checks whether this machine can serve cards, run Vitis hosts and pack kernels,
and tries each daemon of $POLARIS_SERVER with your TLS files and token. It
changes nothing. The status is 1 only if $POLARIS_SERVER names a daemon that
cannot be used.
)",
    doctor::kDoctorOptions,
    Operands::kNone,
    doctor::Examine};

}  // namespace polaris::cli
