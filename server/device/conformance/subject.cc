#include "server/device/conformance/subject.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/status.h"
#include "base/text.h"

namespace polaris::server::conformance {

Subject::Subject(Device& device, std::shared_ptr<const xclbin::Image> xclbin)
    : device_(device), xclbin_(std::move(xclbin)) {}

absl::StatusOr<std::vector<uint32_t>> Subject::BanksOfAtLeast(
    uint64_t size) const {
  const std::vector<xclbin::Bank>& all = loaded().banks;
  std::vector<uint32_t> banks;
  for (uint32_t i = 0; i < all.size(); ++i) {
    if (all[i].usable() && all[i].members.empty() && all[i].size >= size) {
      banks.push_back(i);
    }
  }
  if (banks.empty()) {
    return Skipped("the xclbin uses no bank of " + FormatByteSize(size));
  }
  std::ranges::stable_sort(banks, {}, [&](uint32_t i) { return all[i].size; });
  return banks;
}

absl::StatusOr<Subject::Memory> Subject::Allocate(uint64_t size) const {
  // A check has up to three such allocations.
  ASSIGN_OR_RETURN(const auto banks, BanksOfAtLeast(4 * size));
  return device_.Allocate(banks.back(), RoundUp(size, kPageSize));
}

absl::StatusOr<size_t> Subject::FindArrayAdd() const {
  // Three buffers and an int.
  const std::vector<uint32_t> sizes = {0, 0, 0, 4};
  for (size_t i = 0; i < loaded().kernels.size(); ++i) {
    const xclbin::Kernel& kernel = loaded().kernels[i];
    if (kernel.name == "krnl_arrayAdd" && !kernel.units.empty() &&
        std::ranges::equal(kernel.parameters, sizes, {},
                           &xclbin::Parameter::size)) {
      return i;
    }
  }
  return Skipped("the xclbin lacks our krnl_arrayAdd");
}

absl::StatusOr<Subject::Memory> Subject::AllocateFor(size_t argument,
                                                     uint64_t size,
                                                     size_t unit) const {
  ASSIGN_OR_RETURN(const size_t kernel, FindArrayAdd());
  for (const uint32_t bank :
       loaded().kernels[kernel].units[unit].banks[argument]) {
    if (loaded().banks[bank].usable()) {
      return device_.Allocate(bank, RoundUp(size, kPageSize));
    }
  }
  return Skipped("krnl_arrayAdd is not wired to the card's memory");
}

absl::Status Subject::WriteByKernel(const Memory& sums, uint64_t offset,
                                    int count, int a, int b) const {
  ASSIGN_OR_RETURN(const size_t kernel, FindArrayAdd());
  const Rect all = Rect::Flat(0, sizeof(int) * count);
  Launch launch{kernel, 0, {}};
  for (const int value : {a, b}) {
    ASSIGN_OR_RETURN(const Memory addend,
                     AllocateFor(launch.arguments.size(), all.size()));
    RETURN_IF_ERROR(
        WriteBytes(*addend, all, BytesOf(std::vector(count, value))));
    launch.arguments.push_back({addend, 0, {}});
  }
  launch.arguments.push_back({sums, offset, {}});
  launch.arguments.push_back(Scalar(count));
  return Await(Start(device_, std::move(launch)));
}

absl::Status WriteBytes(Allocation& allocation, const Rect& to,
                        const std::string& bytes) {
  // In two spans, as data comes from the network.
  const ByteSpan all = AsBytes(bytes.data(), bytes.size());
  ByteReader reader(all.first(all.size() / 3));
  reader.Append(all.subspan(all.size() / 3));
  RETURN_IF_ERROR(allocation.Write(to, reader));
  if (reader.remaining() == 0) return absl::OkStatus();
  return absl::InternalError("a write did not take all of its bytes");
}

absl::StatusOr<std::string> ReadBytes(Allocation& allocation,
                                      const Rect& from) {
  ASSIGN_OR_RETURN(const SharedBytes read, allocation.Read(from));
  return std::string(reinterpret_cast<const char*>(read.bytes.data()),
                     read.bytes.size());
}

absl::Status CheckHolds(Allocation& allocation, const Rect& rows,
                        const std::string& expected) {
  ASSIGN_OR_RETURN(const std::string read, ReadBytes(allocation, rows));
  if (read == expected) return absl::OkStatus();
  const auto wrong = std::ranges::mismatch(read, expected).in1 - read.begin();
  return absl::InternalError(
      absl::StrCat("byte ", wrong, " is wrong in a read of ", rows.height,
                   " rows of ", rows.width, " bytes, at offset ", rows.offset,
                   " with pitch ", rows.pitch));
}

std::string BytesOf(const std::vector<int>& values) {
  return {reinterpret_cast<const char*>(values.data()),
          sizeof(int) * values.size()};
}

std::future<absl::Status> Start(Device& device, Launch launch) {
  std::promise<absl::Status> ended;
  std::future<absl::Status> ending = ended.get_future();
  device.Start(std::move(launch),
               [ended = std::move(ended)](const absl::Status& status) mutable {
                 ended.set_value(status);
               });
  return ending;
}

absl::Status Await(std::future<absl::Status> launch) {
  if (launch.wait_for(std::chrono::minutes(1)) == std::future_status::ready) {
    return launch.get();
  }
  return absl::DeadlineExceededError("a launch did not end within a minute");
}

}  // namespace polaris::server::conformance
