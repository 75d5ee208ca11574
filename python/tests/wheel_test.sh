#!/usr/bin/env bash
# Installs the wheel in a new virtual environment, and runs the tests and the README's example there.
runfiles=$PWD
# shellcheck source=tests/package/common.sh
source tests/package/common.sh

wheel=$(python3 -B "$runfiles/tools/package/wheel_builder.py" "$runfiles/polaris.tar.gz" .)
# NumPy, pytest and grpc are the system's.
python3 -m venv --system-site-packages "an environment"
PATH="$PWD/an environment/bin:${PATH#*:}"
export HOME=$TEST_TMPDIR
python3 -m pip install --quiet --no-index "$wheel"
expect 0 "PASS" polarisctl run -- "$prefix/lib/polaris/demo"

awk '/^```/ { inside = /python$/; next } inside' "$prefix/share/doc/polaris/README.md" >readme.py
expect 0 "8186 8188 8190]" python3 readme.py

cp -RL "$runfiles/python/tests" .
python3 -m pytest -p no:cacheprovider --quiet -W error --junit-xml="$XML_OUTPUT_FILE" tests "$@"
