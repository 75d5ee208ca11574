// The C++ side of compare.py. For each line that names some work, it does that
// work on POLARIS_SERVER and answers with an empty line.
//
//   peer BYTES LAUNCHES INTEGERS
#include <iostream>
#include <string>
#include <vector>

#include "polaris/client.h"

int main(int /*argc*/, char** argv) {
  const int launches = std::stoi(argv[2]);
  const int integers = std::stoi(argv[3]);
  const polaris::Device device = polaris::Client().OpenDevice();
  polaris::Queue queue = device.CreateQueue();
  std::vector<char> host(std::stoul(argv[1]), 1);
  const polaris::Buffer large = device.Malloc(host.size());
  const polaris::Buffer small = device.Malloc(integers * sizeof(int));
  for (std::string work; std::getline(std::cin, work);) {
    if (work == "up") queue.Write(large, host.data(), host.size());
    if (work == "down") queue.Read(host.data(), large, host.size());
    for (int i = 0; work == "launch" && i < launches; ++i) {
      queue.Run("krnl_arrayAdd", {small, small, small, integers});
    }
    std::cout << '\n' << std::flush;
  }
}
