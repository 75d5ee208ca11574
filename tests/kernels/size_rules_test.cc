// Whatever a kernel's size rule accepts, the kernel stays inside its buffers.
#include <sys/mman.h>

#include "server/catalogue/catalogue.h"
#include "server/device/emulated/builtin_kernels.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"

namespace polaris::server {
namespace {

using Kind = xclbin::Parameter::Kind;

constexpr uint64_t kRoom = 16 * kPageSize;
constexpr char kUntouched = 0x3c;

// Memory that ends at a page which faults.
class Fenced {
 public:
  Fenced()
      : start_(static_cast<char*>(mmap(nullptr, kRoom + kPageSize, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(start_, kRoom, PROT_READ | PROT_WRITE);
  }
  ~Fenced() { munmap(start_, kRoom + kPageSize); }

  // An aligned pointer to `size` bytes, as near the end as can be.
  char* Place(uint64_t size) {
    std::memset(start_, kUntouched, kRoom);
    return start_ + kRoom - RoundUp(size, 4);
  }

  bool UntouchedOutside(const char* begin, uint64_t size) const {
    const std::string_view all(start_, kRoom);
    const size_t offset = begin - start_;
    return all.find_first_not_of(kUntouched) >= offset &&
           all.find_first_not_of(kUntouched, offset + size) == all.npos;
  }

 private:
  char* const start_;
};

class SizeRules : public testing::TestWithParam<size_t> {
 protected:
  // Mostly plausible, sometimes nonsense.
  Integer Draw(const xclbin::Parameter& parameter) {
    if (parameter.name.starts_with("trans") || parameter.name == "has_bias") {
      return random_.Between(0, 8) / 4;
    }
    const Integer top = (Integer{1} << (8 * parameter.size - 1)) - 1;
    const Integer negative = parameter.kind == Kind::kInt ? -1 : 2 * top + 1;
    const Integer nonsense[] = {0, top, top / 2 + 1, negative};
    return random_.OneIn(12) ? nonsense[random_.Between(0, 3)]
                             : random_.Between(1, random_.OneIn(9) ? 300 : 13);
  }

  // Leaves pointers_[index] with the least room that the rule accepts.
  void Tighten(size_t index) {
    SizeRule::Pointer& pointer = pointers_[index];
    for (uint64_t step = kRoom; step > 0; step /= 2) {
      if (pointer.available < step) continue;
      pointer.available -= step;
      if (!Accepted()) pointer.available += step;
    }
    pointer.null = random_.OneIn(2);
    if (!Accepted()) pointer.null = false;
  }

  bool Accepted() const { return rule_.Check(integers_, pointers_).ok(); }

  const emulated::Kernel kernel_ = emulated::BuiltinKernels()[GetParam()];
  const std::shared_ptr<const ApprovedXclbin> xclbin_ =
      MakeCards(kMiB)->all()[0]->state()->loaded;
  const SizeRule& rule_ = xclbin_->rules[GetParam()].value();
  const size_t count_ = kernel_.parameters.size();
  std::vector<Integer> integers_ = std::vector<Integer>(count_);
  std::vector<SizeRule::Pointer> pointers_;
  Random random_;
};

TEST_P(SizeRules, KeepTheKernelInsideItsBuffers) {
  SCOPED_TRACE(kernel_.name);
  const float factor = 1.5F;
  std::vector<Fenced> memory(count_);
  std::vector<char*> addresses(count_);
  std::vector<const void*> values(count_);
  for (int accepted = 0, tried = 0; accepted < 100; ++tried) {
    ASSERT_LT(tried, 100000) << "the rule accepts too little";
    pointers_.assign(count_, {false, 0, kRoom});
    for (size_t i = 0; i < count_; ++i) {
      const xclbin::Parameter& parameter = kernel_.parameters[i];
      if (parameter.kind != Kind::kBuffer) integers_[i] = Draw(parameter);
      values[i] = &integers_[i];
      if (parameter.kind == Kind::kFloat) values[i] = &factor;
    }
    if (!Accepted()) continue;
    ++accepted;
    std::vector<size_t> buffers;
    for (size_t i = 0; i < count_; ++i) {
      if (kernel_.parameters[i].kind != Kind::kBuffer) continue;
      Tighten(i);
      values[i] = &addresses[i];
      addresses[i] = nullptr;
      if (pointers_[i].null) continue;
      addresses[i] = memory[i].Place(pointers_[i].available);
      // Else a copy of an input would look untouched.
      std::memset(addresses[i], 1 + i, pointers_[i].available);
      buffers.push_back(i);
    }
    kernel_.entry(values);
    for (const size_t i : buffers) {
      const uint64_t size = pointers_[i].available;
      ASSERT_TRUE(memory[i].UntouchedOutside(addresses[i], size));
      if (rule_.IsReadOnly(i)) {
        ASSERT_EQ(std::string(addresses[i], size), std::string(size, 1 + i));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Builtin, SizeRules,
    testing::Range<size_t>(0, emulated::BuiltinKernels().size()));

}  // namespace
}  // namespace polaris::server
