// Banks, the catalogue and reprogramming, through a real daemon.
#include <future>
#include <string>

#include "client/c_api/handles.h"
#include "polaris.h"
#include "proto/chunk_codec.h"
#include "tests/backends/fixture.h"

namespace polaris {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using XclbinsTest = BackendFixture;
ON_BOTH_BACKENDS(XclbinsTest);

TEST_P(XclbinsTest, AnOutputInTheWrongBankIsMovedUnderItsHandle) {
  Start();
  ASSERT_TRUE(Adder().Adds("x"));
  for (const size_t count : {1000, 1000000}) {
    Adder adder(count, /*bank=*/0);
    EXPECT_EQ(Info().banks[1].used, 0);
    EXPECT_TRUE(adder.Adds("x"));
    EXPECT_GE(Info().banks[1].used, 4 * count);
  }
}

TEST_P(XclbinsTest, WhereNoPlacementWorksTheErrorNamesArgumentsAndBanks) {
  Start();
  Adder adder;
  const auto in_place = [&] {
    adder.queue.Run("krnl_arrayAdd", {adder.a, adder.b, adder.a, 1}, {"x", {}});
  };
  EXPECT_THAT(
      in_place,
      AllOf(
          Refused(
              "argument 0 (a), which krnl_arrayAdd_1 reaches only in DDR[0]"),
          Refused(
              "argument 2 (c), which krnl_arrayAdd_1 reaches only in DDR[1]")));
  EXPECT_EQ(adder.Read(adder.a), adder.values);
}

TEST_P(XclbinsTest, MallocCanNameTheArgumentThatTheBufferIsFor) {
  Start();
  ASSERT_TRUE(Adder().Adds("x"));
  const Device device = Client().OpenDevice();
  const Buffer c = device.MallocFor(2 * kMiB, "krnl_arrayAdd", 2, {"x", {}});
  EXPECT_EQ(Info().banks[1].used, 2 * kMiB);
  const Buffer later = device.MallocFor(kMiB, "krnl_arrayAdd", 2, {"y", {}});
  EXPECT_EQ(Info().saved_bytes, kMiB);
  EXPECT_THAT(
      [&] {
        device.MallocFor(9 * kMiB, "krnl_arrayAdd", 0, {"y", {}});
      },
      ThrowsError(ErrorCode::kResourceExhausted, "8388608 fit in DDR[0]"));
  EXPECT_THAT(
      [&] {
        device.MallocFor(4, "krnl_arrayAdd", 3, {"x", {}});
      },
      ThrowsError(ErrorCode::kInvalidArgument, "no buffer as argument 3"));
}

TEST_P(XclbinsTest, AKernelsNameKeepsItsMeaningWhateverOthersLoad) {
  Start();
  const auto ambiguous =
      ThrowsError(ErrorCode::kInvalidArgument, "x, y; name one");
  Adder ann;
  Adder bob;
  ann.Run({"x", {}});
  EXPECT_THAT([&] { bob.Run({}); }, ambiguous);
  for (int round = 0; round < 2; ++round) {
    bob.Run({"y", {}});
    ann.Run({});
    EXPECT_EQ(Info().loaded_xclbin, "x");
    // Nor does the session's own use of the other change it.
    ann.Run({"y", {}});
  }
  bob.Run({"x", {}});
  EXPECT_THAT([&] { bob.Run({}); }, ambiguous);
}

TEST_P(XclbinsTest, AKernelsNameKeepsItsMeaningWhenItsFileIsReplaced) {
  Start();
  Adder adder;
  adder.Run({"x", {}});
  adder.Run({});
  const auto reload_until = [&](const std::string& last_xclbin) {
    rig_.Add(last_xclbin, XclbinOf({"krnl_fill"}));
    daemon_->process().Signal(SIGHUP);
    return Eventually(
        [&] { return Info().kernels.back().xclbin == last_xclbin; });
  };
  xclbin::Metadata other = XclbinOf({"krnl_arrayAdd"});
  other.kernels[0].units.resize(1);
  other.kernels[0].units[0].name = "successor";
  rig_.Add("x", other);
  ASSERT_TRUE(reload_until("z1"));
  EXPECT_EQ(adder.Run({}), "krnl_arrayAdd_1");
  EXPECT_EQ(adder.Run({"x", {}}), "successor");

  std::filesystem::remove(rig_.folder().path() / "x.xclbin");
  ASSERT_TRUE(reload_until("z2"));
  EXPECT_THAT(
      [&] { adder.Run({}); },
      ThrowsError(ErrorCode::kNotSupported, "no longer serves xclbin \"x\""));
}

TEST_P(XclbinsTest, ALaunchRunsOnTheUnitThatItNames) {
  Start();
  Adder adder;
  EXPECT_EQ(adder.Run({"x", {"krnl_arrayAdd_2"}}), "krnl_arrayAdd_2");
  EXPECT_EQ(adder.Run({"x", {"krnl_arrayAdd:krnl_arrayAdd_1"}}),
            "krnl_arrayAdd_1");
  EXPECT_THAT(
      [&] {
        adder.Run({"x", {"third"}});
      },
      ThrowsError(ErrorCode::kInvalidArgument,
                  "only krnl_arrayAdd_1, krnl_arrayAdd_2"));
}

TEST_P(XclbinsTest, TwoUsersOfTwoXclbinsBothFinishWithTheirData) {
  Start();
  constexpr int kRounds = 50 / kSlowdown;
  const auto work = [](const char* xclbin, size_t count) {
    Adder adder(count);
    int right = 0;
    for (int i = 0; i < kRounds; ++i) right += adder.Adds(xclbin);
    return right;
  };
  Adder idle(kMiB);
  ASSERT_TRUE(idle.Adds("x"));
  auto first = std::async(std::launch::async, work, "x", 100000);
  auto second = std::async(std::launch::async, work, "y", 1000);
  EXPECT_EQ(first.get(), kRounds);
  EXPECT_EQ(second.get(), kRounds);
  EXPECT_TRUE(idle.Adds("x"));
}

TEST_P(XclbinsTest, ADownloadThatIsNotReadBlocksNoLoadAndKeepsItsBytes) {
  Start();
  Adder reader;
  Adder other;
  ASSERT_TRUE(reader.Adds("x"));
  const std::string bytes = Random().Bytes(48 * kMiB);
  const Buffer buffer = reader.device.Malloc(bytes.size());
  reader.queue.Write(buffer, bytes.data(), bytes.size());
  ASSERT_GE(daemon_->Used(), bytes.size());

  internal::Link& link = reader.device.c_handle()->session->link();
  const auto start = [&](uint32_t window) {
    v1::MemcpyRequest request;
    request.set_kind(v1::COPY_KIND_DEVICE_TO_HOST);
    request.mutable_source()->set_handle(buffer.c_handle()->handle);
    request.set_size(bytes.size());
    request.set_window(window);
    auto stream =
        link.GetChannel(internal::Route::kBulk).value()->Open("Memcpy", {});
    EXPECT_TRUE(stream->Write(Encode(request), /*last=*/window == 0));
    return stream;
  };
  const auto next_chunk = [](internal::Stream& stream) {
    grpc::ByteBuffer wire;
    v1::MemcpyResponse chunk;
    if (stream.Read(wire)) {
      EXPECT_THAT(Decode(wire, chunk), IsOk());
    }
    return chunk.data();
  };
  // One stalls between chunks, and the other in the middle of a write.
  const auto paced = start(/*window=*/1);
  ASSERT_FALSE(next_chunk(*paced).empty());
  const auto unpaced = start(/*window=*/0);
  std::string received = next_chunk(*unpaced);
  ASSERT_FALSE(received.empty());

  const Event launch = other.queue.RunAsync(
      "krnl_arrayAdd", {other.a, other.b, other.c, 1}, {"y", {}});
  ASSERT_TRUE(Eventually([&] { return launch.done(); }));
  launch.Wait();
  EXPECT_EQ(Info().loaded_xclbin, "y");
  EXPECT_GE(Info().saved_bytes, bytes.size());

  for (std::string chunk; !(chunk = next_chunk(*unpaced)).empty();) {
    received += chunk;
  }
  EXPECT_THAT(unpaced->Finish(), IsOk());
  EXPECT_TRUE(received == bytes);
}

TEST_P(XclbinsTest, LeftoversNeverBlockTheNextLoad) {
  Start();
  for (int i = 0; i < 100 / kSlowdown; ++i) {
    const std::string xclbin = i % 2 == 0 ? "x" : "y";
    ASSERT_TRUE(Adder(10).Adds(xclbin));
    ASSERT_EQ(Info().loaded_xclbin, xclbin);
    const Adder runs_nothing(100000);
  }
  EXPECT_EQ(daemon_->Used() + Info().saved_bytes, 0);
}

TEST_P(XclbinsTest, BuffersThatDoNotFitStayOnTheHostAndOnlyTheirLaunchFails) {
  Start();
  Adder large(3 * kMiB);
  ASSERT_TRUE(large.Adds("x"));
  ASSERT_TRUE(Adder().Adds("y"));
  EXPECT_EQ(Info().saved_bytes, 36 * kMiB);
  EXPECT_THAT([&] { large.Adds("y"); },
              Refused("DDR[0]: its buffer has 12582912 bytes"));
  large.queue.Copy(large.c, large.a, large.a.size());
  EXPECT_EQ(large.Read(large.c), large.values);
  EXPECT_EQ(Info().loaded_xclbin, "y");
  EXPECT_TRUE(large.Adds("x"));
}

TEST_P(XclbinsTest, TheFolderIsReadAgainOnSighupAndABadFileStopsNothing) {
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("x"));
  rig_.folder().Write("bad.xclbin", "xclbin2");
  rig_.Add("z", XclbinOf({"krnl_fill"}));
  std::filesystem::remove(rig_.folder().path() / "x.xclbin");
  daemon_->process().Signal(SIGHUP);
  ASSERT_TRUE(Eventually([] { return Info().kernels.back().xclbin == "z"; }));
  EXPECT_THAT([&] { adder.Adds("x"); },
              ThrowsError(ErrorCode::kNotSupported, "has no xclbin \"x\""));
  adder.queue.Run("krnl_fill", {adder.a, 0, 4, 0}, {"z", {}});
  adder.values[0] = 0;
  EXPECT_EQ(adder.Read(adder.a), adder.values);
}

