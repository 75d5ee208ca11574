#!/usr/bin/env bash
# Runs the tests in this folder. --test_filter picks some by a part of their name.
set -euo pipefail
protoc -I proto --python_out="$TEST_TMPDIR" --grpc_out="$TEST_TMPDIR" \
  --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" polaris/v1/accelerator.proto
export PYTHONPATH=$TEST_TMPDIR TMPDIR=$TEST_TMPDIR PYTHONDONTWRITEBYTECODE=1
exec python3 -m unittest discover --verbose -s tests/operations -p '*_cases.py' -k "${TESTBRIDGE_TEST_ONLY:-test}"
