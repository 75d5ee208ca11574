// polarisctl: finds the command, and reports how it ended.
#include <cstdio>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "pack/vitis/tools.h"

namespace polaris::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;
const Command* const kCommands[] = {
    &kRun,     &kPack,   &kHlsHeaders, &kDevices, &kTop,  &kEndSession,
    &kInspect, &kLaunch, &kFault,      &kDoctor,  &kBench};

int Complain(absl::string_view message, int status) {
  absl::FPrintF(stderr, "polarisctl: %s\n", Printable(message));
  return status;
}

void PrintOverview(FILE* out) {
  absl::FPrintF(out, "Usage: polarisctl COMMAND [--help]\n\n");
  for (const Command* command : kCommands) {
    absl::FPrintF(out, "  %-12s %s\n", command->name, command->summary);
  }
  absl::FPrintF(out,
                "\nPOLARIS_SERVER names the daemon: HOST:PORT or unix:PATH. "
                "The default is\nlocalhost:7410.\n");
}

void PrintHelp(const Command& command) {
  absl::PrintF("Usage: polarisctl %s %s\nOptions:\n", command.name,
               command.help);
  for (const Option& option : command.options) {
    const std::string letter =
        option.letter == '\0' ? "" : absl::StrFormat("-%c, ", option.letter);
    absl::PrintF("  %-25s %s\n",
                 absl::StrCat(letter, "--", option.name,
                              option.value.empty() ? "" : "=", option.value),
                 option.help);
  }
}

int Execute(const Command& command, std::span<const std::string> words) {
  const absl::StatusOr<CommandLine> line = CommandLine::Parse(
      words, command.options, command.operands == Operands::kProgram);
  if (!line.ok()) {
    return Complain(absl::StrCat(line.status().message(), "; see `polarisctl ",
                                 command.name, " --help`"),
                    kMisused);
  }
  if (line->Has("help")) {
    PrintHelp(command);
    return 0;
  }
  if (command.operands == Operands::kNone && !line->operands.empty()) {
    return Complain("unexpected argument " + Quoted(line->operands[0]),
                    kFailed);
  }
  try {
    const absl::StatusOr<int> status = command.run(*line);
    return status.ok() ? *status : Complain(status.status().message(), kFailed);
  } catch (const std::exception& error) {
    return Complain(error.what(), kFailed);
  }
}

int ActAs(const pack::vitis::Tool& tool, std::span<const std::string> words) {
  absl::Status status;
  try {
    status = tool.run({tool.name, words, SaveFile});
  } catch (const std::exception& error) {
    status = absl::UnknownError(error.what());
  }
  if (status.ok()) return 0;
  return Complain(absl::StrCat(tool.name, ": ", status.message()), kFailed);
}

int Main(const std::string& name, std::span<const std::string> words) {
  for (const pack::vitis::Tool& tool : pack::vitis::Tools()) {
    if (tool.name == name) return ActAs(tool, words);
  }
  if (words.empty()) {
    PrintOverview(stderr);
    return kMisused;
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    PrintOverview(stdout);
    return 0;
  }
  if (words[0] == "--version") {
    absl::PrintF("polarisctl %s\n", kVersion);
    return 0;
  }
  for (const Command* command : kCommands) {
    if (command->name == words[0]) return Execute(*command, words.subspan(1));
  }
  return Complain(absl::StrCat("unknown command ", Quoted(words[0]),
                               "; see `polarisctl --help`"),
                  kMisused);
}

}  // namespace
}  // namespace polaris::cli

int main(int argc, char** argv) {
  const int status =
      polaris::cli::Main(std::filesystem::path(argv[0]).filename(),
                         std::vector<std::string>(argv + 1, argv + argc));
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return status;
  return polaris::cli::Complain("cannot write to standard output",
                                polaris::cli::kFailed);
}
