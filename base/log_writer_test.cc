#include "base/log_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <future>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

std::string ReadToEnd(int descriptor) {
  std::string all;
  std::array<char, 4096> bytes;
  for (ssize_t count = 0;
       (count = read(descriptor, bytes.data(), bytes.size())) > 0;) {
    all.append(bytes.data(), count);
  }
  return all;
}

TEST(LogWriter, NeverWaitsForItsReaderAndAccountsForEveryLine) {
  for (const int flags : {0, O_NONBLOCK}) {
    std::array<int, 2> ends;
    ASSERT_EQ(pipe(ends.data()), 0);
    fcntl(ends[1], F_SETFL, flags);
    std::optional<LogWriter> writer(
        std::in_place, ends[1], 10'000,
        [](uint64_t count) { return absl::StrCat("-", count, "\n"); });
    // Far more than the pipe and the queue hold together.
    constexpr int kLines = 100'000;
    for (int i = 0; i < kLines; ++i) writer->Write(absl::StrCat(i, "\n"));
    const uint64_t dropped = writer->dropped();
    EXPECT_GT(dropped, kLines / 2);

    auto text = std::async(std::launch::async, ReadToEnd, ends[0]);
    writer.reset();
    close(ends[1]);
    int next = 0;
    uint64_t reported = 0;
    const std::string lines = text.get();
    for (const absl::string_view line :
         absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      const int number = std::stoi(std::string(line));
      if (number < 0) {
        next -= number;
        reported -= number;
      } else {
        ASSERT_EQ(number, next++);
      }
    }
    EXPECT_EQ(next, kLines);
    EXPECT_EQ(reported, dropped);
    close(ends[0]);
  }
}

TEST(LogWriter, CountsTheLinesThatAFullDiskRefuses) {
  const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
  {
    LogWriter writer(full, 100, nullptr);
    writer.Write("one\n");
    EXPECT_TRUE(Eventually([&] { return writer.dropped() == 1; }));
  }
  close(full);
}

}  // namespace
}  // namespace polaris
