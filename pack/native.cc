#include <algorithm>
#include <filesystem>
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
#include "pack/languages.h"
#include "pack/pragmas.h"
#include "xclbin/limits.h"
#include "xclbin/scalar_kind.h"

namespace polaris::pack {
namespace {

bool IsC(const std::string& source) { return absl::EndsWith(source, ".c"); }

// Without that macro, AMD's headers want a library that comes only with Vitis.
Words Dialect(const std::string& source, const std::string& standard) {
  return IsC(source)
             ? Words{"-x", "c"}
             : Words{"-x", "c++", "-std=" + standard, "-DHLS_NO_XIL_FPO_LIB"};
}

// As hardware does, integers wrap, pointers alias and loops may never end. A
// large array on the stack must not jump over the stack's guard.
Words CodeFlags(int compiler_version) {
  return Join(
      {{"-c", "-O2", "-w", "-fPIC", "-fwrapv", "-fno-strict-aliasing",
        "-fno-aggressive-loop-optimizations", "-ffp-contract=off",
        "-fstack-clash-protection", "-fstack-protector-strong",
        "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections"},
       // HLS code often lacks a `return`, and the function then just returns.
       // g++ assumes that it never gets there, unless it is to check its other
       // assumptions of that kind, and not this one.
       {"-fsanitize=unreachable", "-fno-sanitize=return",
        "-fsanitize-undefined-trap-on-error"},
       // Older ones lack the option, and make no such assumption.
       compiler_version >= 10 ? Words{"-fno-finite-loops"} : Words{}});
}

// What no kernel reaches is dropped, such as a test bench. The rest must be
// defined, and must not give way to a name in the worker's libraries.
Words LinkFlags() {
  return {"-shared", "-s", "-pthread",
          "-Wl,--gc-sections,--no-undefined,-Bsymbolic"};
}

absl::Status CheckCallable(const Function& function,
                           const std::vector<Interface>& interfaces) {
  if (function.returns_value || function.variadic) {
    return Invalid("a kernel returns void and has a fixed list of arguments");
  }
  for (const Interface& interface : interfaces) {
    if (interface.mode == "ap_ctrl_none") {
      return Invalid(
          "it is free-running (ap_ctrl_none), and the emulated "
          "device runs only kernels that a host starts");
    }
  }
  return absl::OkStatus();
}

absl::Status AddParameter(const Function::Parameter& given,
                          const std::vector<Interface>& interfaces,
                          Kernel& kernel) {
  using Shape = Function::Parameter::Shape;
  const size_t index = kernel.ports.size();
  xclbin::Parameter parameter{
      .name = given.name.empty() ? absl::StrCat("arg", index) : given.name,
      .type = given.type};
  const std::string argument =
      absl::StrCat("argument ", index, " (", parameter.name, ")");
  bool stream = given.shape == Shape::kStream;
  bool memory = given.shape == Shape::kMemory;
  std::string bundle = "gmem";
  for (const Interface& interface : interfaces) {
    if (interface.port != parameter.name) continue;
    stream |= interface.mode == "axis";
    if (interface.mode != "m_axi") continue;
    memory |= given.shape == Shape::kReference;
    if (!interface.bundle.empty()) bundle = interface.bundle;
  }
  if (stream) {
    return Invalid(argument,
                   " is a stream, and the emulated device has no "
                   "streams between kernels; pack one kernel that calls the "
                   "stages in turn");
  }
  if (given.shape == Shape::kIndirect) {
    return Invalid(
        argument, " has the type ", given.type,
        ", which a host cannot pass; use a value or a plain pointer");
  }
  std::vector<std::string>& ports = kernel.ports.emplace_back();
  if (memory) {
    parameter.kind = xclbin::Parameter::Kind::kBuffer;
    ports.push_back("m_axi_" + bundle);
  } else if (given.size == 0 || given.size > xclbin::kMaxRegisterBytes) {
    return Invalid(argument, " is a value of ", given.size,
                   " bytes, which no register holds; pass a pointer");
  } else {
    parameter.size = given.size;
    parameter.kind = xclbin::ScalarKind(given.type, parameter.size);
    if (given.shape == Shape::kReference &&
        !absl::StartsWith(given.type, "const ")) {
      Note(
          absl::StrCat(kernel.signature.name, ": ", argument,
                       " is a reference, so it is passed by value and the "
                       "host cannot read it back; `#pragma HLS interface m_axi "
                       "port=",
                       parameter.name, "` makes it a buffer"));
    }
  }
  kernel.signature.parameters.push_back(std::move(parameter));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> DescribeFunction(const Function& function,
                                        const std::string& preprocessed) {
  const std::vector<Interface> interfaces =
      ReadInterfaces(preprocessed, function);
  RETURN_IF_ERROR(CheckCallable(function, interfaces));
  Kernel kernel;
  kernel.signature.name = function.name;
  kernel.source = absl::StrCat(function.file, ":", function.line);
  for (const Function::Parameter& parameter : function.parameters) {
    RETURN_IF_ERROR(AddParameter(parameter, interfaces, kernel));
  }
  return kernel;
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
  ASSIGN_OR_RETURN(Kernel kernel, DescribeFunction(*function, preprocessed));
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

// Compiles twice: to learn the signatures, and then with their entry points.
absl::StatusOr<Object> CompileSource(Compiler& compiler,
                                     const std::string& source,
                                     const Words& dialect, const Words& wanted,
                                     Compiled& compiled) {
  ASSIGN_OR_RETURN(const std::string preprocessed,
                   compiler.Preprocess(source, Join({dialect, {"-w"}})));
  ASSIGN_OR_RETURN(
      const std::string described,
      compiler.Make(
          source, Join({dialect, {"-O0", "-g", "-fPIC", "-shared", source}})));
  ASSIGN_OR_RETURN(const int version, compiler.Version());
  ASSIGN_OR_RETURN(const std::vector<Function> functions,
                   ReadFunctions(described));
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
  for (const std::string& name : wanted) {
    const absl::StatusOr<std::string> entry =
        AddKernel(name, source, preprocessed, functions, compiled);
    if (!entry.ok())
      return Prefixed(entry.status(), "cannot pack ", name, ": ");
    if (!entry->empty()) object.kernels.push_back(name);
    entries += *entry;
  }
  ASSIGN_OR_RETURN(const std::string entry_file,
                   compiler.WriteTemporary("-entry", entries));
  ASSIGN_OR_RETURN(
      object.path,
      compiler.Make(source, Join({dialect,
                                  CodeFlags(version),
                                  {"-include", source, entry_file}})));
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

}  // namespace

absl::Status CompileNative(Compiler& compiler, const Words& sources,
                           const std::string& standard, const Words& wanted,
                           Compiled& compiled) {
  if (sources.empty()) return absl::OkStatus();
  std::vector<Object> objects(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    ASSIGN_OR_RETURN(objects[i], CompileSource(compiler, sources[i],
                                               Dialect(sources[i], standard),
                                               wanted, compiled));
  }
  ASSIGN_OR_RETURN(const std::string archive, Archive(compiler, objects));
  for (const Object& object : objects) {
    if (object.kernels.empty()) continue;
    const absl::StatusOr<std::string> library = compiler.Make(
        object.source, Join({LinkFlags(), {object.path, archive}}));
    if (!library.ok() && object.uses_hls_math) {
      return Invalid(library.status().message(),
                     "; hls_math.h's functions of float and double are in a "
                     "library of Vitis, so use those of <cmath> unless "
                     "__SYNTHESIS__ is defined");
    }
    RETURN_IF_ERROR(library.status());
    ASSIGN_OR_RETURN(std::string code,
                     ReadWholeFile(*library, xclbin::kMaxFileSize));
    compiled.modules.push_back({xclbin::Module::Language::kNative,
                                xclbin::ThisMachine(), object.kernels,
                                std::move(code)});
  }
  return absl::OkStatus();
}

}  // namespace polaris::pack
