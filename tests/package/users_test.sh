#!/usr/bin/env bash
# With no config, a second Unix user is a tenant of its own and no administrator. Only root can become one.
if ((EUID != 0)); then
  echo "This test needs root, and has checked nothing."
  exit 0
fi
# Bazel's own folder is closed to other users.
TEST_TMPDIR=$(mktemp -d /tmp/polaris-users-XXXXXX)
chmod 755 "$TEST_TMPDIR"
source tests/package/common.sh
as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

for listen in 127.0.0.1:0 localhost:0 "unix:$TEST_TMPDIR/socket"; do
  start_daemon --listen="$listen" --socket_mode=666
  trap 'kill "$daemon" 2>/dev/null; rm -rf "$TEST_TMPDIR"' EXIT
  export POLARIS_SERVER=$address
  expect 1 "tenant nobody is not one" as_nobody polarisctl fault reset
  expect 1 "tenant nobody is not one" as_nobody polarisctl end-session 1
  expect 0 "" as_nobody polarisctl launch krnl_fill out:/dev/null:4 0 4 0
  [[ $(as_nobody polarisctl top --once) != *default* ]] || fail "nobody sees the tenant of root"
  expect 0 nobody polarisctl top --once
  expect 0 "" polarisctl fault plug
  kill "$daemon"
done

# Root is an administrator of another user's daemon, and a third user is not.
exec 3< <(exec setpriv --reuid=65534 --regid=65534 --clear-groups polarisd --device=emulated --listen=127.0.0.1:0)
daemon=$!
read -r _ _ POLARIS_SERVER <&3
expect 0 "" polarisctl fault plug
expect 0 "" as_nobody polarisctl fault plug
expect 1 "tenant uid:54321 is not one" setpriv --reuid=54321 --regid=54321 --clear-groups polarisctl fault plug
