#include "subprocess/memory_watch.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>

#include "base/bytes.h"

namespace polaris {
namespace {

uint64_t AnonymousBytes(pid_t process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  uint64_t kib = 0;
  status >> kib;
  return kib * kKiB;
}

}  // namespace

MemoryWatch::MemoryWatch(pid_t process)
    : first_(AnonymousBytes(process)),
      peak_(first_),
      sampler_([this, process](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          peak_ = std::max(peak_.load(), AnonymousBytes(process));
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
      }) {}

}  // namespace polaris
