// Streams that stay open, break, or are replaced.
#include "tests/integration/wire_fixture.h"

namespace polaris::server {
namespace {

class StreamTest : public WireFixture {
 protected:
  using Submit =
      grpc::ClientReaderWriter<v1::SubmitRequest, v1::SubmitResponse>;

  static std::vector<v1::Result> Results(Submit& stream, size_t count) {
    std::vector<v1::Result> results;
    for (v1::SubmitResponse batch;
         results.size() < count && stream.Read(&batch);) {
      results.insert(results.end(), batch.results().begin(),
                     batch.results().end());
    }
    EXPECT_EQ(results.size(), count);
    results.resize(count);
    return results;
  }

  static absl::Status Ending(Submit& stream) {
    for (v1::SubmitResponse unread; stream.Read(&unread);) {
    }
    return FromGrpc(stream.Finish());
  }

  static Text Increment(uint64_t handle, int sequence) {
    return Text(
        "commands { run_kernel { kernel: 'gated' arguments { buffer { handle: "
        "$0 "
        "} } order { queue: 1 sequence: $1 } } }",
        handle, sequence);
  }

  // Leaves an upload of 8 bytes open after its first 4.
  auto HalfAnUpload(uint64_t handle, const char* order = "") {
    auto stream = stub_.Memcpy(Context());
    stream->Write(
        Text("$0 destination { handle: $1 } size: 8 data: 'half' "
             "window: 1 $2",
             kUp, handle, order));
    v1::MemcpyResponse stored;
    EXPECT_TRUE(stream->Read(&stored));
    return stream;
  }
};

TEST_F(StreamTest, SubmitRunsABatchInOrderAndEndsAfterItsLastResult) {
  const uint64_t handle = Make("........");
  const auto stream = stub_.Submit(Context());
  stream->Write(Text(R"(
      commands { memcpy { $0 destination { handle: $2 } size: 4 data: 'aaaa'
                          order { queue: 1 sequence: 1 } } }
      commands { run_kernel { kernel: 'gated' arguments { buffer { handle: $2 } }
                              order { queue: 1 sequence: 2 } } }
      commands { memset { destination { handle: $2 offset: 6 } size: 1 value: 122
                          order { queue: 1 sequence: 3 } } }
      commands { memcpy_2d { $1 source { handle: $2 } width: 2 height: 2
                             source_pitch: 6 order { queue: 1 sequence: 4 } } }
      commands { memcpy { $0 destination { handle: $2 } size: 4 data: 'abc'
                          order { queue: 1 sequence: 5 } } })",
                     kUp, kDown, handle));
  stream->WritesDone();
  const std::vector<v1::Result> results = Results(*stream, 5);
  EXPECT_EQ(results[1].run_kernel().compute_unit(), "gated_1");
  EXPECT_EQ(results[3].memcpy_2d().data(), "baz.");
  EXPECT_THAT(StatusOf(results[4]), IsInvalid("came with 3 bytes"));
  EXPECT_THAT(Ending(*stream), IsOk());
}

TEST_F(StreamTest, SubmitKeepsItsLimitsAndNeedsOrders) {
  for (const char* batch : {"commands {}", "commands { malloc { size: 1 } }"}) {
    const auto stream = stub_.Submit(Context());
    stream->Write(Text(batch));
    EXPECT_THAT(Ending(*stream), IsInvalid("`order`"));
  }
  const auto stream = stub_.Submit(Context());
  stream->Write(
      Text("commands { memcpy { $0 source { handle: $1 } size: 262145 "
           "order { queue: 1 sequence: 1 } } }",
           kDown, Make(std::string(262145, '.'))));
  EXPECT_THAT(StatusOf(Results(*stream, 1)[0]), IsExhausted("limit of 262144"));
  v1::SubmitRequest huge;
  while (huge.commands_size() <= 4096) huge.add_commands();
  stream->Write(huge);
  EXPECT_THAT(Ending(*stream), IsExhausted("limit of 4096 commands"));
}

TEST_F(StreamTest, ResultsLargerThanAMessageComeInSeveral) {
  const std::string bytes = Random().Bytes(256 * kKiB);
  const uint64_t handle = Make(bytes);
  v1::SubmitRequest batch;
  for (int sequence = 1; sequence <= 64; ++sequence) {
    *batch.add_commands() = Text(
        "memcpy { $0 source { handle: $1 } size: $2 order { queue: 1 sequence: "
        "$3 } }",
        kDown, handle, bytes.size(), 65 - sequence);
  }
  const auto stream = stub_.Submit(Context());
  stream->Write(batch);
  for (const v1::Result& result : Results(*stream, 64)) {
    EXPECT_TRUE(result.memcpy().data() == bytes);
  }
}

TEST_F(StreamTest, ARefusalSaysHowManyCommandsWereTaken) {
  const v1::OpenSessionResponse opened =
      Call(&Stub::OpenSession, Text("")).value();
  EXPECT_THAT(
      opened.capabilities(),
      testing::ElementsAre(v1::CAPABILITY_ERROR_DETAIL, v1::CAPABILITY_CANCEL,
                           v1::CAPABILITY_RESERVE));
  grpc::ClientContext* context = Context();
  const auto stream = stub_.Submit(context);
  stream->Write(Text(R"(commands { wait { order { queue: 1 sequence: 1 } } }
                        commands { wait { order { queue: 1 sequence: 2 } } }
                        commands { wait { order { queue: 0 sequence: 1 } } })"));
  for (v1::SubmitResponse response; stream->Read(&response);) {
  }
  EXPECT_EQ(stream->Finish().error_code(), grpc::StatusCode::INVALID_ARGUMENT);
  const auto found =
      context->GetServerTrailingMetadata().find("polaris-error-bin");
  ASSERT_NE(found, context->GetServerTrailingMetadata().end());
  v1::ErrorDetail detail;
  ASSERT_TRUE(
      detail.ParseFromArray(found->second.data(), found->second.size()));
  EXPECT_EQ(detail.commands_taken(), 2);
}

TEST_F(StreamTest, ADownloadComesInChunksOfTheSizeAskedForWithinBounds) {
  const uint64_t handle = Make(std::string(64 * kKiB, 'x'));
  for (const auto& [asked, got] :
       {std::pair(10000, 10000), std::pair(1, 4096)}) {
    const auto stream = stub_.Memcpy(Context());
    stream->WriteLast(
        Text("$0 source { handle: $1 } size: 65536 chunk_bytes: $2", kDown,
             handle, asked),
        {});
    v1::MemcpyResponse response;
    ASSERT_TRUE(stream->Read(&response));
    EXPECT_EQ(response.data().size(), got);
    while (stream->Read(&response)) {
    }
    EXPECT_TRUE(stream->Finish().ok());
  }
}

TEST_F(StreamTest, AfterABrokenStreamNothingRunsTwiceAndNoReplyIsLost) {
  const uint64_t handle = Make("0...");
  Gate gate;
  grpc::ClientContext* context = Context();
  const auto broken = stub_.Submit(context);
  for (const int sequence : {1, 2}) broken->Write(Increment(handle, sequence));
  ASSERT_TRUE(gate.Holds(1));
  context->TryCancel();
  gate.Open();

  const auto stream = stub_.Submit(Context());
  for (const int sequence : {1, 2, 3})
    stream->Write(Increment(handle, sequence));
  const std::vector<v1::Result> results = Results(*stream, 3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(results[i].id().sequence(), i + 1);
  EXPECT_EQ(Read(handle, 4), "3...");
}

TEST_F(StreamTest, ANewStreamFencesOffTheOld) {
  const uint64_t handle = Make("0...");
  const auto old = stub_.Submit(Context());
  old->Write(Increment(handle, 1));
  Results(*old, 1);
  const auto fresh = stub_.Submit(Context());
  fresh->Write(Increment(handle, 2));
  Results(*fresh, 1);
  old->Write(Increment(handle, 3));
  EXPECT_THAT(Ending(*old), IsAborted("newer call"));
  EXPECT_EQ(Read(handle, 4), "2...");
}

TEST_F(StreamTest, AnUnfinishedUploadKeepsItsPlaceAndStartsOver) {
  constexpr char kOrder[] = "order { queue: 1 sequence: 1 }";
  const uint64_t handle = Make("........");
  const auto submit = stub_.Submit(Context());
  submit->Write(Increment(handle, 2));

  const auto ended_early = HalfAnUpload(handle, kOrder);
  ended_early->WritesDone();
  EXPECT_THAT(FromGrpc(ended_early->Finish()), IsInvalid("after 4 of"));
  const auto stalled = HalfAnUpload(handle, kOrder);
  ASSERT_THAT(Memcpy(Text("$0 destination { handle: $1 } size: 8 $2", kUp,
                          handle, kOrder),
                     "0 whole!"),
              IsOk());
  EXPECT_THAT(FromGrpc(stalled->Finish()), IsAborted("newer call"));
  Results(*submit, 1);
  EXPECT_EQ(Read(handle, 8), "1 whole!");
}

TEST_F(StreamTest, AMalformedCopyTakesItsPlaceAndFails) {
  const uint64_t handle = Make("0.......");
  EXPECT_THAT(Memcpy(Text("order { queue: 1 sequence: 1 }"), "x"),
              IsInvalid("`kind`"));
  const auto submit = stub_.Submit(Context());
  submit->Write(Text("commands { wait { order { queue: 1 sequence: 2 } } }"));
  EXPECT_THAT(StatusOf(Results(*submit, 1)[0]), IsInvalid("`kind`"));

  const auto upload = HalfAnUpload(handle, "order { queue: 1 sequence: 3 }");
  upload->Write(Text("size: 4"));
  submit->Write(Increment(handle, 4));
  EXPECT_THAT(StatusOf(Results(*submit, 1)[0]), IsAborted("only `data`"));
}

TEST_F(StreamTest, ADownloadKeepsItsPlaceUntilAcknowledged) {
  const uint64_t handle = Make("0...");
  const auto submit = stub_.Submit(Context());
  submit->Write(Increment(handle, 2));
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(Memcpy(Text("$0 source { handle: $1 } size: 4 order { queue: 1 "
                          "sequence: 1 }",
                          kDown, handle))
                  .value_or("failed"),
              "0...");
  }
  submit->Write(Text("acknowledged { queue: 1 sequence: 1 }"));
  Results(*submit, 1);
  EXPECT_EQ(Read(handle, 4), "1...");
}

TEST_F(StreamTest, ABufferFreedDuringAnUploadLivesUntilItEnds) {
  const uint64_t handle = Make(std::string(kMiB, '.'));
  const auto upload = HalfAnUpload(handle);
  ASSERT_THAT(Call(&Stub::Free, Text("handle: $0", handle)), IsOk());
  EXPECT_EQ(Used(), kMiB);
  upload->WriteLast(Text("data: 'rest'"), {});
  for (v1::MemcpyResponse stored; upload->Read(&stored);) {
  }
  EXPECT_THAT(FromGrpc(upload->Finish()), IsOk());
  EXPECT_EQ(Used(), 0);
}

TEST_F(StreamTest, ClosingEndsStalledCopiesAndFreesTheirBuffers) {
  const uint64_t handle =
      Call(&Stub::Malloc, Text("size: $0", 200 * kMiB)).value().handle();
  const auto upload = HalfAnUpload(handle);
  const auto download = stub_.Memcpy(Context());
  download->Write(
      Text("$0 source { handle: $1 } size: $2", kDown, handle, 200 * kMiB));
  v1::MemcpyResponse chunk;
  ASSERT_TRUE(download->Read(&chunk));

  ASSERT_THAT(Call(&Stub::CloseSession, Text("")), IsOk());
  EXPECT_TRUE(Eventually([&] { return Used() == 0; }));
  const auto lost = Fails(absl::StatusCode::kNotFound, "closed");
  EXPECT_THAT(FromGrpc(upload->Finish()), lost);
  while (download->Read(&chunk)) {
  }
  EXPECT_THAT(FromGrpc(download->Finish()), lost);
}

}  // namespace
}  // namespace polaris::server
