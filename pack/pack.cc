#include "pack/pack.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/kernel_build.h"
#include "base/status.h"
#include "base/text.h"
#include "pack/compile_cache.h"
#include "pack/headers.h"
#include "pack/languages.h"
#include "pack/linker.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"

namespace polaris::pack {
namespace {

constexpr uint64_t kLargestSource = 256 * kMiB;

struct Sources {
  Words native;
  Words opencl;
  // The text of all sources.
  std::string text;
};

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
  const absl::StatusOr<std::string> text = ReadWholeFile(path, kLargestSource);
  if (!text.ok()) return Prefixed(text.status(), Quoted(path), ": ");
  sources.text += *text;
  // Makefiles list headers among the prerequisites, and v++ lets them.
  if (header) return absl::OkStatus();
  Words& list = extension == ".cl" ? sources.opencl : sources.native;
  // g++ would read its options from a file after an @.
  const std::string name = path.starts_with('@') ? "./" + path : path;
  if (!absl::c_linear_search(list, name)) list.push_back(name);
  return absl::OkStatus();
}

absl::Status DefinedTwice(const Kernel& first, const Kernel& second) {
  return Invalid("kernel ", first.signature.name, " is defined twice: in ",
                 first.source, " and in ", second.source);
}

// The wanted kernels, in the order in which they were named.
absl::StatusOr<std::vector<Kernel>> Select(const Compiled& compiled,
                                           const Words& wanted) {
  const std::string others =
      compiled.others.empty()
          ? ""
          : "; the sources define " + absl::StrJoin(compiled.others, ", ");
  if (wanted.empty()) {
    if (!compiled.kernels.empty()) return compiled.kernels;
    return Invalid("name a kernel with --kernel", others);
  }
  std::vector<Kernel> kernels;
  for (const std::string& name : wanted) {
    const Kernel* found = nullptr;
    for (const Kernel& kernel : compiled.kernels) {
      if (kernel.signature.name != name) continue;
      if (found != nullptr) return DefinedTwice(*found, kernel);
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

// Our headers come before the user's folders, and AMD's after them.
absl::StatusOr<Words> WithHeaderFolders(const Words& flags) {
  ASSIGN_OR_RETURN(const std::filesystem::path own, OwnHeaders());
  ASSIGN_OR_RETURN(const std::filesystem::path amd, FindAmdHeaders());
  return Join(
      {{"-I", own}, flags, amd.empty() ? Words() : Words{"-idirafter", amd}});
}

CompileCache CacheFor(const CompileOptions& options, const Words& flags) {
  std::set<std::string> folders;
  for (const std::string& source : options.sources) {
    folders.insert(std::filesystem::absolute(source).parent_path());
  }
  for (size_t i = 1; i < flags.size(); ++i) {
    if (flags[i - 1] == "-I") folders.insert(flags[i]);
  }
  const std::string switches =
      absl::StrCat(options.all_opencl_kernels, options.debug, options.sanitize);
  return {Join({options.sources,
                {"-k"},
                options.kernels,
                {"--"},
                flags,
                {options.standard, switches}}),
          folders};
}

absl::StatusOr<Compiled> CompileOrReuse(const CompileOptions& options) {
  Sources sources;
  for (const std::string& path : options.sources) {
    RETURN_IF_ERROR(AddSource(path, sources));
  }
  ASSIGN_OR_RETURN(const Words flags,
                   WithHeaderFolders(options.preprocessor_flags));
  const CompileCache cache = CacheFor(options, flags);
  const std::string digest = DigestOf(sources.text);
  if (std::optional<Compiled> kept = cache.Find();
      kept && kept->digest == digest) {
    return *std::move(kept);
  }
  ASSIGN_OR_RETURN(const auto compiler, Compiler::Create(flags));
  Compiled compiled;
  compiled.digest = digest;
  RETURN_IF_ERROR(CompileNative(*compiler, sources.native, options, compiled));
  RETURN_IF_ERROR(CompileOpenCl(*compiler, sources.opencl, options, compiled));
  if (options.all_kernels && options.kernels.empty() &&
      !compiled.others.empty()) {
    CompileOptions named = options;
    named.kernels = compiled.others;
    return CompileOrReuse(named);
  }
  ASSIGN_OR_RETURN(compiled.kernels, Select(compiled, options.kernels));
  cache.Keep(compiled, compiler->files_read());
  return compiled;
}

}  // namespace

void AddOptionsOfRun(CompileOptions& options) {
  options.debug |= RunWantsDebug();
  options.sanitize |= RunWantsSanitizer();
}

absl::StatusOr<Compiled> Compile(const CompileOptions& options) {
  ASSIGN_OR_RETURN(Compiled compiled, CompileOrReuse(options));
  for (const std::string& note : compiled.notes) Note(note);
  if (options.sanitize &&
      absl::c_any_of(compiled.modules, [](const auto& each) {
        return each.language == xclbin::Module::Language::kOpenCl;
      })) {
    Note("--sanitize checks C++ and C, and not OpenCL C");
  }
  return compiled;
}

absl::StatusOr<std::string> BuildXclbin(
    const std::vector<Compiled>& objects, const LinkSettings& settings,
    const std::optional<xclbin::Platform>& platform) {
  std::vector<Kernel> kernels;
  xclbin::PackedCode code;
  std::string digests;
  for (const Compiled& object : objects) {
    for (const Kernel& kernel : object.kernels) {
      for (const Kernel& earlier : kernels) {
        if (earlier.signature.name != kernel.signature.name) continue;
        return DefinedTwice(earlier, kernel);
      }
      kernels.push_back(kernel);
    }
    code.modules.insert(code.modules.end(), object.modules.begin(),
                        object.modules.end());
    digests += object.digest;
  }
  ASSIGN_OR_RETURN(
      xclbin::Metadata metadata,
      Link(kernels, platform.value_or(ChoosePlatform(settings)), settings));
  ASSIGN_OR_RETURN(code.links, JoinStreams(kernels, metadata, settings));

  // XRT skips loading a UUID that it has, so the UUID follows from the content.
  std::copy_n(DigestOf(xclbin::WritePacked(metadata, code) + digests).begin(),
              metadata.uuid.size(), metadata.uuid.begin());
  std::string bytes = xclbin::WritePacked(metadata, code);
  if (const auto read = xclbin::Read(bytes); !read.ok()) {
    return Prefixed(read.status(), "an xclbin cannot hold this: ");
  }
  return bytes;
}

}  // namespace polaris::pack
