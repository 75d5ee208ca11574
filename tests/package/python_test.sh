#!/usr/bin/env bash
# A Python client made from the .proto alone, with default gRPC settings, does the whole job.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh

protoc -I "$prefix/share/polaris/proto" --python_out=. --grpc_out=. \
  --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" polaris/v1/accelerator.proto
export PYTHONPATH=.
example=(python3 "$prefix/share/polaris/examples/array_add.py")
expect 0 "PASS: 4096 of 4096" polarisctl run -- "${example[@]}"

# More than gRPC's default limit of 4 MiB for a message, over TCP.
start_daemon --listen=localhost:0
expect 0 "PASS: 1300000 of 1300000" env POLARIS_SERVER="$address" "${example[@]}" 1300000
