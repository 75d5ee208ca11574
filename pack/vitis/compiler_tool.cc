// The stand-in for v++.
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "pack/pack.h"
#include "pack/vitis/options.h"
#include "pack/vitis/tools.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"

namespace polaris::pack::vitis {
namespace {

constexpr ToolOption kCompilerOptions[] = {
    {"compile", kNothing, 'c'},
    {"link", kNothing, 'l'},
    {"package", kNothing, 'p'},
    {"help", kNothing, 'h'},
    {"version", kNothing, 'v'},
    {"target", kValue, 't'},
    {"platform", kValue, 'f'},
    {"xdevice"},
    {"kernel", kValue, 'k'},
    {"output", kValue, 'o'},
    {"include", kValue, 'I'},
    {"define", kValue, 'D'},
    {"config"},
    {kOperand},
    {"std"},
    {"xp"},
    {"advanced.prop"},
    {"temp_dir"},
    {"package.out_dir"},
    {"nk"},
    {"sp"},
    {"sc"},
    {"connectivity.nk"},
    {"connectivity.sp"},
    {"connectivity.sc"},
    {"connectivity.stream_connect"},
    {"connectivity.connect"},

    // The rest matter only to hardware, or to Vitis's reports.
    {"debug", kNothing, 'g'},
    {"save-temps", kNothing, 's'},
    {"jobs", kValue, 'j'},
    {"optimize", kValue, 'O'},
    {"report_level", kValue, 'R'},
    {"report", kValue, 'r'},
    {"export_archive", kNothing},
    {"export_script", kNothing},
    {"list_steps", kNothing},
    {"no_ip_cache", kNothing},
    {"debug.list_ports", kNothing},
    {"debug.aie", kNothing},
    {"package.defer_aie_run", kNothing},
    {"package.enable_aie_debug", kNothing},
    {"package.no_image", kNothing},
    {"board_connection"},
    {"custom_script"},
    {"dk"},
    {"freqhz"},
    {"from_step"},
    {"interactive"},
    {"kernel_frequency"},
    {"log_dir"},
    {"max_memory_ports"},
    {"memory_port_data_width"},
    {"message_rules"},
    {"messagedb"},
    {"messagerules"},
    {"mode"},
    {"part"},
    {"profile_kernel"},
    {"remote_ip_cache"},
    {"report_dir"},
    {"reuse_bit"},
    {"reuse_impl"},
    {"slr"},
    {"sys_config"},
    {"to_step"},
    {"trace_memory"},
    {"user_board_repo_paths"},
    {"user_ip_repo_paths"},
    {"work_dir"},
    {"connectivity.slr"},
    {"connectivity.region"},
    {"connectivity.noc."},
    {"advanced.misc"},
    {"advanced.param"},
    {"aie."},
    {"clock."},
    {"debug."},
    {"drc."},
    {"hls."},
    {"linkhook."},
    {"package."},
    {"profile."},
    {"vivado."},
};

constexpr char kCompilerHelp[] =
    R"(This v++ is polarisctl's stand-in, for the target sw_emu.

  v++ -c -t sw_emu --platform NAME -k KERNEL -o FILE.xo SOURCE...
  v++ -l -t sw_emu --platform NAME [--config FILE] -o FILE.xclbin FILE.xo...
  v++ -p -t sw_emu --platform NAME -o FILE.xclbin LINKED.xclbin

See reference/vitis-tools.md in the manual.
)";

// Config files may name others.
constexpr int kDeepestConfig = 8;

// Replaces each --config by the lines of its file.
absl::Status AddSettings(const std::vector<Setting>& given, int depth,
                         std::vector<Setting>& all) {
  for (const Setting& setting : given) {
    if (setting.key != "config") {
      all.push_back(setting);
      continue;
    }
    if (depth == kDeepestConfig) {
      return Invalid(setting.place, ": config files are nested more than ",
                     kDeepestConfig, " deep");
    }
    ASSIGN_OR_RETURN(std::vector<Setting> lines, ReadConfigFile(setting.value));
    for (Setting& line : lines) {
      if (FindOption(kCompilerOptions, line.key) != nullptr) continue;
      // Files that were joined have plain options under another's section.
      const std::string plain = line.key.substr(line.key.find('.') + 1);
      line.key = FindOption(kCompilerOptions, plain) ? plain : "--" + line.key;
    }
    RETURN_IF_ERROR(AddSettings(lines, depth + 1, all));
  }
  return absl::OkStatus();
}

class Build {
 public:
  Build(const Call& call, std::vector<Setting> settings)
      : call_(call), settings_(std::move(settings)) {}

