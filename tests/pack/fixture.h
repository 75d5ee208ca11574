#ifndef TESTS_PACK_FIXTURE_H_
#define TESTS_PACK_FIXTURE_H_

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/files.h"
#include "polaris/client.h"
#include "subprocess/child.h"
#include "tests/support/daemon.h"
#include "tests/support/folder.h"
#include "tests/support/testing.h"

namespace polaris {

inline std::string Contents(const std::filesystem::path& path) {
  return ReadWholeFile(path, kGiB).value_or("");
}

inline std::string Data(const std::string& name) {
  return std::filesystem::absolute("tests/pack/data/" + name);
}

struct Packed {
  int status;
  std::string messages;
  // Empty if none was written.
  std::string xclbin;
};

// Runs `polarisctl pack WORDS -o FILE` in the folder.
inline Packed RunPack(std::vector<std::string> words,
                      const TemporaryFolder& folder = {}) {
  words.insert(words.begin(), {std::filesystem::absolute("cli/polarisctl"),
                               "pack", "-o", "out.xclbin"});
  std::filesystem::remove(folder.path() / "out.xclbin");
  // PoCL's compiler frees little of its memory.
  words.insert(
      words.begin(),
      {"env", "ASAN_OPTIONS=detect_leaks=0", "XDG_CONFIG_HOME=/nonexistent",
       "XDG_CACHE_HOME=" + (folder.path() / "cache").string()});
  const int status = *Child::Fork([&] {
                        std::filesystem::current_path(folder.path());
                        dup2(creat("messages", 0600), STDERR_FILENO);
                        return Child::Exec(words);
                      })->Wait();
  return {status, Contents(folder.path() / "messages"),
          Contents(folder.path() / "out.xclbin")};
}

inline std::string PackOrFail(const std::vector<std::string>& words) {
  const Packed packed = RunPack(words);
  EXPECT_EQ(packed.status, 0) << packed.messages;
  return packed.xclbin;
}

// The place, as a message names it, of the first line of a data file that has
// the text.
inline std::string LineOf(const std::string& name, const std::string& text) {
  const std::string whole = Contents(Data(name));
  const std::string before = whole.substr(0, whole.find(text));
  return Data(name) + ":" +
         std::to_string(1 + std::ranges::count(before, '\n'));
}

// A daemon that takes uploads, and whose log can be read.
class LoggedDaemon {
 public:
  explicit LoggedDaemon(std::vector<std::string> flags = {}) {
    flags.emplace_back("--allow_upload");
    const int terminal = dup(STDERR_FILENO);
    const int file = creat((folder_.path() / "log").c_str(), 0600);
    dup2(file, STDERR_FILENO);
    daemon_ = std::make_unique<Daemon>(flags);
    dup2(terminal, STDERR_FILENO);
    close(terminal);
    close(file);
  }
  ~LoggedDaemon() {
    daemon_.reset();
    EXPECT_FALSE(testing::Test::HasFailure()) << log().substr(0, 20 * kKiB);
  }

  Daemon* operator->() { return daemon_.get(); }
  // Only what kernels print is sure to be there when their launch has ended.
  std::string log() const { return Contents(folder_.path() / "log"); }
  bool EventuallyLogs(const std::string& text) const {
    return Eventually([&] { return log().find(text) != std::string::npos; });
  }

 private:
  TemporaryFolder folder_;
  std::unique_ptr<Daemon> daemon_;
};

// A session that runs the kernels of one xclbin.
struct User {
  explicit User(const std::string& xclbin)
      : name(device.AddXclbin(xclbin.data(), xclbin.size()).name) {}

  void Run(const std::string& kernel, const std::vector<Argument>& arguments,
           int unit = 1) {
    queue.Run(kernel, arguments, On(kernel, unit));
  }

  KernelOptions On(const std::string& kernel, int unit) const {
    return {name, {kernel + "_" + std::to_string(unit)}};
  }

  template <typename T>
  Buffer Holding(const std::vector<T>& values) {
    Buffer buffer = device.Malloc(values.size() * sizeof(T));
    queue.Write(buffer, values.data(), buffer.size());
    return buffer;
  }

  template <typename T>
  std::vector<T> Values(const Buffer& buffer) {
    std::vector<T> values(buffer.size() / sizeof(T));
    queue.Read(values.data(), buffer, buffer.size());
    return values;
  }

  Client client;
  Device device = client.OpenDevice();
  Queue queue = device.CreateQueue();
  std::string name;
};

}  // namespace polaris

#endif  // TESTS_PACK_FIXTURE_H_
