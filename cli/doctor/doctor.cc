// polarisctl doctor
#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/doctor/finding.h"
#include "cli/layout.h"
#include "server/device/xrt/sysfs.h"
#include "subprocess/private_daemon.h"

namespace polaris::cli {
namespace doctor {
namespace {

constexpr Option kDoctorOptions[] = {
    {"json", "", "Print JSON."},
    {"card", "BDF", "Program this card with XCLBIN, check it and time it."},
    {"report", "FILE", "Where --card writes its report (polaris-report.txt)."}};

std::string AsText(const std::vector<Topic>& topics) {
  std::string lines;
  for (const Topic& topic : topics) {
    absl::StrAppend(&lines, topic.title, topic.ok() ? ": yes\n" : ": no\n");
    for (const auto& [ok, text, next, skipped] : topic.findings) {
      const char* const verdict = ok ? "ok" : "problem";
      absl::StrAppendFormat(&lines, "  %-7s  %s\n",
                            skipped ? "skipped" : verdict, Printable(text));
      if (next.empty()) continue;
      absl::StrAppend(&lines, "           Next: ", Printable(next), "\n");
    }
  }
  return lines;
}

void PrintTopicsAsJson(const std::vector<Topic>& topics) {
  Json report;
  for (const Topic& topic : topics) {
    Json checks;
    for (const auto& [ok, text, next, skipped] : topic.findings) {
      checks.push_back(
          {{"ok", ok}, {"text", text}, {"next", next}, {"skipped", skipped}});
    }
    report["topics"].push_back(
        {{"id", topic.id}, {"ok", topic.ok()}, {"checks", checks}});
  }
  PrintJson(report);
}

void PrintTopics(const CommandLine& line, const std::vector<Topic>& topics) {
  if (line.Has("json")) return PrintTopicsAsJson(topics);
  absl::PrintF("%s", AsText(topics));
}

absl::StatusOr<int> ExamineCard(const CommandLine& line) {
  if (line.operands.size() != 1) {
    return Invalid(
        "--card needs one xclbin for that card, as in `polarisctl "
        "doctor --card=3b:00.1 design.xclbin`");
  }
  ASSIGN_OR_RETURN(const std::string bdf,
                   server::xrt_backend::ParseBdf(line.Get("card")));
  const std::string path =
      line.Has("report") ? line.Get("report") : "polaris-report.txt";
  // Opened first, so that a bad path does not waste a run. An old report stays
  // until the new one is ready.
  if (!std::ofstream(path, std::ios::app)) return CouldNot("write " + path);

  std::vector<Topic> topics = TryCard(bdf, line.operands[0]);
  const bool passed = std::ranges::all_of(topics, &Topic::ok);
  topics.insert(topics.begin(),
                {"serve_cards", "Serve cards", CheckServingCards()});
  PrintTopics(line, topics);
  if (!(std::ofstream(path) << AsText(topics) << std::flush)) {
    return CouldNot("write " + path);
  }
  absl::FPrintF(stderr, "The report is in %s.\n", Printable(path));
  return passed ? 0 : 1;
}

absl::StatusOr<int> Examine(const CommandLine& line) {
  if (line.Has("card")) return ExamineCard(line);
  if (!line.operands.empty() || line.Has("report")) {
    return Invalid("an xclbin and --report are only for --card=BDF");
  }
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
  PrintTopics(line, topics);
  return UserNamesDaemons() && !topics.back().ok() ? 1 : 0;
}

}  // namespace
}  // namespace doctor

const Command kDoctor = {
    "doctor",
    "Say what this machine can do, and how to get what it lacks.",
    R"([OPTIONS] [--card=BDF XCLBIN]

Checks whether this machine can serve cards, run Vitis hosts and pack kernels,
and tries each daemon of $POLARIS_SERVER with your TLS files and token. It
changes nothing. The status is 1 only if $POLARIS_SERVER names a daemon that
cannot be used.

With --card it programs a card with any xclbin that was built for it, runs the
checks that every device must pass and a short benchmark, and writes a report.
Stop the daemon first. The status is 1 if a check fails.
)",
    doctor::kDoctorOptions,
    Operands::kSome,
    doctor::Examine};

}  // namespace polaris::cli