  absl::Status Run() {
    if (IsSet("help")) return Print(kCompilerHelp);
    if (IsSet("version")) {
      return Print(absl::StrCat("****** v++ v", kVersion,
                                " (polarisctl's stand-in, for sw_emu)\n"));
    }
    RETURN_IF_ERROR(CheckTarget());
    ASSIGN_OR_RETURN(
        platform_,
        PlatformOrVitis(call_, ValueOf("platform", ValueOf("xdevice", ""))));
    RETURN_IF_ERROR(CheckAllKnown(settings_));
    for (const Setting& setting : settings_) {
      if (setting.key == kOperand &&
          !absl::c_linear_search(inputs_, setting.value)) {
        inputs_.push_back(setting.value);
      }
      if (setting.key == "temp_dir" || setting.key == "package.out_dir") {
        std::filesystem::create_directories(setting.value);
      }
    }
    if (inputs_.empty()) return Invalid("name an input file");
    if (IsSet("compile") + IsSet("link") + IsSet("package") > 1) {
      return Invalid("give only one of --compile, --link and --package");
    }
    if (IsSet("compile")) return CompileStep();
    NotePlatform(call_, platform_);
    return IsSet("package") ? PackageStep() : LinkStep();
  }

 private:
  static absl::Status Print(absl::string_view text) {
    absl::PrintF("%s", text);
    return absl::OkStatus();
  }

  // Returns only if the target is emulated, or nothing can build it.
  absl::Status CheckTarget() const {
    const std::string target = Normalized(ValueOf("target", "hw"));
    if (target == "hw") {
      return HandToVitis(
          call_, "the target hw needs Vitis, as only sw_emu is emulated");
    }
    if (target == "hw_emu" && std::getenv(kHwEmuVariable) == nullptr) {
      return HandToVitis(
          call_,
          "the target hw_emu needs Vitis, unless `polarisctl run "
          "--hw_emu` has it built as sw_emu");
    }
    if (target == "sw_emu" || target == "hw_emu") return absl::OkStatus();
    return Invalid("the target ", Quoted(target),
                   " is not sw_emu, hw_emu or hw");
  }

  std::string ValueOf(absl::string_view name, const std::string& usual) const {
    const std::string* const value = LastValue(settings_, name);
    return value != nullptr ? *value : usual;
  }

  bool IsSet(absl::string_view name) const {
    const std::string value = Normalized(ValueOf(name, "0"));
    return value != "0" && value != "false" && value != "no" && value != "off";
  }

  // Takes the -I, -D, -U and -std of "kernel.NAME.kernel_flags=FLAGS".
  static void AddKernelFlags(absl::string_view property,
                             CompileOptions& options) {
    absl::ConsumePrefix(&property, "prop:");
    const auto [name, flags] = std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(property, absl::MaxSplits('=', 1)));
    const std::vector<std::string> parts = absl::StrSplit(name, '.');
    if (parts.size() != 3 || parts[0] != "kernel" ||
        parts[2] != "kernel_flags" ||
        !(options.kernels.empty() ||
          absl::c_linear_search(options.kernels, parts[1]))) {
      return;
    }
    const std::vector<absl::string_view> words =
        absl::StrSplit(flags, absl::ByAnyChar(" \t\"'{}"), absl::SkipEmpty());
    for (size_t i = 0; i < words.size(); ++i) {
      absl::string_view word = words[i];
      const std::string flag(word.substr(0, 2));
      if (absl::ConsumePrefix(&word, "-std=") ||
          absl::ConsumePrefix(&word, "--std=")) {
        options.standard = std::string(word);
      } else if (flag == "-I" || flag == "-D" || flag == "-U") {
        word.remove_prefix(2);
        if (word.empty() && i + 1 < words.size()) word = words[++i];
        options.preprocessor_flags.push_back(flag);
        options.preprocessor_flags.emplace_back(word);
      }
    }
  }

