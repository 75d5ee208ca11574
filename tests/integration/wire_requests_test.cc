// Good and bad requests through the RPCs of single commands.
#include <grpcpp/generic/generic_stub.h>

#include "grpc/health/v1/health.pb.h"
#include "proto/chunk_codec.h"
#include "tests/integration/wire_fixture.h"

namespace polaris::server {
namespace {

class WireTest : public WireFixture {
 protected:
  // Sends any bytes as a call's one message, and returns the first reply.
  absl::StatusOr<grpc::ByteBuffer> Raw(const std::string& path,
                                       const std::string& bytes) {
    grpc::CompletionQueue queue;
    const grpc::Slice slice(bytes);
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call = grpc::GenericStub(channel_).PrepareUnaryCall(
        Context(), path, {&slice, 1}, &queue);
    call->StartCall();
    call->Finish(&reply, &status, this);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    if (!status.ok()) return FromGrpc(status);
    return reply;
  }
};

TEST_F(WireTest, EveryRpcRefusesAHandleThatIsNotLiveInItsSession) {
  const std::string first = token_;
  const uint64_t foreign = Make("foreign.");
  token_ = Open();
  const uint64_t own = Make("original");
  const uint64_t freed = Make("freed...");
  ASSERT_THAT(Call(&Stub::Free, Text("handle: $0", freed)), IsOk());

  for (const uint64_t bad : {uint64_t{0}, freed, foreign, own + 1000}) {
    const auto refused = IsInvalid(
        absl::StrCat("handle ", bad, " names no live buffer of this session"));
    EXPECT_THAT(Call(&Stub::Free, Text("handle: $0", bad)), refused);
    EXPECT_THAT(
        Call(&Stub::Memset, Text("destination { handle: $0 } size: 4", bad)),
        refused);
    EXPECT_THAT(
        Call(&Stub::RunKernel,
             Text("kernel: 'krnl_arrayAdd' arguments: [{buffer {handle: "
                  "$0}}, {buffer {handle: $1}}, {buffer {handle: $1}}, "
                  "{int_value: 1}]",
                  bad, own)),
        refused);
    for (const auto& [kind, places] :
         {std::pair{kUp, "destination { handle: $0 }"},
          {kDown, "source { handle: $0 }"},
          {kWithin, "destination { handle: $0 } source { handle: $1 }"},
          {kWithin, "destination { handle: $1 } source { handle: $0 }"}}) {
      const std::string copy =
          absl::Substitute(absl::StrCat(kind, " ", places), bad, own);
      const std::string data = kind == kUp ? "evil" : "";
      EXPECT_THAT(Memcpy(Text("$0 size: 4", copy), data), refused);
      EXPECT_THAT(Memcpy2D(Text("$0 width: 2 height: 2 destination_pitch: 4 "
                                "source_pitch: 4",
                                copy),
                           data),
                  refused);
    }
  }
  EXPECT_EQ(Read(own, 8), "original");
  token_ = first;
  EXPECT_EQ(Read(foreign, 8), "foreign.");
}

TEST_F(WireTest, ACallNeedsALiveSession) {
  ASSERT_THAT(Call(&Stub::CloseSession, Text("")), IsOk());
  const auto lost = Fails(absl::StatusCode::kNotFound, "session is lost");
  EXPECT_THAT(Call(&Stub::Malloc, Text("size: 1")), lost);
  EXPECT_THAT(Call(&Stub::RenewSession, Text("")), lost);
  EXPECT_THAT(Memcpy(Text(kDown)), lost);
  token_.clear();
  EXPECT_THAT(Call(&Stub::Malloc, Text("size: 1")),
              IsInvalid("`polaris-session`"));
}

TEST_F(WireTest, AMalformedCopyIsRefusedAndTheNextCallWorks) {
  const uint64_t handle = Make("original");
  const std::string to = absl::StrCat("destination { handle: ", handle, " }");
  EXPECT_THAT(Memcpy(Text("kind: 99 $0 size: 4", to)), IsInvalid("kind 99"));
  EXPECT_THAT(Memcpy2D(Text("kind: 99 $0", to)), IsInvalid("kind 99"));
  EXPECT_THAT(Memcpy(Text("$0 size: 4", to)), IsInvalid("set `kind`"));
  EXPECT_THAT(Memcpy(Text("$0 size: 4", kUp), "evil"),
              IsInvalid("destination"));
  EXPECT_THAT(Memcpy(Text("$0 $1", kWithin, to), "evil"), IsInvalid("`data`"));
  EXPECT_THAT(Memcpy(Text("$0 $1 size: 3", kUp, to), "evil"),
              IsInvalid("at least 4 bytes"));
  EXPECT_THAT(Memcpy(Text("$0 $1 size: 0", kUp, to), "evil"),
              IsInvalid("at least 4 bytes"));
  EXPECT_THAT(Memcpy(Text("$0 $1 size: 4", kUp, to)),
              IsInvalid("after 0 of the copy's 4 bytes"));
  EXPECT_THAT(Call(&Stub::RunKernel, Text("")), IsInvalid("names no kernel"));

  const auto empty = stub_.Memcpy(Context());
  empty->WritesDone();
  EXPECT_THAT(FromGrpc(empty->Finish()), IsInvalid("before a request"));

  const auto two_headers = stub_.Memcpy(Context());
  for (int i = 0; i < 2; ++i)
    two_headers->Write(Text("$0 $1 size: 4", kUp, to));
  EXPECT_THAT(FromGrpc(two_headers->Finish()), IsInvalid("only `data`"));
  EXPECT_EQ(Read(handle, 8), "original");
}

TEST_F(WireTest, BytesThatAreNoMessageAreRefusedByEveryRpc) {
  const auto* service = v1::Command::descriptor()->file()->service(0);
  for (int i = 0; i < service->method_count(); ++i) {
    EXPECT_THAT(Raw(absl::StrCat("/polaris.v1.Accelerator/",
                                 service->method(i)->name()),
                    "\x0a\xff\xff\xff"),
                IsInvalid("valid"))
        << service->method(i)->name();
  }
  EXPECT_THAT(Call(&Stub::RenewSession, Text("")), IsOk());
}

TEST_F(WireTest, AnOversizedRequestIsRefusedUnread) {
  EXPECT_THAT(Raw("/polaris.v1.Accelerator/ListDevices",
                  std::string(64 * kKiB + 1, 'x')),
              IsExhausted("limit of 65536"));
  EXPECT_THAT(
      Raw("/polaris.v1.Accelerator/Submit", std::string(2 * kMiB + 1, 'x')),
      IsExhausted("limit of 2097152"));
}

TEST_F(WireTest, NoRangeEscapesItsBufferByOverflow) {
  const std::string original(64, 'o');
  const uint64_t handle = Make(original);
  const std::string good = absl::StrCat("{ handle: ", handle, " }");
  const auto refused = IsInvalid("do not fit in a buffer of 64 bytes");
  struct Case {
    uint64_t offset, width, height, pitch;
  };
  for (const auto [offset, width, height, pitch] :
       {Case{0, 1, 3, 1ULL << 63}, Case{0, 1, (1ULL << 63) + 1, 2},
        Case{UINT64_MAX, 2, 1, 2}, Case{2, UINT64_MAX, 1, UINT64_MAX},
        Case{0, 1ULL << 32, 1ULL << 32, 1ULL << 32}, Case{0, 65, 1, 65},
        Case{64, 1, 1, 1}, Case{65, 0, 1, 0}}) {
    const std::string bad =
        absl::Substitute("{ handle: $0 offset: $1 }", handle, offset);
    for (const std::string& places :
         {absl::StrCat(kUp, " destination ", bad),
          absl::StrCat(kDown, " source ", bad),
          absl::StrCat(kWithin, " destination ", bad, " source ", good),
          absl::StrCat(kWithin, " destination ", good, " source ", bad)}) {
      EXPECT_THAT(Memcpy2D(Text("$0 width: $1 height: $2 destination_pitch: $3 "
                                "source_pitch: $3",
                                places, width, height, pitch)),
                  refused);
      if (height > 1) continue;
      EXPECT_THAT(Memcpy(Text("$0 size: $1", places, width)), refused);
      EXPECT_THAT(
          Call(&Stub::Memset, Text("destination $0 size: $1", bad, width)),
          refused);
    }
  }
  EXPECT_EQ(Read(handle, 64), original);
}

TEST_F(WireTest, TheLastRowNeedsNoPadding) {
  const auto upload = [&](uint64_t handle, int pitch) {
    return Memcpy2D(Text("$0 destination { handle: $1 } width: 5 height: 3 "
                         "destination_pitch: $2",
                         kUp, handle, pitch),
                    "aaaaabbbbbccccc", 4);
  };
  const uint64_t fits = Make(std::string(21, '.'));
  const uint64_t short_by_one = Make(std::string(20, '.'));
  EXPECT_THAT(upload(fits, 8), IsOk());
  EXPECT_THAT(upload(fits, 4), IsInvalid("less than the width"));
  EXPECT_EQ(Read(fits, 21), "aaaaa...bbbbb...ccccc");
  EXPECT_THAT(upload(short_by_one, 8), IsInvalid("buffer of 20 bytes"));
  EXPECT_EQ(Read(short_by_one, 20), std::string(20, '.'));
}

TEST_F(WireTest, CopiesAroundTheDefaultMessageLimitComeBackWhole) {
  Random random;
  for (const uint64_t size : {4 * kMiB - 1, 4 * kMiB, 4 * kMiB + 1}) {
    const std::string bytes = random.Bytes(size);
    const uint64_t handle = Make(std::string(size, '.'));
    ASSERT_THAT(Memcpy(Text("$0 destination { handle: $1 } size: $2", kUp,
                            handle, size),
                       bytes, size),
                IsOk());
    EXPECT_TRUE(Read(handle, size) == bytes);
  }
  const std::string rows = random.Bytes(10 * kMiB);
  const uint64_t handle = Make(std::string(11 * kMiB, '.'));
  const std::string shape = absl::Substitute(
      "width: $0 height: 2 destination_pitch: $1 source_pitch: $1", 5 * kMiB,
      6 * kMiB);
  const Text up("$0 destination { handle: $1 } $2", kUp, handle, shape);
  ASSERT_THAT(Memcpy2D(up, rows, 3 * kMiB), IsOk());
  EXPECT_TRUE(
      Memcpy2D(Text("$0 source { handle: $1 } $2", kDown, handle, shape))
          .value() == rows);
  EXPECT_THAT(Memcpy2D(up, rows, rows.size()), IsExhausted("8388608"));
}

TEST_F(WireTest, HealthAnswersForTheDaemonAndItsService) {
  using grpc::health::v1::HealthCheckResponse;
  const auto check = [&](const char* service) {
    const grpc::health::v1::HealthCheckRequest request =
        Text("service: '$0'", service);
    return Raw("/grpc.health.v1.Health/Check", request.SerializeAsString());
  };
  for (const char* service : {"", "polaris.v1.Accelerator"}) {
    grpc::ByteBuffer reply = check(service).value();
    HealthCheckResponse response;
    ASSERT_THAT(Decode(reply, response), IsOk());
    EXPECT_EQ(response.status(), HealthCheckResponse::SERVING);
  }
  EXPECT_THAT(check("other"), Fails(absl::StatusCode::kNotFound, "other"));
}

}  // namespace
}  // namespace polaris::server
