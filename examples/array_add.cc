// Adds two arrays of integers on a device, with polaris/client.h, and checks
// the sums. Each argument is a length to try; the default is 4096.
//
//   g++ -std=c++17 array_add.cc -I PREFIX/include -L PREFIX/lib -lpolaris
//   polarisctl run -- ./a.out
#include <polaris/client.h>

#include <cstdio>
#include <exception>
#include <random>
#include <string>
#include <vector>

namespace {

std::vector<int> RandomIntegers(size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() / 4) - (1 << 28);
  return values;
}

bool AddAndCheck(const polaris::Device& device, size_t count) {
  const size_t bytes = count * sizeof(int);
  const polaris::Buffer device_a = device.Malloc(bytes);
  const polaris::Buffer device_b = device.Malloc(bytes);
  const polaris::Buffer device_c = device.Malloc(bytes);
  const std::vector<int> a = RandomIntegers(count, 1);
  const std::vector<int> b = RandomIntegers(count, 2);
  std::vector<int> c(count);

  polaris::Queue queue = device.CreateQueue();
  queue.Write(device_a, a.data(), bytes);
  queue.Write(device_b, b.data(), bytes);
  queue.Run("krnl_arrayAdd", {device_a, device_b, device_c, count});
  queue.Read(c.data(), device_c, bytes);

  size_t right = 0;
  for (size_t i = 0; i < count; ++i) right += c[i] == a[i] + b[i];
  std::printf("%s: %zu of %zu sums are right\n",
              right == count ? "PASS" : "FAIL", right, count);
  return right == count;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> lengths(argv + 1, argv + argc);
  if (lengths.empty()) lengths.emplace_back("4096");
  try {
    const polaris::Device device = polaris::Client().OpenDevice();
    std::printf("Running krnl_arrayAdd on %s at %s\n",
                device.info().name.c_str(), device.info().server.c_str());
    bool passed = true;
    for (const std::string& length : lengths) {
      passed &= AddAndCheck(device, std::stoul(length));
    }
    return passed ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "array_add: %s\n", error.what());
    return 1;
  }
}