  absl::StatusOr<Compiled> CompileSources(
      std::vector<std::string> sources) const {
    CompileOptions options;
    options.sources = std::move(sources);
    options.all_opencl_kernels = true;
    AddOptionsOfRun(options);
    for (const Setting& setting : settings_) {
      if (setting.key == "kernel" &&
          !absl::c_linear_search(options.kernels, setting.value)) {
        options.kernels.push_back(setting.value);
      }
    }
    for (const auto& [key, value, place] : settings_) {
      if (key == "std") options.standard = value;
      if (key == "xp" || key == "advanced.prop") AddKernelFlags(value, options);
      if ((key != "include" && key != "define") || value.empty()) continue;
      options.preprocessor_flags.emplace_back(key == "include" ? "-I" : "-D");
      options.preprocessor_flags.push_back(value);
    }
    return Compile(options);
  }

  absl::Status CompileStep() const {
    ASSIGN_OR_RETURN(const Compiled compiled, CompileSources(inputs_));
    return Save("a.xo", WriteObject(compiled));
  }

  absl::Status LinkStep() const {
    LinkSettings link;
    for (const Setting& setting : settings_) {
      RETURN_IF_ERROR(link.Add(setting).status());
    }
    std::vector<Compiled> objects;
    std::vector<std::string> sources;
    for (const std::string& input : inputs_) {
      if (!absl::EndsWithIgnoreCase(input, ".xo")) {
        // Makefiles pass all of a rule's prerequisites.
        const bool is_setting =
            absl::EndsWith(input, ".cfg") || absl::EndsWith(input, ".ini");
        if (!is_setting) sources.push_back(input);
        continue;
      }
      absl::StatusOr<std::string> bytes =
          ReadWholeFile(input, xclbin::kMaxFileSize);
      absl::StatusOr<Compiled> object =
          bytes.ok() ? ReadObject(*bytes) : bytes.status();
      if (!object.ok()) return Prefixed(object.status(), Quoted(input), ": ");
      objects.push_back(*std::move(object));
    }
    if (!sources.empty() || objects.empty()) {
      ASSIGN_OR_RETURN(objects.emplace_back(), CompileSources(sources));
    }
    ASSIGN_OR_RETURN(const std::string bytes,
                     BuildXclbin(objects, link, platform_));
    return Save("a.xclbin", bytes);
  }

  // For a card in a PCIe slot, packaging adds nothing.
  absl::Status PackageStep() const {
    if (inputs_.size() > 1) {
      return Invalid("--package takes one xclbin, and not also ",
                     Quoted(inputs_[1]));
    }
    const absl::StatusOr<xclbin::Image> image = xclbin::ReadFile(inputs_[0]);
    if (!image.ok()) return Prefixed(image.status(), Quoted(inputs_[0]), ": ");
    return Save("a.xclbin", image->bytes);
  }

  absl::Status Save(const std::string& usual, const std::string& bytes) const {
    const std::string output = ValueOf("output", usual);
    for (const std::string& input : inputs_) {
      std::error_code missing;
      if (!IsSet("package") &&
          std::filesystem::equivalent(input, output, missing)) {
        return Invalid("-o would overwrite ", Quoted(input));
      }
    }
    std::filesystem::create_directories(
        std::filesystem::absolute(output).parent_path());
    return call_.save(output, bytes);
  }

  const Call& call_;
  const std::vector<Setting> settings_;
  xclbin::Platform platform_;
  std::vector<std::string> inputs_;
};

}  // namespace

absl::Status RunCompiler(const Call& call) {
  ASSIGN_OR_RETURN(const std::vector<Setting> given,
                   ParseOptions(call.arguments, kCompilerOptions));
  std::vector<Setting> settings;
  RETURN_IF_ERROR(AddSettings(given, 0, settings));
  return Build(call, std::move(settings)).Run();
}

}  // namespace polaris::pack::vitis
