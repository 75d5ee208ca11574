#!/usr/bin/env bash
# The daemon's flags, where it listens, and how it stops.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
refuses() { expect 1 "$1" timeout 20 polarisd --device=emulated --listen=unix:refused "${@:2}"; }

expect 0 "polarisd 0." polarisd --version
expect 0 "--listen=localhost:7410" polarisd --help
expect 1 "--device=emulated" polarisd
refuses "drives no cards" --device=xrt
refuses '--emulated_memory: "8X" is not a size' --emulated_memory=8X
refuses "at least 4 KiB" --emulated_memory=8
refuses '--session_grace: "10" is not a positive duration with a unit' --session_grace=10
refuses "not an address" --listen=localhost:port
refuses "No such file" --listen=unix:absent/socket
for address in 0.0.0.0:0 "[::]:0"; do
  refuses "pass --allow_insecure" --listen="$address"
done
echo precious >file
refuses "Address already in use" --listen=unix:file
[[ $(cat file) == precious ]] || fail "a file was replaced by a socket"

for listen in localhost:0 unix:socket; do
  start_daemon --listen="$listen" --device=Emulated --emulated_memory="1.5 gb"
  refuses "Address already in use" --listen="$address"
  expect 0 "1.5 GiB" env POLARIS_SERVER="$address" polarisctl devices
  kill -TERM "$daemon"
  wait "$daemon" || fail "SIGTERM gave status $?"
done

# The socket that a killed daemon leaves does not stop the next.
start_daemon --listen=unix:socket
kill -KILL "$daemon"
wait "$daemon" || true
start_daemon --listen=unix:socket
expect 0 "krnl_arrayAdd" env POLARIS_SERVER=unix:socket polarisctl devices

# Connections that use up all descriptors stop nobody for good.
prlimit --pid "$daemon" --nofile=40
/usr/bin/python3 -c '
import socket, time
held = [socket.socket(socket.AF_UNIX) for _ in range(60)]
for each in held:
    each.connect("socket")
time.sleep(0.5)'
expect 0 "krnl_arrayAdd" env POLARIS_SERVER=unix:socket polarisctl devices
