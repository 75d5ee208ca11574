// A user's program, for the node check. Each mode keeps one session throughout.
//
//   client work SECONDS   adds arrays for that long
//   client fill MIB       fills buffers of that size until it is refused
//   client outlive        waits for its card's reset, and then uses the card
#include "polaris/client.h"

#include <chrono>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kCount = 4096;
constexpr size_t kBytes = kCount * sizeof(int32_t);
constexpr auto kPause = std::chrono::milliseconds(500);

// Returns the buffer with the sums.
polaris::Buffer Add(const polaris::Device& device) {
  std::vector<int32_t> values(kCount, 21);
  polaris::Buffer buffer = device.Malloc(kBytes);
  polaris::Queue queue = device.CreateQueue();
  queue.Write(buffer, values.data(), kBytes);
  queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, kCount});
  queue.Read(values.data(), buffer, kBytes);
  if (values != std::vector<int32_t>(kCount, 42)) {
    throw std::runtime_error("wrong sums");
  }
  return buffer;
}

void Work(const polaris::Device& device, std::chrono::seconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
    Add(device);
    std::this_thread::sleep_for(kPause);
  }
}

void FillUntilRefused(const polaris::Device& device, size_t size) {
  std::vector<polaris::Buffer> buffers;
  polaris::Queue queue = device.CreateQueue();
  try {
    while (true) {
      buffers.push_back(device.Malloc(size));
      queue.Fill(buffers.back(), 1, size);
    }
  } catch (const polaris::Error& error) {
    if (error.code() != polaris::ErrorCode::kResourceExhausted) throw;
    std::cout << buffers.size() << " buffers: " << error.what() << '\n';
  }
}

void OutliveReset(const polaris::Client& client,
                  const polaris::Device& device) {
  const polaris::Buffer sums = Add(device);
  std::cout << "waiting for a reset\n" << std::flush;
  for (bool told = false; !told; std::this_thread::sleep_for(kPause)) {
    try {
      int32_t sum = 0;
      device.CreateQueue().Read(&sum, sums, sizeof(sum));
      if (sum != 42) throw std::runtime_error("a wrong sum was read");
    } catch (const polaris::Error& error) {
      std::cout << error.what() << '\n';
      if (error.code() == polaris::ErrorCode::kSessionLost) throw;
      told = error.code() == polaris::ErrorCode::kDataLost;
    }
  }
  while (!client.ListDevices()[0].problem.empty()) {
    std::this_thread::sleep_for(kPause);
  }
  Add(device);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const polaris::Client client;
  const polaris::Device device = client.OpenDevice();
  std::cout << "on " << device.info().server << '\n' << std::flush;
  if (words.at(0) == "work") {
    Work(device, std::chrono::seconds(std::stoi(words.at(1))));
  } else if (words.at(0) == "fill") {
    FillUntilRefused(device, std::stoul(words.at(1)) << 20);
  } else {
    OutliveReset(client, device);
  }
  std::cout << "PASS\n";
} catch (const std::exception& error) {
  std::cout << "FAIL: " << error.what() << '\n';
  return 1;
}
