#!/usr/bin/env bash
# The manual's grpcurl commands work as printed. $GRPCURL is the program's path.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
PATH=$PATH:$(dirname "$GRPCURL")

awk '/^## /{ours = /grpcurl/} /^```$/{code = 0} ours && code; /^```sh$/{code = 1}' \
  "$prefix/share/doc/polaris/docs/reference/protocol.md" >manual.sh
start_daemon --listen=localhost:0
POLARIS_SERVER=$address bash -euo pipefail manual.sh >output
for wanted in '^polaris.v1.Accelerator$' '"SERVING"' '^ *11 *22$'; do
  grep -q "$wanted" output || fail "no $wanted in: $(cat output)"
done
