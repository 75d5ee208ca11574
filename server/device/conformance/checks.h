// What every Device must do.
#ifndef SERVER_DEVICE_CONFORMANCE_CHECKS_H_
#define SERVER_DEVICE_CONFORMANCE_CHECKS_H_

#include <vector>

#include "server/device/conformance/subject.h"

namespace polaris::server::conformance {

struct Check {
  const char* name;
  // If it passes or is skipped, it leaves the subject idle.
  absl::Status (*run)(const Subject&);
};

#define POLARIS_CHECK(function) (Check{#function, function})

// These need no kernel.
std::vector<Check> MemoryChecks();
// These need krnl_arrayAdd.
std::vector<Check> LaunchChecks();

inline std::vector<Check> AllChecks() {
  std::vector<Check> all = MemoryChecks();
  for (const Check& check : LaunchChecks()) all.push_back(check);
  return all;
}

inline absl::Status Require(bool condition, absl::string_view otherwise) {
  return condition ? absl::OkStatus() : absl::InternalError(otherwise);
}

}  // namespace polaris::server::conformance

#endif  // SERVER_DEVICE_CONFORMANCE_CHECKS_H_
