// polarisctl pack
#include "pack/pack.h"

#include <filesystem>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"

namespace polaris::cli {
namespace {

constexpr Option kPackOptions[] = {
    {"kernel", "NAME[,NAME]", "A kernel to pack. May be repeated.", 'k'},
    {"output", "FILE", "The xclbin to write.", 'o'},
    {"include", "FOLDER", "Look for headers there. May be repeated.", 'I'},
    {"define", "NAME[=VALUE]", "Define a macro. May be repeated.", 'D'},
    {"std", "STANDARD", "The dialect of C++ (gnu++14, as in Vitis HLS)."},
    {"config", "FILE", "A Vitis link file. May be repeated."},
    {"layout", "u250|u55c", "DDR or HBM (what the link file uses, or u250)."},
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

absl::StatusOr<int> RunPack(const CommandLine& line) {
  const std::string output = line.Get("output");
  if (line.operands.empty() || output.empty()) {
    return Invalid(
        "name sources and an output, as in `polarisctl pack vadd.cpp "
        "--kernel=vadd -o vadd.xclbin`");
  }
  pack::Options options;
  options.sources = line.operands;
  options.kernels = WantedKernels(line);
  options.link_files = line.GetAll("config");
  options.layout = line.Get("layout");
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
  for (const std::string& path : options.link_files) {
    RETURN_IF_ERROR(CheckNotOutput(path, output));
  }
  RETURN_IF_ERROR(CheckOutput(output));
  ASSIGN_OR_RETURN(const std::string bytes, pack::BuildXclbin(options));
  RETURN_IF_ERROR(SaveFile(output, bytes));
  return 0;
}

}  // namespace

const Command kPack = {
    "pack",
    "Turn kernel sources into an xclbin for the emulated device.",
    R"(SOURCE... --kernel=NAME -o FILE [OPTIONS]

Compiles HLS C++ and C with g++, and OpenCL C (.cl) with PoCL. The nk= and sp=
lines of a link file give the kernels their compute units and banks. XRT accepts
the result, but it holds no bitstream, so no card runs it.
)",
    kPackOptions,
    Operands::kSome,
    RunPack};

}  // namespace polaris::cli
