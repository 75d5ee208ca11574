
#include <google/protobuf/descriptor.pb.h>

#include "grpc/health/v1/health.pb.h"
#include "server/rpc/reflection.pb.h"
#include "server/rpc/routes.h"
#include "server/rpc/session_call.h"

namespace polaris::server {
namespace {

using google::protobuf::FileDescriptor;

// Each has one service, and imports nothing.
std::vector<const FileDescriptor*> Files() {
  return {grpc::health::v1::HealthCheckRequest::descriptor()->file(),
          v1::Command::descriptor()->file()};
}

const FileDescriptor* FileFor(const reflection::Request& request) {
  for (const FileDescriptor* file : Files()) {
    if (request.has_file_name()
            ? file->name() == request.file_name()
            : file == file->pool()->FindFileContainingSymbol(
                          request.has_symbol() ? request.symbol()
                                               : request.extensions_of())) {
      return file;
    }
  }
  return nullptr;
}

reflection::Response Answer(const reflection::Request& request) {
  reflection::Response response;
  *response.mutable_request() = request;
  if (request.has_list_services()) {
    for (const FileDescriptor* file : Files()) {
      response.mutable_services()->add_service()->set_name(
          file->service(0)->full_name());
    }
  } else if (const FileDescriptor* file = FileFor(request); file == nullptr) {
    response.mutable_failure()->set_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_failure()->set_message("there is no such file or symbol");
  } else if (request.has_extensions_of()) {
    response.mutable_extensions()->set_type(request.extensions_of());
  } else {
    google::protobuf::FileDescriptorProto description;
    file->CopyTo(&description);
    file->CopyJsonNameTo(&description);
    response.mutable_files()->add_file(description.SerializeAsString());
  }
  return response;
}

void Serve(const std::shared_ptr<Call>& call) {
  call->Read([call](grpc::ByteBuffer* wire) {
    if (wire == nullptr) return call->Finish(absl::OkStatus());
    reflection::Request request;
    const absl::Status status =
        DecodeAtMost(limits::kRequestBytes, *wire, request);
    if (!status.ok()) return call->Finish(status);
    call->Write(Encode(Answer(request)), [call] { Serve(call); });
  });
}

}  // namespace

std::vector<Transport::Route> ReflectionRoutes() {
  return {{"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Serve},
          {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
           Serve}};
}

}  // namespace polaris::server
