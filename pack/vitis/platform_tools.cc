// The stand-ins for emconfigutil and platforminfo.
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "pack/vitis/options.h"
#include "pack/vitis/tools.h"

namespace polaris::pack::vitis {
namespace {

using Json = nlohmann::ordered_json;

constexpr ToolOption kEmconfigutilOptions[] = {
    {"platform", kValue, 'f'},
    {"xdevice"},
    {"od"},
    {"nd"},
    {"xp"},
    {"save-temps", kNothing, 's'},
    {"help", kNothing, 'h'},
};

constexpr ToolOption kPlatforminfoOptions[] = {
    {"platform", kValue, 'p'}, {"json", kValueIfJoined, 'j'},
    {"output", kValue, 'o'},   {"list", kNothing, 'l'},
    {"hw", kValue, 'd'},       {"force", kNothing, 'f'},
    {"keys", kNothing, 'k'},   {"verbose", kNothing, 'v'},
    {"help", kNothing, 'h'},
};

// Every board has a chip of this family, and Vitis's default clock.
constexpr char kFamily[] = "virtexuplus";
constexpr char kClockMegahertz[] = "300.000000";

std::string EmulationConfig(const xclbin::Platform& platform, int devices) {
  const Json board = {{"Devices", {{{"Name", platform.name}}}},
                      {"NumBoards", absl::StrCat(devices)}};
  const Json config = {
      {"Comment", "Written by polarisctl's emconfigutil"},
      {"Version", {{"FileVersion", "2.0"}, {"ToolVersion", kVersion}}},
      {"Platform", {{"Boards", {board}}}}};
  return config.dump(2) + "\n";
}

std::string PlatformOf(const std::vector<Setting>& settings) {
  for (const char* name : {"platform", "xdevice", "hw", kOperand}) {
    if (const std::string* value = LastValue(settings, name)) return *value;
  }
  return "";
}

Json DescribeAsJson(const xclbin::Platform& platform) {
  const xclbin::Board& board = *platform.board;
  Json memories = Json::array();
  for (const xclbin::Board::Memory& memory : board.memories) {
    memories.push_back({{"spTag", memory.name},
                        {"count", absl::StrCat(memory.banks)},
                        {"size", absl::StrCat(memory.bank_size)}});
  }
  const Json device = {
      {"name", "fpga0"},
      {"fpgaPart", board.part},
      {"part", {{"name", board.part}, {"architecture", kFamily}}}};
  const Json clock = {
      {"id", "0"}, {"default", "true"}, {"frequency", kClockMegahertz}};
  return {{"baseName", platform.name},
          {"hardwarePlatform",
           {{"vendor", "xilinx"},
            {"board", {{"name", board.name}, {"part", board.part}}},
            {"devices", {device}},
            {"systemClocks", {clock}},
            {"memories", memories}}}};
}

std::string DescribeAsText(const xclbin::Platform& platform) {
  const xclbin::Board& board = *platform.board;
  std::string text = absl::StrFormat(
      "Platform:            %s\nVendor:              xilinx\n"
      "Board:               %s\nFPGA Family:         %s\n"
      "FPGA Device:         %s\nBoard Part:          %s\n"
      "Software Emulation:  1\nDefault Clock Index: 0\n"
      "  Frequency:         %s\n",
      platform.name, board.name, kFamily,
      std::string(board.part).substr(0, std::string(board.part).find('-')),
      board.part, kClockMegahertz);
  for (const xclbin::Board::Memory& memory : board.memories) {
    absl::StrAppendFormat(&text, "Bus SP Tag:          %s (%d of %s)\n",
                          memory.name, memory.banks,
                          FormatByteSize(memory.bank_size));
  }
  return text;
}

// `path` is such as "hardwarePlatform.devices[0].part", or empty for all.
absl::StatusOr<std::string> Query(const Json& all, const std::string& path) {
  const std::string steps = absl::StrReplaceAll(
      path, {{".", "/"}, {"[", "/"}, {"]", ""}, {"\"", ""}, {"~", ""}});
  const Json::json_pointer pointer(steps.empty() ? "" : "/" + steps);
  if (!all.contains(pointer)) {
    return Invalid("an emulated platform has no ", Quoted(path));
  }
  const Json& value = all[pointer];
  return (value.is_string() ? value.get<std::string>() : value.dump(4)) + "\n";
}

std::string ListPlatforms() {
  Json platforms = Json::array();
  for (const xclbin::Board& board : xclbin::Boards()) {
    for (const char* name : board.platforms)
      platforms.push_back({{"baseName", name}});
  }
  return Json({{"platforms", platforms}}).dump(4) + "\n";
}

}  // namespace

void NotePlatform(const Call& call, const xclbin::Platform& platform) {
  const char* const folder = std::getenv(kNotesVariable);
  if (folder == nullptr) return;
  call.save(absl::StrCat(folder, "/emconfig.json"),
            EmulationConfig(platform, 1))
      .IgnoreError();
}

absl::Status RunEmconfigutil(const Call& call) {
  ASSIGN_OR_RETURN(const std::vector<Setting> settings,
                   ParseOptions(call.arguments, kEmconfigutilOptions));
  if (LastValue(settings, "help") != nullptr) {
    absl::PrintF(
        "Usage: emconfigutil --platform NAME [--od FOLDER] [--nd COUNT]\n");
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckAllKnown(settings));
  ASSIGN_OR_RETURN(const xclbin::Platform platform,
                   PlatformOrVitis(call, PlatformOf(settings)));
  int devices = 1;
  const std::string* const count = LastValue(settings, "nd");
  if (count != nullptr &&
      (!absl::SimpleAtoi(*count, &devices) || devices < 1)) {
    return Invalid("--nd: ", Quoted(*count), " is not a number of devices");
  }
  const std::string* const named = LastValue(settings, "od");
  const std::filesystem::path folder = named && !named->empty() ? *named : ".";
  std::filesystem::create_directories(folder);
  NotePlatform(call, platform);
  return call.save(folder / "emconfig.json",
                   EmulationConfig(platform, devices));
}

absl::Status RunPlatforminfo(const Call& call) {
  ASSIGN_OR_RETURN(const std::vector<Setting> settings,
                   ParseOptions(call.arguments, kPlatforminfoOptions));
  // Vitis knows more of each platform, and a hardware build may need that.
  HandToVitis(call, "").IgnoreError();
  RETURN_IF_ERROR(CheckAllKnown(settings));
  std::string text;
  if (LastValue(settings, "help") != nullptr) {
    text =
        "Usage: platforminfo --platform NAME [--json[=KEY]] [--output FILE], "
        "or --list\n";
  } else if (LastValue(settings, "list") != nullptr) {
    text = ListPlatforms();
  } else {
    ASSIGN_OR_RETURN(const xclbin::Platform platform,
                     PlatformOrVitis(call, PlatformOf(settings)));
    const std::string* const path = LastValue(settings, "json");
    ASSIGN_OR_RETURN(text, path ? Query(DescribeAsJson(platform), *path)
                                : DescribeAsText(platform));
  }
  if (const std::string* output = LastValue(settings, "output")) {
    return call.save(*output, text);
  }
  absl::PrintF("%s", text);
  return absl::OkStatus();
}

}  // namespace polaris::pack::vitis
