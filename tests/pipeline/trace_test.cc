// The trace that POLARIS_TRACE asks for.
#include <cstdint>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "tests/pipeline/fixture.h"
#include "tests/pipeline/queue_fixture.h"
#include "tests/support/folder.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using testing::HasSubstr;

TEST_F(QueueTest, ATraceShowsEachStageOfEachCommandAndIsAlwaysWhole) {
  const TemporaryFolder folder;
  const std::string path = folder.path() / "trace.json";
  const Setting setting("POLARIS_TRACE", path);
  const Device device = Open();
  const Buffer counter = Counter(device);
  const Buffer large = device.Malloc(5 * kMiB);
  Queue queue = device.CreateQueue();
  queue.Write(large, ReadAll(queue, large).data(), large.size());
  Event last;
  {
    const Frozen frozen(daemon_);
    for (int i = 0; i < 100; ++i) last = Count(queue, counter);
  }
  EXPECT_GT(last.launch().device_time.count(), 0);
  EXPECT_THROW(queue.Run("a\"b\\\n", {}), Error);

  // The session is still open.
  std::map<std::string, int> count;
  std::map<int64_t, std::vector<double>> open_until;
  std::map<std::string, std::vector<std::string>> open_async;
  for (const nlohmann::json& event :
       nlohmann::json::parse(std::ifstream(path))) {
    const std::string phase = event["ph"], name = event["name"];
    if (phase == "X" || phase == "b") ++count[name];
    if (phase == "b") open_async[event["id"]].push_back(name);
    if (phase == "e") {
      ASSERT_EQ(open_async[event["id"]].back(), name);
      open_async[event["id"]].pop_back();
    }
    if (phase != "X") continue;
    const double begin = event["ts"], end = begin + event["dur"].get<double>();
    std::vector<double>& ends = open_until[event["tid"]];
    while (!ends.empty() && ends.back() <= begin) ends.pop_back();
    ASSERT_TRUE(begin <= end && (ends.empty() || end <= ends.back())) << event;
    ends.push_back(end);
  }
  for (const auto& [id, names] : open_async)
    EXPECT_THAT(names, testing::IsEmpty());
  constexpr int kCommands = 106;
  EXPECT_EQ(count["krnl_arrayAdd"], 100);
  EXPECT_EQ(count["Write"], 2);
  EXPECT_EQ(count["Read"], 1);
  EXPECT_EQ(count["a\"b\\\\n"], 1);
  EXPECT_EQ(count["client"], kCommands);
  EXPECT_EQ(count["network"], 2 * kCommands);
  EXPECT_EQ(count["queue"], kCommands);
  EXPECT_EQ(count["device"], kCommands);
}

TEST_F(QueueTest, ATraceThatCannotBeWrittenIsReportedAndHarmsNothing) {
  const TemporaryFolder folder;
  const Setting setting("POLARIS_TRACE",
                        folder.path() / "absent" / "trace.json");
  testing::internal::CaptureStderr();
  const Device device = Open();
  Queue queue = device.CreateQueue();
  const int one = IntAt(queue, Counter(device).At(4));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("trace.json: No such file or directory"));
  EXPECT_EQ(one, 1);
}

}  // namespace
}  // namespace polaris
