// Runs a fuzz target on seeded mutations of its seeds, as an ordinary test.
// The one argument is the number of mutations.
#include <algorithm>
#include <random>

#include "absl/strings/numbers.h"
#include "tests/fuzz/fuzz.h"

namespace polaris::fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(const std::vector<std::string>& seeds) : seeds_(seeds) {}

  std::string Next() {
    std::string input = seeds_[Below(seeds_.size())];
    do {
      Mutate(input);
    } while (Below(2) == 0);
    return input;
  }

 private:
  size_t Below(size_t limit) { return engine_() % limit; }

  void Mutate(std::string& input) {
    const size_t at = Below(input.size() + 1);
    const size_t size = size_t{1} << Below(4);
    const std::string& other = seeds_[Below(seeds_.size())];
    switch (Below(6)) {
      case 0:
        input.replace(at, 1, 1, static_cast<char>(Below(256)));
        break;
      case 1:
        if (at < input.size()) input[at] ^= 1 << Below(8);
        break;
      case 2:
        input.replace(at, size, size, "\x00\x7f\x80\xff"[Below(4)]);
        break;
      case 3:
        input.erase(at, size);
        break;
      case 4:
        input.insert(at, other, Below(other.size() + 1), Below(64));
        break;
      default:
        input.resize(at);
    }
  }

  const std::vector<std::string>& seeds_;
  std::mt19937_64 engine_;
};

// From a block of the exact size, so that ASan sees a read past the end.
bool RunOnCopy(const std::string& input) {
  const std::vector<char> copy(input.begin(), input.end());
  return Run({copy.data(), copy.size()});
}

void Test(int runs) {
  const std::vector<std::string> seeds = Seeds();
  FUZZ_CHECK(std::all_of(seeds.begin(), seeds.end(), RunOnCopy));
  Mutator mutator(seeds);
  int accepted = 0;
  for (int i = 0; i < runs; ++i) accepted += RunOnCopy(mutator.Next());
  std::printf("%d of %d mutations were accepted\n", accepted, runs);
  // Otherwise they never get past the first check, or nothing is checked.
  FUZZ_CHECK(accepted > 0 && accepted < runs);
}

}  // namespace
}  // namespace polaris::fuzz

int main(int argc, char** argv) {
  int runs = 0;
  FUZZ_CHECK(argc == 2 && absl::SimpleAtoi(argv[1], &runs));
  polaris::fuzz::Test(runs);
}
