#include "server/device/xrt/sensors.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/device/xrt/sysfs.h"

namespace polaris::server::xrt_backend {
namespace {

std::string ReadText(const std::string& bdf, const std::string& name) {
  return absl::StrJoin(ReadAttribute(bdf, name), " ");
}

// The driver gives 0 for a sensor that the card lacks.
std::optional<double> ReadNumber(const std::string& bdf,
                                 const std::string& name, double unit) {
  uint64_t value = 0;
  if (!absl::SimpleAtoi(ReadText(bdf, name), &value) || value == 0) {
    return std::nullopt;
  }
  return static_cast<double>(value) * unit;
}

// A Versal card names its own sensors, so this takes the hottest. Each has a
// line of its name, reading, average, maximum, status and power of ten. Only
// the name can have spaces.
std::optional<double> HottestSensor(const std::string& bdf,
                                    const std::string& folder) {
  constexpr absl::string_view kPresent = "1";
  std::optional<double> hottest;
  for (const std::string& word :
       ReadAttribute(bdf, folder + "/temp_sensors_raw")) {
    const std::vector<absl::string_view> fields = absl::StrSplit(word, ',');
    uint32_t celsius = 0;
    if (fields.size() == 6 && fields[4] == kPresent &&
        absl::SimpleAtoi(fields[1], &celsius)) {
      hottest = std::max<double>(hottest.value_or(0), celsius);
    }
  }
  return hottest;
}

std::optional<double> TotalPower(const std::string& bdf) {
  for (const std::string& monitor : ListAttributes(bdf, "hwmon")) {
    for (const std::string& name : ListAttributes(bdf, "hwmon/" + monitor)) {
      const std::string label = absl::StrCat("hwmon/", monitor, "/", name);
      if (!absl::StartsWith(name, "power") || !absl::EndsWith(name, "_label") ||
          !absl::EqualsIgnoreCase(ReadText(bdf, label), "Total Power")) {
        continue;
      }
      const std::string sensor(absl::StripSuffix(label, "label"));
      int exponent = 0;
      if (!absl::SimpleAtoi(ReadText(bdf, sensor + "unitm"), &exponent)) break;
      return ReadNumber(bdf, sensor + "input", std::pow(10, exponent));
    }
  }
  return std::nullopt;
}

}  // namespace

Sensors ReadCardSensors(const std::string& bdf) {
  for (const std::string& folder : ListAttributes(bdf)) {
    if (absl::StartsWith(folder, "hwmon_sdm.")) {
      return {HottestSensor(bdf, folder), TotalPower(bdf)};
    }
    if (absl::StartsWith(folder, "xmc.")) {
      return {ReadNumber(bdf, folder + "/xmc_fpga_temp", 1),
              ReadNumber(bdf, folder + "/xmc_power", 1e-6)};
    }
  }
  return {};
}

}  // namespace polaris::server::xrt_backend
