// The conformance suite on a real card:
//
//   bazel run //tests/xrt:real_card -- XCLBIN [BDF]
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "base/status.h"
#include "server/device/xrt/xrt_device.h"
#include "tests/conformance/device_conformance.h"
#include "xclbin/reader.h"

namespace polaris::server::xrt_backend {
namespace {

std::string bdf;
std::shared_ptr<const xclbin::Image> image;

Subject Open() { return {OpenCard(bdf).value(), image}; }

INSTANTIATE_TEST_SUITE_P(RealCard, DeviceConformance, testing::Values(Open));

absl::Status Prepare(int argc, char** argv) {
  if (argc < 2 || argc > 3) return Invalid("usage: real_card XCLBIN [BDF]");
  RETURN_IF_ERROR(LoadXrt());
  if (argc == 3) {
    ASSIGN_OR_RETURN(bdf, ParseBdf(argv[2]));
  } else {
    ASSIGN_OR_RETURN(const std::vector<std::string> cards, FindCards());
    bdf = cards.front();
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenCard(bdf));

  // `bazel run` changes the folder.
  const char* folder = getenv("BUILD_WORKING_DIRECTORY");
  absl::StatusOr<xclbin::Image> read =
      xclbin::ReadFile(std::filesystem::path(folder ? folder : "") / argv[1]);
  const absl::Status fits =
      read.ok() ? device->Accepts(read->metadata) : read.status();
  if (!fits.ok()) return Prefixed(fits, argv[1], ": ");
  image = std::make_shared<xclbin::Image>(*std::move(read));
  std::cout << "Card " << bdf << ", " << device->platform() << "\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace polaris::server::xrt_backend

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const absl::Status ready = polaris::server::xrt_backend::Prepare(argc, argv);
  if (ready.ok()) return RUN_ALL_TESTS();
  std::cerr << "real_card: " << ready.message() << "\n";
  return EXIT_FAILURE;
}
