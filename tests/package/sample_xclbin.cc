// Prints the sample xclbin, with the platform name that is given.
#include <iostream>

#include "xclbin/sample.h"

int main(int argc, char** argv) {
  polaris::xclbin::Metadata sample = polaris::xclbin::Sample();
  if (argc > 1) sample.platform = argv[1];
  std::cout << polaris::xclbin::Write(sample);
}
