// The daemon knows a caller on a Unix socket by the number of its descriptor.
// This holds gRPC to what that needs: a request that was sent on one connection
// must not be served once another user's connection can have the same number.
#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <sys/socket.h>

#include "tests/support/testing.h"

namespace polaris::server {
namespace {

// Returns whether the operation succeeded.
bool AwaitTag(grpc::CompletionQueue& queue, void* expected) {
  void* tag = nullptr;
  bool ok = false;
  EXPECT_TRUE(queue.Next(&tag, &ok));
  EXPECT_EQ(tag, expected);
  return ok;
}

TEST(PeerNames, NoRequestIsReadAfterItsDescriptorIsClosed) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  grpc::AddInsecureChannelFromFd(server.get(), ends[0]);
  {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    context.AsyncNotifyWhenDone(&context);
    service.RequestCall(&context, &stream, queue.get(), queue.get(), &stream);

    grpc::GenericStub stub(grpc::CreateInsecureChannelFromFd("a", ends[1]));
    grpc::ClientContext client;
    grpc::CompletionQueue client_queue;
    const auto call = stub.PrepareCall(&client, "/a/b", &client_queue);
    call->StartCall(&client);
    ASSERT_TRUE(AwaitTag(client_queue, &client));
    const grpc::Slice request("request");
    call->WriteLast(grpc::ByteBuffer(&request, 1), {}, &client);
    ASSERT_TRUE(AwaitTag(client_queue, &client));

    ASSERT_TRUE(AwaitTag(*queue, &stream));
    EXPECT_EQ(context.peer(), absl::StrCat("fd:", ends[0]));
    shutdown(ends[1], SHUT_RDWR);
    AwaitTag(*queue, &context);
    grpc::ByteBuffer message;
    stream.Read(&message, &message);
    const bool was_read = AwaitTag(*queue, &message);
    const bool is_open = fcntl(ends[0], F_GETFD) >= 0;
    EXPECT_TRUE(is_open || !was_read);
  }
  server->Shutdown();
  queue->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
  }
}

}  // namespace
}  // namespace polaris::server
