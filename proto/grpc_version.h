// The project builds with two generations of gRPC: Debian's 1.51 with protobuf
// 3.21, and the pinned 1.83 with the protobuf of its time. Only the files that
// include this one differ between them.
#ifndef PROTO_GRPC_VERSION_H_
#define PROTO_GRPC_VERSION_H_

#include <grpcpp/version_info.h>

// Some of those files rest on what gRPC does not promise: the layout in
// client/transport/socket_hook.h, the names of peers in
// server/rpc/transport.cc, and the experiments in proto/bundled.cc. For another
// version, check them against its source, add it here, and run all tests.
#if GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR == 51
#define POLARIS_OLD_GRPC 1
#elif GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR == 83
#define POLARIS_OLD_GRPC 0
#else
#error "untested version of gRPC; build with POLARIS_TOOLCHAIN=pinned"
#endif

#endif  // PROTO_GRPC_VERSION_H_
