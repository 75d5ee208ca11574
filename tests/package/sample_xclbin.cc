// Prints the sample xclbin, with the platform name that is given.
#include "tests/support/sample_xclbin.h"

#include <iostream>

int main(int argc, char** argv) {
  polaris::xclbin::Metadata sample = polaris::xclbin::Sample();
  if (argc > 1) sample.platform = argv[1];
  std::cout << polaris::xclbin::Write(sample);
}
