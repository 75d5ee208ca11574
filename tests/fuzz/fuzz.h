// What a fuzz target defines. libfuzzer_driver.cc and mutation_driver.cc each
// turn it into a program.
#ifndef TESTS_FUZZ_FUZZ_H_
#define TESTS_FUZZ_FUZZ_H_

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace polaris::fuzz {

// Inputs to start from. The code under test must accept each.
std::vector<std::string> Seeds();

// Feeds `input` to the code under test, and checks what must hold for any
// input. Returns whether that code accepted it.
bool Run(absl::string_view input);

inline void Check(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  std::abort();
}

}  // namespace polaris::fuzz

// Unlike assert, this works with NDEBUG.
#define FUZZ_CHECK(condition) \
  ::polaris::fuzz::Check(condition, #condition, __FILE__, __LINE__)

#endif  // TESTS_FUZZ_FUZZ_H_
