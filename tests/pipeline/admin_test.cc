// polaris/admin.h
#include "polaris/admin.h"

#include "tests/pipeline/fixture.h"
#include "tests/pipeline/queue_fixture.h"

namespace polaris {
namespace {

TEST_F(QueueTest, AnAdministratorSeesASessionAndEndsIt) {
  const DaemonList list = FindDaemons();
  ASSERT_EQ(list.daemons.size(), 1);
  EXPECT_EQ(list.problem, "");
  const auto& daemon = list.daemons[0];
  EXPECT_TRUE(daemon.info().answered);
  EXPECT_EQ(daemon.info().refusal, "");
  EXPECT_TRUE(daemon.GetUsage().sessions.empty());

  const Device device = daemon.OpenDevice(0);
  EXPECT_EQ(device.FetchInfo().name, daemon.info().devices.at(0).name);
  const Buffer buffer = device.Malloc(12345);
  const Usage usage = daemon.GetUsage();
  ASSERT_EQ(usage.sessions.size(), 1);
  EXPECT_EQ(usage.sessions[0].memory_bytes, 12345);
  EXPECT_EQ(usage.tenants.at(0).name, usage.sessions[0].tenant);
  EXPECT_EQ(usage.tenants[0].memory_quota_bytes, std::nullopt);

  daemon.EndSession(usage.sessions[0].id);
  EXPECT_THAT([&] { device.Malloc(1); },
              ThrowsError(ErrorCode::kSessionLost, "an administrator"));
  EXPECT_THAT([&] { daemon.EndSession(99); },
              ThrowsError(ErrorCode::kInvalidArgument, "no open session 99"));
  EXPECT_THAT([&] { daemon.OpenDevice(7); },
              ThrowsError(ErrorCode::kInvalidArgument, "no device 7"));
}

TEST(Admin, ADaemonThatIsNotThereIsListedWithWhy) {
  const DaemonList list = FindDaemons({"unix:/nonexistent/socket"});
  EXPECT_THAT(list.problem, testing::HasSubstr("no daemon answers"));
  ASSERT_EQ(list.daemons.size(), 1);
  EXPECT_FALSE(list.daemons[0].info().answered);
  EXPECT_THAT([&] { list.daemons[0].GetUsage(); },
              ThrowsError(ErrorCode::kUnavailable, "No such file"));
}

}  // namespace
}  // namespace polaris