using XrtTest = XrtFixture;

TEST_F(XrtTest, MemoryWorksBeforeAnyXclbinIsLoadedAndNeverCausesALoad) {
  Start();
  Adder adder;
  adder.queue.Copy(adder.c, adder.a, adder.a.size());
  EXPECT_EQ(adder.Read(adder.c), adder.values);
  EXPECT_THAT([&] { adder.Run({}); }, ThrowsError(ErrorCode::kInvalidArgument,
                                                  "several xclbins: x, y"));
  EXPECT_EQ(cards_.counts().loads, 0);
  EXPECT_TRUE(adder.Adds("y"));
}

TEST_F(XrtTest, APolarisProgramIsToldWhichKernelTheCardLacks) {
  Start();
  PolarisContext* context = polaris_create_context(0);
  float* x = nullptr;
  ASSERT_EQ(polaris_malloc(context, 8, reinterpret_cast<void**>(&x)),
            POLARIS_OK);
  EXPECT_EQ(polaris_gemm(context, 1, 1, 1, x, x, x + 1, nullptr),
            POLARIS_ERR_NOT_SUPPORT);
  EXPECT_THAT(polaris_last_error(), HasSubstr("no kernel \"krnl_gemm\""));
  polaris_destroy_context(context);
}

TEST_F(XrtTest, AHundredThousandBuffersCostAFewDriverCalls) {
  Start();
  Adder adder;
  ASSERT_TRUE(adder.Adds("y"));
  const ModelCards::Counts before = cards_.counts();
  std::vector<Buffer> buffers(100000 / kSlowdown / kSlowdown);
  for (Buffer& buffer : buffers) buffer = adder.device.Malloc(4);
  EXPECT_LE(cards_.counts().buffers_made - before.buffers_made, 7);
  EXPECT_LE(cards_.counts().syncs - before.syncs, 7);
  adder.queue.Run("krnl_arrayAdd", {adder.a, adder.b, buffers.back(), 1},
                  {"x", {}});
  EXPECT_EQ(adder.Read(buffers.back()), Ints{2});
  adder.queue.Free(std::move(buffers));
}

