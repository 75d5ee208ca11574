#!/usr/bin/env bash
# The library and the virtual card, in programs that have their own gRPC, protobuf and OpenSSL.
source=$PWD/tests/package/neighbour.cc
# shellcheck source=tests/package/common.sh
source tests/package/common.sh

protoc -I "$prefix/share/polaris/proto" --cpp_out=. --grpc_out=. \
  --plugin=protoc-gen-grpc="$(command -v grpc_cpp_plugin)" polaris/v1/accelerator.proto
read -ra flags < <(pkg-config --cflags --libs grpc++ protobuf openssl)
cat polaris/v1/accelerator{,.grpc}.pb.cc "$source" >all.cc
g++ -std=c++17 -I . -c all.cc -o neighbour.o "${flags[@]}"
g++ neighbour.o -o neighbour "${flags[@]}" -ldl

# A Vitis host, with all of that linked in beside its own main().
objcopy --redefine-sym main=unused_main neighbour.o
vitis=$prefix/share/polaris/examples/vitis
g++ -std=c++17 "$vitis/opencl_host.cc" neighbour.o -o host "${flags[@]}" -lOpenCL -ldl
polarisctl pack "$vitis/vadd.cpp" --kernel=vadd -o vadd.xclbin
expect 0 "4096 sums are right" polarisctl run --xrt -- ./host vadd.xclbin

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -keyout key -out cert 2>/dev/null
start_daemon --listen=localhost:0 --tls_cert=cert --tls_key=key --emulated_devices=2
export POLARIS_SERVER=localhost:${address##*:} POLARIS_TLS_CA=cert
expect 0 "unchanged, own gRPC 2, library 2, own gRPC 2, OpenSSL cleans up" ./neighbour "$prefix/lib/libpolaris.so.1"
