#!/usr/bin/env bash
# polarisctl doctor, and the programs, on machines that lack one thing or another.
# shellcheck disable=SC2016  # Inner shells expand these.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh

# on SETUP COMMAND...: runs the command with mounts and a network of its own, once the shell code SETUP has changed them.
on() { unshare --user --map-root-user --mount --net bash -ec "$1"'; exec "$@"' - "${@:2}"; }
no_card='mount -t tmpfs none /sys/bus; mount -t tmpfs none /sys/module'
on_bus=$no_card'
  card=/sys/bus/pci/devices/0000:3b:00.1
  mkdir -p $card/drm/renderD128 /sys/bus/pci/drivers/xocl /sys/module/xocl
  echo 0x10ee >$card/vendor'
driven=$on_bus'; ln -s $card /sys/bus/pci/drivers/xocl'
with_node=$driven'; mount -t tmpfs none /dev; mkdir /dev/dri; touch /dev/null /dev/dri/renderD128'
driver() { echo "$with_node; echo $1,1a2b3c >/sys/module/xocl/version"; }
no_xrt=$no_card'
  unset XILINX_XRT
  [[ ! -d /opt/xilinx ]] || mount -t tmpfs none /opt/xilinx
  for library in /usr/lib/*/libxrt_*.so.2; do [[ ! -e $library ]] || mount --bind /dev/null "$library"; done'

expect 0 "Serve cards: no" on "$no_card" polarisctl doctor
expect 0 "Next: check with \`lspci -d 10ee:\`" on "$no_card" polarisctl doctor
expect 0 "modprobe xocl" on "$on_bus" polarisctl doctor
expect 0 "cannot use /dev/dri/renderD128" on "$driven; mount -t tmpfs none /dev" polarisctl doctor
expect 0 "the xocl driver is of XRT 2.99, and the libraries are of" on "$(driver 2.99.1)" polarisctl doctor
xrt=$(polarisctl doctor | sed -En 's/.* XRT ([0-9.]+) is in .*/\1/p' | head -n 1)
expect 0 "Serve cards: yes" on "$(driver "$xrt.1")" polarisctl doctor
expect 0 "Run Vitis hosts: yes" polarisctl doctor
expect 0 "Pack C++ kernels: yes" polarisctl doctor
expect 0 "Pack OpenCL C kernels: yes" polarisctl doctor
expect 0 "Pack C++ kernels: no" env PATH=/absent "$prefix/bin/polarisctl" doctor
expect 0 "Pack OpenCL C kernels: no" on 'mount --bind /dev/null /usr/lib/*/libpocl.so.2' polarisctl doctor
expect 0 "PoCL is not installed, or does not start" on 'mount -t tmpfs none /sys' polarisctl doctor

# Only serving a card, and Vitis hosts, need XRT.
expect 0 "Run Vitis hosts: no" on "$no_xrt" polarisctl doctor
expect 0 "" on "$no_xrt" polarisctl run -- polarisctl launch krnl_fill out:/dev/null:4 0 4 7
expect 1 "serving a card needs XRT" on "$no_xrt" polarisd --device=xrt
expect 1 "XRT was not found" on "$no_xrt" polarisctl run --xrt -- true

# A card that is not there is waited for.
start_daemon --listen=unix:socket --device=FFFF:FF:1F.7
expect 0 "there is no card at ffff:ff:1f.7" env POLARIS_SERVER=unix:socket polarisctl devices
kill "$daemon"
wait "$daemon"

# Only a daemon that the user has named makes it fail.
expect 0 "polarisctl run -- PROGRAM" on true polarisctl doctor
expect 1 "Use a daemon: no" env POLARIS_SERVER=unix:absent polarisctl doctor
expect 1 "POLARIS_SERVER" env POLARIS_SERVER=a:b:c:99999 polarisctl doctor
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -keyout key -out cert 2>/dev/null
echo 0123456789abcdef0123456789abcdef >token
echo fedcba9876543210fedcba9876543210 >wrong
echo "version: 1 tenant { name: 'a' token_sha256: '$(sha256sum <token | cut -c1-64)' }" >tenants
start_daemon --listen=localhost:0 --tls_cert=cert --tls_key=key --config=tenants
export POLARIS_SERVER=localhost:${address##*:}
expect 1 POLARIS_TLS_CA polarisctl doctor
export POLARIS_TLS_CA=cert
expect 1 token env POLARIS_TOKEN_FILE=wrong polarisctl doctor
export POLARIS_TOKEN_FILE=token
expect 0 "over TLS, and accepts the token" polarisctl doctor
POLARIS_SERVER+=,unix:absent polarisctl doctor --json >report.json && fail "a daemon of the pool is absent"
expect 0 "[True, False]" python3 -c '
import json
print([check["ok"] for check in json.load(open("report.json"))["topics"][-1]["checks"]])'
