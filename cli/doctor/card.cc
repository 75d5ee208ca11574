// polarisctl doctor --card
#include <sys/utsname.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/doctor/card_speed.h"
#include "cli/doctor/finding.h"
#include "server/device/conformance/checks.h"
#include "server/device/xrt/xrt_device.h"
#include "xclbin/reader.h"

namespace polaris::cli::doctor {
namespace {

namespace conformance = server::conformance;

template <typename... Parts>
void AddFact(Findings& findings, const Parts&... parts) {
  findings.push_back({true, absl::StrCat(parts...)});
}

// How Vitis has spelt the types is among what no test here could find out.
void DescribeXclbin(const xclbin::Metadata& xclbin, Findings& findings) {
  AddFact(findings, "the xclbin is for ", Quoted(xclbin.platform),
          ", interface ", Quoted(xclbin.interface_uuid));
  for (const xclbin::Bank& bank : xclbin.banks) {
    if (!bank.usable()) continue;
    AddFact(findings, "bank ", bank.tag, " has ", FormatByteSize(bank.size),
            " at 0x", absl::Hex(bank.address));
  }
  for (const xclbin::Kernel& kernel : xclbin.kernels) {
    const auto type = [](std::string* out, const xclbin::Parameter& each) {
      out->append(each.type);
    };
    AddFact(findings, "kernel ", kernel.name, "(",
            absl::StrJoin(kernel.parameters, ", ", type),
            "), compute units: ", kernel.units.size());
  }
}

void DescribeCard(server::Device& device, const std::string& bdf,
                  Findings& findings) {
  const auto interfaces =
      server::xrt_backend::ReadAttribute(bdf, "interface_uuids");
  AddFact(findings, "card ", bdf, " has the shell ", Quoted(device.platform()),
          ", interface ", Quoted(absl::StrJoin(interfaces, " ")));
  const auto [celsius, watts] = device.ReadSensors();
  AddFact(findings, "its sensors read ",
          celsius ? absl::StrCat(*celsius, " C") : "no temperature", " and ",
          watts ? absl::StrCat(*watts, " W") : "no power");
}

struct ProgrammedCard {
  std::unique_ptr<server::Device> device;
  std::shared_ptr<const xclbin::Image> xclbin;
};

absl::StatusOr<ProgrammedCard> ProgramCard(const std::string& bdf,
                                           const std::string& path,
                                           Findings& findings) {
  utsname system{};
  uname(&system);
  AddFact(findings, "this is polarisctl ", kVersion, " on Linux ",
          system.release);
  absl::StatusOr<xclbin::Image> read = xclbin::ReadFile(path);
  if (!read.ok()) return Prefixed(read.status(), "cannot use the xclbin: ");
  const auto xclbin = std::make_shared<const xclbin::Image>(*std::move(read));
  DescribeXclbin(xclbin->metadata, findings);
  ASSIGN_OR_RETURN(auto device, server::xrt_backend::CardOpener(bdf)());
  DescribeCard(*device, bdf, findings);
  if (const absl::Status fits = device->Accepts(xclbin->metadata); !fits.ok()) {
    return Prefixed(fits, "cannot use the xclbin: ");
  }
  absl::FPrintF(stderr, "Programming card %s\n", bdf);
  const Instant began = SteadyNow();
  RETURN_IF_ERROR(device->Load(xclbin));
  const std::chrono::duration<double> took = SteadyNow() - began;
  AddFact(findings, absl::StrFormat("programming took %.1f s", took.count()));
  return ProgrammedCard{std::move(device), xclbin};
}

Finding FindingOf(const std::string& name, const absl::Status& status) {
  if (status.ok()) return {true, name};
  const bool skipped = conformance::IsSkipped(status);
  return {skipped, absl::StrCat(name, ": ", status.message()), "", skipped};
}

}  // namespace

std::vector<Topic> TryCard(const std::string& bdf, const std::string& path) {
  Topic programming{"program_card", "Program the card", {}};
  const absl::StatusOr<ProgrammedCard> card =
      ProgramCard(bdf, path, programming.findings);
  if (!card.ok()) {
    programming.findings.push_back(Finding::Of(card.status()));
    return {programming};
  }
  const conformance::Subject subject(*card->device, card->xclbin);

  Topic checks{"conformance", "Pass the checks", {}};
  // A launch that may still run must not be followed by another on its unit.
  bool hung = false;
  for (const conformance::Check& check : conformance::AllChecks()) {
    absl::FPrintF(stderr, "Checking %s\n", check.name);
    const absl::Status status =
        hung ? conformance::Skipped("a launch has hung") : check.run(subject);
    hung |= absl::IsDeadlineExceeded(status);
    checks.findings.push_back(FindingOf(check.name, status));
  }
  if (!checks.ok()) return {programming, checks};

  absl::FPrintF(stderr, "Measuring\n");
  Topic speed{"speed", "Measure the speed", {}};
  for (const auto& [name, figures] : MeasureCard(subject)) {
    speed.findings.push_back(
        figures.ok() ? Finding{true, absl::StrCat(name, ": ", *figures)}
                     : FindingOf(name, figures.status()));
  }
  return {programming, checks, speed};
}

}  // namespace polaris::cli::doctor