TEST_F(XrtTest, ATransferSyncsOnlyWhatItTouches) {
  Start();
  Adder adder(4 * kMiB);
  ASSERT_TRUE(adder.Adds("x"));
  const ModelCards::Counts before = cards_.counts();
  adder.queue.Write(adder.c.At(3), adder.values.data(), 5 * kMiB + 1);
  adder.queue.Read(adder.values.data(), adder.c.At(kMiB), 63);
  EXPECT_EQ(cards_.counts().bytes_to_device - before.bytes_to_device,
            5 * kMiB + 1);
  EXPECT_EQ(cards_.counts().bytes_from_device - before.bytes_from_device, 63);
}

TEST_F(XrtTest, KernelsJoinedByAStreamRunAtOnceAndEachSessionStartsAfresh) {
  rig_.Add("stream", XclbinOf({"produce", "consume"}));
  Start();
  // Returns the stream's running total.
  const auto pump = [](Adder& adder) {
    auto consumer = std::async(std::launch::async, [&] {
      adder.device.CreateQueue().Run("consume", {adder.c, 1000});
    });
    adder.queue.Run("produce", {adder.a, 1000});
    consumer.get();
    return adder.Read(adder.c).back();
  };
  std::optional<Adder> first(std::in_place);
  Adder second;
  EXPECT_EQ(pump(*first), 500500);
  auto waiting = std::async(std::launch::async, pump, std::ref(second));
  EXPECT_EQ(pump(*first), 2 * 500500);
  EXPECT_EQ(cards_.counts().loads, 1);
  first.reset();
  EXPECT_EQ(waiting.get(), 500500);
}

}  // namespace
}  // namespace polaris
