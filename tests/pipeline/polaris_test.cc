// What POLARIS_PIPELINE=1 adds. tests/polaris runs under it too.
#include "polaris.h"

#include <filesystem>
#include <future>
#include <set>
#include <vector>

#include "polaris/admin.h"
#include "polaris/allocators.h"
#include "tests/pipeline/fixture.h"

namespace polaris {
namespace {

class PipelinedTest : public testing::Test {
 protected:
  ~PipelinedTest() override { polaris_destroy_context(context_); }

  template <typename T = int>
  T* Allocate(size_t count) {
    void* block = nullptr;
    EXPECT_EQ(polaris_malloc(context_, sizeof(T) * count, &block), POLARIS_OK);
    return static_cast<T*>(block);
  }
  PolarisStatus Set(int* to, int value) {
    return polaris_memcpy(context_, POLARIS_HOST_TO_DEVICE, to, &value, 4);
  }
  int Get(const int* from, PolarisContext* context = nullptr) {
    int value = -1;
    polaris_memcpy(context ? context : context_, POLARIS_DEVICE_TO_HOST, &value,
                   from, 4);
    return value;
  }
  PolarisStatus Add(const int* a, const int* b, int* sum, int count = 1) {
    return polaris_run_kernel(context_, "krnl_arrayAdd", a, b, sum, count);
  }

