#ifndef SERVER_DEVICE_CONFORMANCE_SUBJECT_H_
#define SERVER_DEVICE_CONFORMANCE_SUBJECT_H_

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "server/device/device.h"

namespace polaris::server::conformance {

// What a check returns if it cannot run on this device or xclbin.
inline absl::Status Skipped(absl::string_view why) {
  return absl::UnimplementedError(why);
}
inline bool IsSkipped(const absl::Status& status) {
  return absl::IsUnimplemented(status);
}

// An idle device with an xclbin loaded, which may be any.
class Subject {
 public:
  using Memory = std::shared_ptr<Allocation>;

  Subject(Device& device, std::shared_ptr<const xclbin::Image> xclbin);

  Device& device() const { return device_; }
  const xclbin::Metadata& loaded() const { return xclbin_->metadata; }
  absl::Status LoadAgain() const { return device_.Load(xclbin_); }

  // The banks that are not groups and have at least `size` bytes, smallest
  // first. With none, the check is skipped.
  absl::StatusOr<std::vector<uint32_t>> BanksOfAtLeast(uint64_t size) const;
  // In the largest bank.
  absl::StatusOr<Memory> Allocate(uint64_t size) const;

  // The index of krnl_arrayAdd. Without it, the check is skipped, as it is by
  // the functions below.
  absl::StatusOr<size_t> FindArrayAdd() const;
  // In a bank that this argument of this unit of krnl_arrayAdd reaches.
  absl::StatusOr<Memory> AllocateFor(size_t argument, uint64_t size,
                                     size_t unit = 0) const;
  // Sets `count` ints of `sums`, from `offset` on, to `a` + `b`. A kernel
  // writes them, so no copy on the host can know.
  absl::Status WriteByKernel(const Memory& sums, uint64_t offset, int count,
                             int a, int b) const;

 private:
  Device& device_;
  const std::shared_ptr<const xclbin::Image> xclbin_;
};

absl::Status WriteBytes(Allocation& allocation, const Rect& to,
                        const std::string& bytes);
absl::StatusOr<std::string> ReadBytes(Allocation& allocation, const Rect& from);
// Fails, naming the first wrong byte, unless the rows hold `expected`.
absl::Status CheckHolds(Allocation& allocation, const Rect& rows,
                        const std::string& expected);
std::string BytesOf(const std::vector<int>& values);

template <typename T>
Launch::Argument Scalar(T value) {
  return {nullptr, 0, {reinterpret_cast<const char*>(&value), sizeof(value)}};
}
std::future<absl::Status> Start(Device& device, Launch launch);
// Gives up on a launch that has not ended after a minute.
absl::Status Await(std::future<absl::Status> launch);

}  // namespace polaris::server::conformance

#endif  // SERVER_DEVICE_CONFORMANCE_SUBJECT_H_
