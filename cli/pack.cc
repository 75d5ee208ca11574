// polarisctl pack
#include <openssl/sha.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "pack/languages.h"
#include "pack/layout.h"
#include "pack/link_file.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"

namespace polaris {
namespace pack {
namespace {

using cli::CheckOutput;
using cli::CommandLine;
using cli::Option;
using cli::SaveFile;

constexpr uint64_t kLargestSource = 256 * kMiB;
constexpr uint64_t kLargestLinkFile = kMiB;

constexpr Option kPackOptions[] = {
    {"kernel", "NAME[,NAME]", "A kernel to pack. May be repeated.", 'k'},
    {"output", "FILE", "The xclbin to write.", 'o'},
    {"include", "FOLDER", "Look for headers there. May be repeated.", 'I'},
    {"define", "NAME[=VALUE]", "Define a macro. May be repeated.", 'D'},
    {"std", "STANDARD", "The dialect of C++ (gnu++14, as in Vitis HLS)."},
    {"config", "FILE", "A Vitis link file. May be repeated."},
    {"layout", "u250|u55c", "DDR or HBM (what the link file uses, or u250)."},
};

struct Sources {
  Words native;
  Words opencl;
  // Their text, so that any change to them gives another UUID.
  std::string text;
};

absl::StatusOr<std::string> ReadInput(const std::string& path, uint64_t limit,
                                      const std::string& output) {
  absl::StatusOr<std::string> text = ReadWholeFile(path, limit);
  if (!text.ok()) return Prefixed(text.status(), Quoted(path), ": ");
  if (std::error_code unlike;
      std::filesystem::equivalent(path, output, unlike)) {
    return Invalid("-o would overwrite ", Quoted(path));
  }
  return text;
}

absl::Status AddSource(const std::string& path, const std::string& output,
                       Sources& sources) {
  if (path.starts_with('-')) {
    return Invalid("unknown option ", Quoted(path),
                   "; see `polarisctl pack --help`");
  }
  const std::string extension =
      Normalized(std::filesystem::path(path).extension().string());
  const auto among = [&](const Words& list) {
    return absl::c_linear_search(list, extension);
  };
  if (among({".v", ".sv", ".vhd", ".vhdl", ".xo", ".xml", ".tcl"})) {
    return Invalid(Quoted(path),
                   " belongs to an RTL kernel or one that Vitis "
                   "has compiled, which the emulated device cannot run; pack a "
                   "model of it in C++");
  }
  const bool header = among({".h", ".hh", ".hpp", ".hxx"});
  if (!header && !among({".cpp", ".cc", ".cxx", ".c++", ".c", ".cl"})) {
    return Invalid(Quoted(path),
                   " is not a source: they end in .cpp, .cc, .cxx, .c or .cl");
  }
  ASSIGN_OR_RETURN(const std::string text,
                   ReadInput(path, kLargestSource, output));
  sources.text += text;
  // Makefiles list headers among the prerequisites, and v++ lets them.
  if (header) return absl::OkStatus();
  Words& list = extension == ".cl" ? sources.opencl : sources.native;
  // g++ would read its options from a file after an @.
  const std::string name = path.starts_with('@') ? "./" + path : path;
  if (!absl::c_linear_search(list, name)) list.push_back(name);
  return absl::OkStatus();
}

Words WantedKernels(const CommandLine& line) {
  Words wanted;
  for (const std::string& list : line.GetAll("kernel")) {
    for (const absl::string_view item :
         absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      const std::string name(absl::StripAsciiWhitespace(item));
      if (!absl::c_linear_search(wanted, name)) wanted.push_back(name);
    }
  }
  return wanted;
}

// The wanted kernels, in the order in which they were named.
absl::StatusOr<std::vector<Kernel>> Select(const Compiled& compiled,
                                           const Words& wanted) {
  const std::string others =
      compiled.others.empty()
          ? ""
          : "; the sources define " + absl::StrJoin(compiled.others, ", ");
  if (wanted.empty()) return Invalid("name a kernel with --kernel", others);
  std::vector<Kernel> kernels;
  for (const std::string& name : wanted) {
    const Kernel* found = nullptr;
    for (const Kernel& kernel : compiled.kernels) {
      if (kernel.signature.name != name) continue;
      if (found != nullptr) {
        return Invalid("kernel ", name, " is defined twice: in ", found->source,
                       " and in ", kernel.source);
      }
      found = &kernel;
    }
    if (found == nullptr) {
      return Invalid("there is no kernel ", Quoted(name),
                     " (it cannot be inline, a template or a member)", others);
    }
    kernels.push_back(*found);
  }
  return kernels;
}

// XRT skips loading a UUID that it has, so the UUID follows from the content.
absl::StatusOr<std::string> Assemble(xclbin::Metadata metadata,
                                     const Compiled& compiled,
                                     const Sources& sources) {
  const std::string content =
      xclbin::WritePacked(metadata, compiled.modules) + sources.text;
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(),
         digest);
  std::copy_n(digest, metadata.uuid.size(), metadata.uuid.begin());
  std::string bytes = xclbin::WritePacked(metadata, compiled.modules);
  if (const auto read = xclbin::Read(bytes); !read.ok()) {
    return Prefixed(read.status(), "an xclbin cannot hold this: ");
  }
  return bytes;
}

absl::StatusOr<int> Run(const CommandLine& line) {
  const std::string output = line.Get("output");
  if (line.operands.empty() || output.empty()) {
    return Invalid(
        "name sources and an output, as in `polarisctl pack vadd.cpp "
        "--kernel=vadd -o vadd.xclbin`");
  }
  Sources sources;
  for (const std::string& path : line.operands) {
    RETURN_IF_ERROR(AddSource(path, output, sources));
  }
  RETURN_IF_ERROR(CheckOutput(output));
  LinkSettings settings;
  for (const std::string& path : line.GetAll("config")) {
    ASSIGN_OR_RETURN(const std::string text,
                     ReadInput(path, kLargestLinkFile, output));
    RETURN_IF_ERROR(ParseLinkFile(path, text, settings));
  }
  ASSIGN_OR_RETURN(const Layout* layout,
                   ChooseLayout(line.Get("layout"), settings));
  if (!settings.platform.empty() &&
      !absl::StrContains(settings.platform, layout->name)) {
    settings.ignored.push_back(settings.platform_place);
  }
  for (const std::string& place : settings.ignored) Note("ignored " + place);

  Words flags;
  for (const auto& [name, value] : line.all) {
    if (name != "include" && name != "define") continue;
    flags.insert(flags.end(), {name == "include" ? "-I" : "-D", value});
  }
  ASSIGN_OR_RETURN(const auto compiler, Compiler::Create(std::move(flags)));
  const Words wanted = WantedKernels(line);
  Compiled compiled;
  RETURN_IF_ERROR(CompileNative(*compiler, sources.native,
                                line.Has("std") ? line.Get("std") : "gnu++14",
                                wanted, compiled));
  RETURN_IF_ERROR(CompileOpenCl(*compiler, sources.opencl, wanted, compiled));
  ASSIGN_OR_RETURN(const std::vector<Kernel> kernels, Select(compiled, wanted));
  ASSIGN_OR_RETURN(xclbin::Metadata metadata, Link(kernels, *layout, settings));
  ASSIGN_OR_RETURN(const std::string bytes,
                   Assemble(std::move(metadata), compiled, sources));
  RETURN_IF_ERROR(SaveFile(output, bytes));
  return 0;
}

}  // namespace
}  // namespace pack

const cli::Command cli::kPack = {
    "pack",
    "Turn kernel sources into an xclbin for the emulated device.",
    R"(SOURCE... --kernel=NAME -o FILE [OPTIONS]

Compiles HLS C++ and C with g++, and OpenCL C (.cl) with PoCL. The nk= and sp=
lines of a link file give the kernels their compute units and banks. XRT accepts
the result, but it holds no bitstream, so no card runs it.
)",
    pack::kPackOptions,
    /*wraps_program=*/false,
    pack::Run};

}  // namespace polaris
