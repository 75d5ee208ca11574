#include "pack/pack.h"

#include <openssl/sha.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "pack/languages.h"
#include "pack/layout.h"
#include "pack/link_file.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"

namespace polaris::pack {
namespace {

constexpr uint64_t kLargestSource = 256 * kMiB;
constexpr uint64_t kLargestLinkFile = kMiB;

struct Sources {
  Words native;
  Words opencl;
  // The text of all sources, so that any change to them gives another UUID.
  std::string text;
};

absl::StatusOr<std::string> ReadInput(const std::string& path, uint64_t limit) {
  absl::StatusOr<std::string> text = ReadWholeFile(path, limit);
  if (!text.ok()) return Prefixed(text.status(), Quoted(path), ": ");
  return text;
}

absl::Status AddSource(const std::string& path, Sources& sources) {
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
  ASSIGN_OR_RETURN(const std::string text, ReadInput(path, kLargestSource));
  sources.text += text;
  // Makefiles list headers among the prerequisites, and v++ lets them.
  if (header) return absl::OkStatus();
  Words& list = extension == ".cl" ? sources.opencl : sources.native;
  // g++ would read its options from a file after an @.
  const std::string name = path.starts_with('@') ? "./" + path : path;
  if (!absl::c_linear_search(list, name)) list.push_back(name);
  return absl::OkStatus();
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

}  // namespace

absl::StatusOr<std::string> BuildXclbin(const Options& options) {
  Sources sources;
  for (const std::string& path : options.sources) {
    RETURN_IF_ERROR(AddSource(path, sources));
  }
  LinkSettings settings;
  for (const std::string& path : options.link_files) {
    ASSIGN_OR_RETURN(const std::string text, ReadInput(path, kLargestLinkFile));
    RETURN_IF_ERROR(ParseLinkFile(path, text, settings));
  }
  ASSIGN_OR_RETURN(const Layout* layout,
                   ChooseLayout(options.layout, settings));
  if (!settings.platform.empty() &&
      !absl::StrContains(settings.platform, layout->name)) {
    settings.ignored.push_back(settings.platform_place);
  }
  for (const std::string& place : settings.ignored) Note("ignored " + place);

  ASSIGN_OR_RETURN(const auto compiler,
                   Compiler::Create(options.preprocessor_flags));
  const Words& wanted = options.kernels;
  Compiled compiled;
  RETURN_IF_ERROR(CompileNative(*compiler, sources.native, options.standard,
                                wanted, compiled));
  RETURN_IF_ERROR(CompileOpenCl(*compiler, sources.opencl, wanted, compiled));
  ASSIGN_OR_RETURN(const std::vector<Kernel> kernels, Select(compiled, wanted));
  ASSIGN_OR_RETURN(xclbin::Metadata metadata, Link(kernels, *layout, settings));
  return Assemble(std::move(metadata), compiled, sources);
}

}  // namespace polaris::pack
