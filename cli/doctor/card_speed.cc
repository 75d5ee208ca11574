#include "cli/doctor/card_speed.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/status.h"

namespace polaris::cli::doctor {
namespace {

// The daemon moves larger amounts in steps of this size.
constexpr uint64_t kStep = 4 * kMiB;
constexpr int kRepeats = 51;

// The median time of `work`, and its speed if it moves `bytes`.
absl::StatusOr<std::string> TimeOf(const std::function<absl::Status()>& work,
                                   uint64_t bytes) {
  std::vector<double> times(kRepeats);
  for (double& time : times) {
    const Instant began = SteadyNow();
    RETURN_IF_ERROR(work());
    time =
        std::chrono::duration<double, std::micro>(SteadyNow() - began).count();
  }
  std::ranges::sort(times);
  const double median = times[kRepeats / 2];
  if (bytes == 0) return absl::StrFormat("%.0f us", median);
  return absl::StrFormat("%.0f us, %.2f GB/s", median,
                         static_cast<double>(bytes) / median / 1000);
}

}  // namespace

std::vector<Measurement> MeasureCard(const server::conformance::Subject& card) {
  namespace conformance = server::conformance;
  const auto first = card.Allocate(kStep);
  const auto second = card.Allocate(kStep);
  if (!first.ok()) return {{"all", first.status()}};
  if (!second.ok()) return {{"all", second.status()}};
  server::Allocation& memory = **first;
  const std::string bytes(kStep, 'x');
  std::string copy(kStep, '\0');

  std::vector<Measurement> measurements;
  const auto measure = [&](const std::string& name, uint64_t size,
                           const std::function<absl::Status()>& work) {
    measurements.push_back({name, TimeOf(work, size)});
  };
  measure("memcpy of 4 MiB on the host", kStep, [&] {
    std::memcpy(copy.data(), bytes.data(), kStep);
    return absl::OkStatus();
  });
  const std::pair<std::string, Rect> shapes[] = {
      {"4 MiB", Rect::Flat(0, kStep)},
      {"4 KiB", Rect::Flat(0, 4 * kKiB)},
      {"256 rows of 64 bytes", {0, 64, 256, 16 * kKiB}}};
  for (const auto& shape : shapes) {
    const Rect& rect = shape.second;
    measure("write " + shape.first, rect.size(), [&] {
      ByteReader reader(AsBytes(bytes.data(), rect.size()));
      return memory.Write(rect, reader);
    });
    measure("read " + shape.first, rect.size(),
            [&] { return memory.Read(rect).status(); });
    measure("copy " + shape.first + " within the card", rect.size(),
            [&] { return (*second)->Copy(rect, memory, rect); });
  }
  measure("fill 4 MiB", kStep, [&] { return memory.Fill(0, kStep, 0); });
  measure("allocate and free 1 MiB", 0,
          [&] { return card.Allocate(kMiB).status(); });
  measure("launch and wait", 0, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const size_t kernel, card.FindArrayAdd());
    return conformance::Await(conformance::Start(
        card.device(), {kernel, 0, {{}, {}, {}, conformance::Scalar(0)}}));
  });
  return measurements;
}

}  // namespace polaris::cli::doctor
