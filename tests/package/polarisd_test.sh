#!/usr/bin/env bash
# The daemon's flags, where it listens, whom it lets in, and how it stops.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
refuses() { expect 1 "$1" timeout 20 polarisd --device=emulated --listen=unix:refused "${@:2}"; }

expect 0 "polarisd 0." polarisd --version
expect 0 "--listen=localhost:7410" polarisd --help
expect 1 "--device=emulated" polarisd
refuses '--device: "fpga" is not' --device=fpga
refuses '--xclbin_dir: cannot list "absent"' --xclbin_dir=absent
refuses '--launch_timeout: "10" is not' --launch_timeout=10
refuses '--emulated_memory: "8X" is not a size' --emulated_memory=8X
refuses "at least 4 KiB" --emulated_memory=8
refuses '--session_grace: "10" is not a positive duration with a unit' --session_grace=10
refuses "not an address" --listen=localhost:port
refuses "No such file" --listen=unix:absent/socket
for address in 0.0.0.0:0 "[::]:0"; do
  refuses "pass --allow_insecure" --listen="$address"
done
refuses '--socket_mode: "680" is not a mode' --socket_mode=680
refuses '--socket_group: there is no group "no one"' --socket_group="no one"
refuses "--config: absent: cannot open it" --config=absent
refuses "needs both --tls_cert and --tls_key" --tls_client_ca=absent
refuses "--tls_cert: absent: cannot open it" --tls_cert=absent --tls_key=absent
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

# It tells systemd that it is ready once it listens, and never if it refuses its flags.
python3 -c '
import os, socket, subprocess
for name in "notify", f"@polarisd-test-{os.getpid()}":
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    systemd.bind(name.replace("@", "\0"))
    systemd.settimeout(60)
    os.environ["NOTIFY_SOCKET"] = name
    command = ["polarisd", "--device=emulated", "--listen=unix:notified"]
    assert subprocess.run([*command, "--config=absent"]).returncode == 1
    daemon = subprocess.Popen(command)
    try:
        assert systemd.recv(100) == b"READY=1"
        socket.socket(socket.AF_UNIX).connect("notified")
    finally:
        daemon.terminate()
        daemon.wait()'

start_daemon --listen=unix:socket --host_memory=1m
expect 1 "1048576 bytes of host memory for all buffers (--host_memory)" \
  env POLARIS_SERVER=unix:socket polarisctl launch krnl_fill out:filled:2MiB 0 4 1
kill "$daemon"
wait "$daemon"

# The socket that a killed daemon leaves does not stop the next.
start_daemon --listen=unix:socket
kill -KILL "$daemon"
wait "$daemon" || true
start_daemon --listen=unix:socket
expect 0 "krnl_arrayAdd" env POLARIS_SERVER=unix:socket polarisctl devices
expect 0 "mode 600" stat -c "mode %a" socket

# Connections that use up all descriptors stop nobody for good.
prlimit --pid "$daemon" --nofile=40
python3 -c '
import socket, time
held = [socket.socket(socket.AF_UNIX) for _ in range(60)]
for each in held:
    each.connect("socket")
time.sleep(0.5)'
expect 0 "krnl_arrayAdd" env POLARIS_SERVER=unix:socket polarisctl devices
kill "$daemon"

group=$(id -G | awk '{print $NF}')
start_daemon --listen=unix:shared --socket_mode=0660 --socket_group="$group"
expect 0 "mode 660 of $group" stat -c "mode %a of %g" shared
kill "$daemon"

# SIGHUP reads the xclbins again, and the config unless it is bad.
eventually() {
  for _ in {1..300}; do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  fail "never: $*"
}
echo 'version: 1 tenant { name: "a" }' >config
mkdir xclbins
start_daemon --listen=unix:guarded --config=config --xclbin_dir=xclbins 2>log
devices=(env POLARIS_SERVER=unix:guarded polarisctl devices)
expect 1 "needs a token" "${devices[@]}"
echo 'version: 1 tenant { name: "a" anonymous: true }' >config
kill -HUP "$daemon"
eventually "${devices[@]}"
printf 'version: 1\ntenant { name: "a" weight: 0 }' >config
echo junk >xclbins/late.xclbin
kill -HUP "$daemon"
eventually grep "config: line 2: weight .* the old settings stay in force" log
eventually grep late.xclbin log
expect 0 "krnl_arrayAdd" "${devices[@]}"
refuses "config: line 2: weight" --config=config

# This also leaves a config and certificates for the cases below.
follow_manual guides/operating.md

# Other machines need both TLS and authentication.
refuses "so it needs TLS (--tls_cert and --tls_key);" --listen=0.0.0.0:0 --config=tenants.txtpb
refuses "so it needs authentication" --listen=0.0.0.0:0 --tls_cert=daemon.crt --tls_key=daemon.key
