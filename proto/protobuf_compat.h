// What is spelt differently in the two versions of protobuf.
#ifndef PROTO_PROTOBUF_COMPAT_H_
#define PROTO_PROTOBUF_COMPAT_H_

#include <google/protobuf/arena.h>
#include <google/protobuf/io/tokenizer.h>

#include <string>

#include "absl/strings/string_view.h"
#include "proto/grpc_version.h"

#if !POLARIS_OLD_GRPC
#include "absl/log/globals.h"
#endif

namespace polaris {

// A message whose fields are allocated in the arena too.
template <typename Message>
Message* NewInArena(google::protobuf::Arena& arena) {
#if POLARIS_OLD_GRPC
  return google::protobuf::Arena::CreateMessage<Message>(&arena);
#else
  return google::protobuf::Arena::Create<Message>(&arena);
#endif
}

class ParseErrorCollector : public google::protobuf::io::ErrorCollector {
 private:
  // Lines are counted from 0.
  virtual void OnError(int line, absl::string_view what) = 0;

#if POLARIS_OLD_GRPC
  void AddError(int line, int /*column*/, const std::string& what) override {
    OnError(line, what);
  }
#else
  void RecordError(int line, int /*column*/, absl::string_view what) override {
    OnError(line, what);
  }
#endif
};

// Protobuf would log each malformed message. With the newer one, this silences
// gRPC too.
inline void SilenceProtobuf() {
#if POLARIS_OLD_GRPC
  google::protobuf::SetLogHandler(nullptr);
#else
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#endif
}

}  // namespace polaris

#endif  // PROTO_PROTOBUF_COMPAT_H_
