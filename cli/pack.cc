// polarisctl pack
#include "pack/pack.h"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "pack/compiler.h"

namespace polaris::cli {
namespace {

constexpr Option kPackOptions[] = {
    {"kernel", "NAME[,NAME]", "A kernel to pack. May be repeated.", 'k'},
    {"all_kernels", "", "Or pack each void function that is not static."},
    {"output", "FILE", "The xclbin to write.", 'o'},
    {"include", "FOLDER", "Look for headers there. May be repeated.", 'I'},
    {"define", "NAME[=VALUE]", "Define a macro. May be repeated.", 'D'},
    {"std", "STANDARD", "The dialect of C++ (gnu++14, as in Vitis HLS)."},
    {"config", "FILE", "A Vitis link file. May be repeated."},
    {"platform", "NAME", "The card, such as u280 (what the link file needs)."},
    {"layout", "NAME", "Another name for --platform."},
    {"debug", "", "Do not optimise, so that gdb shows every variable."},
    {"sanitize", "", "Check each access to a buffer or an array."},
};

std::vector<std::string> WantedKernels(const CommandLine& line) {
  std::vector<std::string> wanted;
  for (const std::string& list : line.GetAll("kernel")) {
    for (const absl::string_view item :
         absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      const std::string name(absl::StripAsciiWhitespace(item));
      if (!absl::c_linear_search(wanted, name)) wanted.push_back(name);
    }
  }
  return wanted;
}

absl::Status CheckNotOutput(const std::string& input,
                            const std::string& output) {
  std::error_code missing;
  if (!std::filesystem::equivalent(input, output, missing))
    return absl::OkStatus();
  return Invalid("-o would overwrite ", Quoted(input));
}

struct Linking {
  pack::LinkSettings settings;
  std::optional<xclbin::Platform> platform;
};

absl::StatusOr<Linking> ReadLinking(const CommandLine& line) {
  Linking linking;
  std::optional<xclbin::Platform> named;
  for (const auto& [name, value] : line.all) {
    if (name != "platform" && name != "layout") continue;
    const absl::StatusOr<xclbin::Platform> platform =
        xclbin::FindPlatform(value);
    if (!platform.ok()) return Prefixed(platform.status(), "--", name, ": ");
    linking.platform = named = *platform;
  }
  for (const std::string& path : line.GetAll("config")) {
    ASSIGN_OR_RETURN(const auto lines, pack::ReadConfigFile(path));
    for (const pack::Setting& setting : lines) {
      ASSIGN_OR_RETURN(bool used, linking.settings.Add(setting));
      if (setting.key == "platform" || setting.key.ends_with(".platform")) {
        const auto platform = xclbin::FindPlatform(setting.value);
        used = platform.ok() && (!named || named->board == platform->board);
        if (used && !named) linking.platform = *platform;
      }
      if (!used) pack::Note("ignored " + setting.place);
    }
  }
  return linking;
}

absl::StatusOr<int> RunPack(const CommandLine& line) {
  const std::string output = line.Get("output");
  if (line.operands.empty() || output.empty()) {
    return Invalid(
        "name sources and an output, as in `polarisctl pack vadd.cpp "
        "--kernel=vadd -o vadd.xclbin`");
  }
  pack::CompileOptions options;
  options.sources = line.operands;
  options.kernels = WantedKernels(line);
  options.all_kernels = line.Has("all_kernels");
  options.debug = line.Has("debug");
  options.sanitize = line.Has("sanitize");
  pack::AddOptionsOfRun(options);
  if (line.Has("std")) options.standard = line.Get("std");
  for (const auto& [name, value] : line.all) {
    if (name != "include" && name != "define") continue;
    options.preprocessor_flags.push_back(name == "include" ? "-I" : "-D");
    options.preprocessor_flags.push_back(value);
  }
  for (const std::string& path : options.sources) {
    if (path.starts_with('-')) {
      return Invalid("unknown option ", Quoted(path),
                     "; see `polarisctl pack --help`");
    }
    RETURN_IF_ERROR(CheckNotOutput(path, output));
  }
  for (const std::string& path : line.GetAll("config")) {
    RETURN_IF_ERROR(CheckNotOutput(path, output));
  }
  RETURN_IF_ERROR(CheckOutput(output));
  ASSIGN_OR_RETURN(const Linking linking, ReadLinking(line));
  ASSIGN_OR_RETURN(const pack::Compiled compiled, pack::Compile(options));
  ASSIGN_OR_RETURN(
      const std::string bytes,
      pack::BuildXclbin({compiled}, linking.settings, linking.platform));
  RETURN_IF_ERROR(SaveFile(output, bytes));
  return 0;
}

}  // namespace

const Command kPack = {
    "pack",
    "Turn kernel sources into an xclbin for the emulated device.",
    R"(SOURCE... --kernel=NAME -o FILE [OPTIONS]

Compiles HLS C++ and C with g++, and OpenCL C (.cl) with PoCL. The nk=, sp= and
stream_connect= lines of a link file give the kernels their compute units, banks
and streams. XRT accepts the result, but it holds no bitstream, so no card runs
it.
)",
    kPackOptions,
    Operands::kSome,
    RunPack};

}  // namespace polaris::cli