  const Setting pipeline_{"POLARIS_PIPELINE", " On\r"};
  const Setting lease_{"POLARIS_LEASE", "60s"};
  Daemon daemon_{{"--log_level=error", "--emulated_memory=100MiB",
                  "--emulated_devices=2"}};
  PolarisContext* const context_ = polaris_create_context(0);
};

TEST_F(PipelinedTest, CallsWithoutDataReturnAtOnceAndTheirSourceMayBeReused) {
  constexpr size_t kCount = 300'000;
  float* x = Allocate<float>(kCount);
  float* scratch = Allocate<float>(kCount);
  std::vector<float> host(kCount, 2);
  {
    const Frozen frozen(daemon_);
    const PolarisStatus statuses[] = {
        polaris_memcpy(context_, POLARIS_HOST_TO_DEVICE, scratch, host.data(),
                       4 * kCount),
        polaris_memset(context_, scratch, 4),
        polaris_memcpy(context_, POLARIS_DEVICE_TO_DEVICE, x, scratch,
                       4 * kCount),
        polaris_eltwise(context_, POLARIS_MUL, kCount, 1, x, 1, scratch, 0, x),
        polaris_activation(context_, POLARIS_RELU, kCount, 2, x, 0, x),
        polaris_gemm(context_, 1, 1, 2, scratch + 1, scratch + 1, x + 1,
                     nullptr),
        polaris_free(context_, scratch)};
    EXPECT_THAT(statuses, testing::Each(POLARIS_OK));
    host.assign(kCount, -1);
    EXPECT_EQ(polaris_memset(context_, x, 4 * kCount + 1), POLARIS_ERR_INVALID);
  }
  ASSERT_EQ(polaris_memcpy(context_, POLARIS_DEVICE_TO_HOST, host.data(), x,
                           4 * kCount),
            POLARIS_OK);
  EXPECT_EQ(host[0], 0);
  EXPECT_EQ(std::count(host.begin(), host.end(), 8), kCount - 1);
}

TEST_F(PipelinedTest, WorkThatPassesFromThreadToThreadKeepsItsOrder) {
  int* sum = Allocate(1);
  int* term = Allocate(1);
  // Threads that overlap have different IDs, and so different queues.
  std::vector<std::jthread> threads;
  {
    const Frozen frozen(daemon_);
    for (int round = 0; round < 40; ++round) {
      std::promise<void> queued;
      std::future<void> returned = queued.get_future();
      threads.emplace_back([&, round, queued = std::move(queued)]() mutable {
        // Later threads have less to do first.
        for (int i = round; i < 40; ++i)
          EXPECT_EQ(Set(term, round), POLARIS_OK);
        EXPECT_EQ(Add(sum, term, sum), POLARIS_OK);
        queued.set_value();
      });
      returned.wait();
    }
  }
  PolarisContext* other = polaris_create_context(0);
  EXPECT_EQ(Get(sum, other), 39 * 40 / 2);
  polaris_destroy_context(other);
}

TEST_F(PipelinedTest, MappedMemoryIsCurrentWhenACallReturns) {
  int* device = Allocate(1);
  int* mapped = MappedHostAllocator<int>::create(1);
  for (int round = 1; round <= 20; ++round) {
    ASSERT_EQ(Set(device, round), POLARIS_OK);
    *mapped = 100;
    ASSERT_EQ(Add(mapped, device, mapped), POLARIS_OK);
    ASSERT_EQ(*mapped, 100 + round);
  }
  MappedHostAllocator<int>::free(mapped);
}

TEST_F(PipelinedTest, ADeviceErrorSurfacesOnceAtTheNextCallThatWaits) {
  int* x = Allocate(1);
  int* y = Allocate(1);
  ASSERT_EQ(Set(x, 1), POLARIS_OK);
  ASSERT_EQ(Add(x, x, x, 1000), POLARIS_OK);
  ASSERT_EQ(Set(x, 2), POLARIS_OK);
  // Another thread, with other blocks, is not disturbed.
  std::jthread([&] { EXPECT_EQ(Get(y), 0); }).join();
  EXPECT_EQ(Get(x), -1);
  EXPECT_THAT(polaris_last_error(), testing::HasSubstr("n_elements=1000"));
  EXPECT_EQ(Get(x), 1);
  EXPECT_EQ(polaris_synchronize(context_), POLARIS_OK);

  std::jthread([&] { EXPECT_EQ(Add(x, x, x, 1000), POLARIS_OK); }).join();
  EXPECT_EQ(polaris_synchronize(context_), POLARIS_ERR_INVALID);
  EXPECT_EQ(polaris_synchronize(context_), POLARIS_OK);
  EXPECT_EQ(Get(x), 1);
}

TEST_F(PipelinedTest, AProducerIsToldOfItsFailureThoughAConsumerWasFirst) {
  int* x = Allocate(1);
  int* y = Allocate(1);
  Actor producer;
  producer.Do([&] {
    EXPECT_EQ(Add(x, x, x, 1000), POLARIS_OK);
    EXPECT_EQ(Set(y, 1), POLARIS_OK);
  });
  for (const int* block : {x, y}) {
    EXPECT_EQ(Get(block), -1);
    EXPECT_EQ(Get(block), 0);
  }
  producer.Do([&] {
    EXPECT_EQ(Set(x, 2), POLARIS_ERR_INVALID);
    EXPECT_EQ(Set(x, 3), POLARIS_OK);
  });
  EXPECT_EQ(Get(x), 3);
}

TEST_F(PipelinedTest, ADestroyedContextTakesAlongOnlyAFailureThatIsAllItsOwn) {
  int* x = Allocate(1);
  for (const bool shared : {false, true}) {
    PolarisContext* doomed = polaris_create_context(0);
    void* own = nullptr;
    ASSERT_EQ(polaris_malloc(doomed, 4, &own), POLARIS_OK);
    EXPECT_EQ(polaris_run_kernel(doomed, "krnl_arrayAdd", own, own, own, 1000),
              POLARIS_OK);
    if (shared) {
      EXPECT_EQ(Set(x, 1), POLARIS_OK);
    }
    polaris_destroy_context(doomed);
    EXPECT_THAT(polaris_last_error(), testing::HasSubstr("n_elements=1000"));
    EXPECT_EQ(polaris_synchronize(context_),
              shared ? POLARIS_ERR_INVALID : POLARIS_OK);
    EXPECT_EQ(Get(x), 0);
  }
}

TEST_F(PipelinedTest, AThreadThatAlternatesBetweenDevicesKeepsItsQueues) {
  PolarisContext* const contexts[] = {context_, polaris_create_context(1)};
  int* x = Allocate(1);
  std::set<std::filesystem::path> threads;
  size_t at_first = 0;
  for (int turn = 0; turn < 40; ++turn) {
    EXPECT_EQ(polaris_memset(contexts[turn % 2], x, 4), POLARIS_OK);
    EXPECT_EQ(Get(x, contexts[turn % 2]), 0);
    for (const auto& each :
         std::filesystem::directory_iterator("/proc/self/task")) {
      threads.insert(each.path());
    }
    if (turn == 0) at_first = threads.size();
  }
  // Each queue has one, and gRPC starts a few when it likes.
  EXPECT_LT(threads.size() - at_first, 20);
  polaris_destroy_context(contexts[1]);
}

TEST_F(PipelinedTest, TheCopyOfAnOverlappingInputMayTakeMemoryThatWasFreed) {
  constexpr size_t kCount = 2 * kMiB;
  float* x = Allocate<float>(kCount + 1);
  char* filler = Allocate<char>(88 * kMiB);
  for (int i = 0; i < 10; ++i) polaris_memset(context_, filler, 88 * kMiB);
  ASSERT_EQ(polaris_free(context_, filler), POLARIS_OK);
  EXPECT_EQ(polaris_activation(context_, POLARIS_RELU, kCount, 1, x, 0, x + 1),
            POLARIS_OK);
}

TEST_F(PipelinedTest, WhatAKernelDeclaresIsCheckedAtOnce) {
  int* x = Allocate(1);
  EXPECT_EQ(polaris_run_kernel(context_, "krnl_arrayAdd", x, x, x),
            POLARIS_ERR_INVALID);
  EXPECT_EQ(polaris_run_kernel(context_, "krnl_arrayAdd", x, x, 1, 1),
            POLARIS_ERR_INVALID);
  EXPECT_EQ(polaris_run_kernel(context_, "krnl_arrayAdd", x, x, x, 1.5),
            POLARIS_ERR_INVALID);
  EXPECT_EQ(polaris_run_kernel(context_, "krnl_arrayAdd", x, x, x, 1L << 31),
            POLARIS_ERR_INVALID);
  EXPECT_EQ(polaris_synchronize(context_), POLARIS_OK);
}

TEST_F(PipelinedTest, MemoryThatWasFreedCanBeAllocatedAgain) {
  for (int round = 0; round < 3; ++round) {
    char* block = Allocate<char>(90 * kMiB);
    for (int i = 0; i < 300; ++i) polaris_memset(context_, block, 4);
    ASSERT_EQ(polaris_free(context_, block), POLARIS_OK);
  }
}

TEST_F(PipelinedTest, AMisspeltSettingIsNamed) {
  const Setting misspelt("POLARIS_PIPELINE", "ture");
  // The settings are read again once the session is lost.
  FindDaemons().daemons[0].EndSession(1);
  ASSERT_TRUE(
      Eventually([&] { return polaris_synchronize(context_) != POLARIS_OK; }));
  EXPECT_EQ(polaris_create_context(0), nullptr);
  EXPECT_THAT(polaris_last_error(),
              testing::HasSubstr("POLARIS_PIPELINE is \"ture\""));
}

}  // namespace
}  // namespace polaris
