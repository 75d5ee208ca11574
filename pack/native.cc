#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "pack/dwarf.h"
#include "pack/entry_point.h"
#include "pack/headers.h"
#include "pack/languages.h"
#include "pack/rewriter.h"
#include "pack/signature.h"
#include "xclbin/limits.h"

namespace polaris::pack {
namespace {

bool IsC(const std::string& source) { return absl::EndsWith(source, ".c"); }

// Starts the code that the packer adds to a preprocessed source.
constexpr char kOwnCodeMarker[] = "\n# 1 \"<entry point>\"\n";

// The headers that the worker must have its own way with.
constexpr const char* kOwnHeaders[] = {
    "hls_stream.h", "hls_streamofblocks.h", "hls_directio.h",
    "hls_task.h",   "hls_np_channel.h",     "hls_math.h"};

// For a source that has been preprocessed, or else for the file itself.
Words Dialect(const std::string& source, const std::string& standard,
              bool preprocessed) {
  if (IsC(source)) return {"-x", preprocessed ? "cpp-output" : "c"};
  // Without the first macro, AMD's headers want a library that only Vitis has.
  return {"-x", preprocessed ? "c++-cpp-output" : "c++", "-std=" + standard,
          "-DHLS_NO_XIL_FPO_LIB", "-DPOLARIS_KERNEL"};
}

// Even a plain build has line numbers, for messages and profilers.
Words DebugFlags(const CompileOptions& options) {
  if (options.debug) return {"-O0", "-g"};
  return {options.sanitize ? "-O1" : "-O2", "-g1",
          // Otherwise a store can get the line that computed its value.
          "-fno-tree-ter",
          // These would merge like code of different lines.
          "-fno-crossjumping", "-fno-tree-tail-merge", "-fno-code-hoisting",
          "-fno-ipa-icf",
          // The same sources give the same file, wherever they are.
          absl::StrCat("-fdebug-prefix-map=",
                       std::filesystem::current_path().string(), "=.")};
}

// This form of AddressSanitizer needs no library, and calls a function for each
// access. The other check finds an overrun of one row, or of one member.
Words SanitizerFlags() {
  return {"-fsanitize=kernel-address,bounds",
          absl::StrCat("-fasan-shadow-offset=", xclbin::kShadowAddress),
          "--param=asan-stack=1",
          "--param=asan-globals=1",
          "--param=asan-instrumentation-with-call-threshold=0",
          "-fno-common"};
}

// As hardware does, integers wrap, pointers alias and loops may never end. A
// large array on the stack must not jump over the stack's guard.
Words CodeFlags(int compiler_version) {
  return Join({{"-c", "-w", "-Wno-psabi", "-fno-gnu-unique", "-fPIC", "-fwrapv",
                "-fno-strict-aliasing", "-fno-aggressive-loop-optimizations",
                "-ffp-contract=off", "-fstack-clash-protection",
                "-fstack-protector-strong", "-fvisibility=hidden",
                "-ffunction-sections", "-fdata-sections"},
               // HLS code often lacks a `return`, and the function then just
               // returns. g++ assumes that it never gets there, unless it is to
               // check its other assumptions of that kind, and not this one.
               {"-fsanitize=unreachable", "-fno-sanitize=return",
                "-fsanitize-undefined-trap-on-error"},
               // Older ones lack the option, and make no such assumption.
               compiler_version >= 10 ? Words{"-fno-finite-loops"} : Words{}});
}

// What no kernel reaches is dropped, such as a test bench. The rest must be
// defined, and must not give way to a name in the worker's libraries.
// Dropped code keeps its line numbers, at address 0, so the rest lies far
// above.
Words LinkFlags() {
  return {"-shared", "-pthread",
          "-Wl,--gc-sections,--no-undefined,-Bsymbolic,--build-id",
          "-Wl,-Ttext-segment=0x10000000"};
}

struct Object {
  std::string source;
  std::string path;
  Words kernels;
  bool uses_hls_math = false;
};

// Which of the functions is the kernel, or null. It may wrap a helper of its
// own name, so C linkage counts most, and then being global.
absl::StatusOr<const Function*> FindKernel(
    const std::vector<Function>& functions, const std::string& name) {
  const auto rank = [&](const Function& function) {
    if (function.name != name || function.full_name.starts_with("::std::") ||
        function.full_name.starts_with("::hls::")) {
      return 0;
    }
    return function.c_linkage ? 3 : function.full_name == "::" + name ? 2 : 1;
  };
  const auto best = std::ranges::max_element(functions, {}, rank);
  if (best == functions.end() || rank(*best) == 0) return nullptr;
  if (std::ranges::count(functions, rank(*best), rank) > 1) {
    return Invalid(best->file,
                   " has several functions of that name; make the "
                   "kernel extern \"C\"");
  }
  return &*best;
}

// If the source defines that kernel, adds it and returns its entry point.
absl::StatusOr<std::string> AddKernel(const std::string& name,
                                      const std::string& source,
                                      const std::string& preprocessed,
                                      const std::vector<Function>& functions,
                                      Compiled& compiled) {
  ASSIGN_OR_RETURN(const Function* function, FindKernel(functions, name));
  if (function == nullptr) return "";
  ASSIGN_OR_RETURN(Kernel kernel,
                   DescribeFunction(*function, preprocessed, compiled.notes));
  const bool overloaded = absl::c_any_of(functions, [&](const Function& other) {
    return &other != function &&
           (other.full_name == function->full_name ||
            other.full_name.starts_with(function->full_name + "<"));
  });
  std::string entry = IsC(source)
                          ? EntryInC(*function, kernel.signature)
                          : EntryInCpp(*function, kernel.signature, overloaded);
  compiled.kernels.push_back(std::move(kernel));
  return entry;
}

// A source, or one of AMD's headers, may reach another hls_stream.h beside it.
// Ours have the same guards, so then they are included first.
absl::StatusOr<std::string> PreprocessSource(Compiler& compiler,
                                             const std::string& source,
                                             const std::string& standard) {
  Words words =
      Join({Dialect(source, standard, /*preprocessed=*/false), {"-w"}});
  ASSIGN_OR_RETURN(std::string text, compiler.Preprocess(source, words));
  ASSIGN_OR_RETURN(const std::filesystem::path own, OwnHeaders());
  const std::set<std::string> files = FilesIn(text);
  const size_t plain = words.size();
  for (const char* header : kOwnHeaders) {
    const auto is_other = [&](const std::filesystem::path& file) {
      return file.filename() == header && file != own / header;
    };
    // Ours of this name includes AMD's.
    if (absl::string_view(header) == "hls_math.h" &&
        files.contains(own / header)) {
      continue;
    }
    if (absl::c_any_of(files, is_other)) {
      words.insert(words.end(), {"-include", own / header});
    }
  }
  if (words.size() == plain) return text;
  return compiler.Preprocess(source, words);
}

// Returns the object file of preprocessed text and its entry points.
absl::StatusOr<std::string> CompileText(Compiler& compiler,
                                        const std::string& source,
                                        const std::string& text,
                                        const std::string& entries,
                                        const CompileOptions& options) {
  ASSIGN_OR_RETURN(const int version, compiler.Version());
  const Words words =
      Join({Dialect(source, options.standard, /*preprocessed=*/true),
            CodeFlags(version), DebugFlags(options),
            options.sanitize ? SanitizerFlags() : Words()});
  ASSIGN_OR_RETURN(
      const std::string file,
      compiler.WriteTemporary(
          ".i", absl::StrCat(text, kOwnCodeMarker,
                             IsC(source) ? "" : CppAdapters(), entries)));
  return compiler.Make(source, Join({words, {file}}));
}

absl::StatusOr<std::vector<Function>> FunctionsOf(Compiler& compiler,
                                                  const std::string& source,
                                                  const std::string& text,
                                                  const Words& words) {
  ASSIGN_OR_RETURN(const std::string file, compiler.WriteTemporary(".i", text));
  ASSIGN_OR_RETURN(const std::string library,
                   compiler.Make(source, Join({words,
                                               {"-O0", "-g", "-fPIC", "-shared",
                                                "-Wno-psabi", file}})));
  return ReadFunctions(library);
}

// A kernel may only pass a stream on, and the compiler then knows nothing of
// its words. So such a source is described again, with code that needs them.
absl::StatusOr<std::vector<Function>> DescribeSource(
    Compiler& compiler, const std::string& source,
    const std::string& preprocessed, const CompileOptions& options) {
  const Words dialect =
      Dialect(source, options.standard, /*preprocessed=*/true);
  ASSIGN_OR_RETURN(std::vector<Function> functions,
                   FunctionsOf(compiler, source, preprocessed, dialect));
  std::string probes;
  for (const std::string& name : options.kernels) {
    const Function* const kernel =
        FindKernel(functions, name).value_or(nullptr);
    if (kernel != nullptr &&
        absl::c_any_of(kernel->parameters,
                       [](const auto& each) { return each.is_incomplete; })) {
      probes += ProbeOfTypes(*kernel);
    }
  }
  if (probes.empty()) return functions;
  return FunctionsOf(compiler, source,
                     absl::StrCat(preprocessed, kOwnCodeMarker, probes),
                     Join({dialect, {"-w"}}));
}

// Compiles twice: to learn the signatures, and then with their entry points.
absl::StatusOr<Object> CompileSource(Compiler& compiler,
                                     const std::string& source,
                                     const CompileOptions& options,
                                     Compiled& compiled) {
  ASSIGN_OR_RETURN(const std::string preprocessed,
                   PreprocessSource(compiler, source, options.standard));
  ASSIGN_OR_RETURN(const std::vector<Function> functions,
                   DescribeSource(compiler, source, preprocessed, options));
  for (const Function& function : functions) {
    if (!function.returns_value && !function.name.starts_with('_') &&
        std::filesystem::path(function.file).filename() ==
            std::filesystem::path(source).filename()) {
      compiled.others.push_back(function.name);
    }
  }
  Object object{
      source, "", {}, absl::StrContains(preprocessed, "/hls_math.h\"")};
  std::string entries;
  for (const std::string& name : options.kernels) {
    const absl::StatusOr<std::string> entry =
        AddKernel(name, source, preprocessed, functions, compiled);
    if (!entry.ok())
      return Prefixed(entry.status(), "cannot pack ", name, ": ");
    if (!entry->empty()) object.kernels.push_back(name);
    entries += *entry;
  }
  ASSIGN_OR_RETURN(object.path, CompileText(compiler, source,
                                            RewriteForEmulation(preprocessed),
                                            entries, options));
  return object;
}

// Vitis builds each kernel by itself, so two kernels may have helpers of one
// name. From an archive, each gets only the sources that it needs, and those
// with no kernel come before those of other kernels.
absl::StatusOr<std::string> Archive(Compiler& compiler,
                                    const std::vector<Object>& objects) {
  Words helpers;
  Words kernels;
  for (const Object& object : objects) {
    (object.kernels.empty() ? helpers : kernels).push_back(object.path);
  }
  // The archive would silently pick the first of two definitions.
  if (helpers.size() > 1 && !kernels.empty()) {
    RETURN_IF_ERROR(compiler
                        .Make("the set of sources with no kernel",
                              Join({{"-r", "-nostdlib"}, helpers}))
                        .status());
  }
  std::string archive = compiler.Temporary(".a");
  ASSIGN_OR_RETURN(
      const bool archived,
      Compiler::Run(Join({{"ar", "rcs", archive}, helpers, kernels})));
  if (!archived) return absl::InternalError("ar failed");
  return archive;
}

// Returns what else a module is linked with.
absl::StatusOr<Words> SanitizerSupport(Compiler& compiler) {
  ASSIGN_OR_RETURN(const std::filesystem::path own, OwnHeaders());
  ASSIGN_OR_RETURN(
      const std::string object,
      compiler.Make("the sanitizer",
                    {"-x", "c++", "-c", "-O2", "-fPIC", "-w",
                     "-fvisibility=hidden", own / "polaris_hls/sanitizer.h"}));
  return Words{object, "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"};
}

}  // namespace

absl::Status CompileNative(Compiler& compiler, const Words& sources,
                           const CompileOptions& options, Compiled& compiled) {
  if (sources.empty()) return absl::OkStatus();
  std::vector<Object> objects(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    ASSIGN_OR_RETURN(objects[i],
                     CompileSource(compiler, sources[i], options, compiled));
  }
  ASSIGN_OR_RETURN(const std::string archive, Archive(compiler, objects));
  Words support;
  if (options.sanitize) {
    ASSIGN_OR_RETURN(support, SanitizerSupport(compiler));
  }
  for (const Object& object : objects) {
    if (object.kernels.empty()) continue;
    const absl::StatusOr<std::string> library = compiler.Make(
        object.source, Join({LinkFlags(), {object.path, archive}, support}));
    if (!library.ok() && object.uses_hls_math) {
      return Invalid(library.status().message(),
                     "; if a function of hls:: is missing, note that for "
                     "integers hls_math.h has only abs, fabs, fmax and fmin");
    }
    RETURN_IF_ERROR(library.status());
    ASSIGN_OR_RETURN(std::string code,
                     ReadWholeFile(*library, xclbin::kMaxFileSize));
    compiled.modules.push_back({xclbin::Module::Language::kNative,
                                xclbin::ThisMachine(),
                                object.kernels,
                                std::move(code),
                                {options.debug, options.sanitize}});
  }
  return absl::OkStatus();
}

}  // namespace polaris::pack
