// Joins a fuzz target to libFuzzer. tools/fuzz builds and runs the result.
#include <cstdint>
#include <fstream>

#include "tests/fuzz/fuzz.h"

// Writes the seeds into the folder that FUZZ_CORPUS names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : polaris::fuzz::Seeds()) {
    std::ofstream file(std::string(corpus) + "/seed" + std::to_string(++count));
    file << seed << std::flush;
    FUZZ_CHECK(file.good());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  polaris::fuzz::Run({reinterpret_cast<const char*>(data), size});
  return 0;
}
