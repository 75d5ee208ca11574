#include "virtual_card/card_name.h"

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/text.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {

std::string PlatformInEmconfig(const char* folder) {
  std::error_code unknown;
  const char* const chosen = std::getenv("EMCONFIG_PATH");
  const std::filesystem::path places[] = {
      chosen != nullptr ? chosen : "",
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path(),
      ".", folder};
  const nlohmann::json::json_pointer name("/Platform/Boards/0/Devices/0/Name");
  for (const std::filesystem::path& place : places) {
    if (place.empty()) continue;
    const std::string file = place / "emconfig.json";
    const absl::StatusOr<std::string> text = ReadWholeFile(file, kMiB);
    if (!text.ok()) continue;
    const auto config =
        nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false,
                              /*ignore_comments=*/true);
    if (config.contains(name) && config[name].is_string()) {
      return Printable(config[name].get<std::string>());
    }
    Report(Severity::kNotice,
           absl::StrCat(Quoted(file),
                        " is ignored: it is not JSON that names a "
                        "device, as emconfigutil writes it"));
  }
  return "";
}

}  // namespace polaris::virtual_card
