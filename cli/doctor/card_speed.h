#ifndef CLI_DOCTOR_CARD_SPEED_H_
#define CLI_DOCTOR_CARD_SPEED_H_

#include <string>
#include <vector>

#include "server/device/conformance/subject.h"

namespace polaris::cli::doctor {

struct Measurement {
  std::string name;
  // Such as "5210 us, 9.2 GB/s".
  absl::StatusOr<std::string> figures;
};

// Times the back end's transfers, fills, copies and launches, with no daemon or
// network. The first measurement is memcpy on the host, as a baseline.
std::vector<Measurement> MeasureCard(const server::conformance::Subject& card);

}  // namespace polaris::cli::doctor

#endif  // CLI_DOCTOR_CARD_SPEED_H_
