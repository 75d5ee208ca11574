#!/usr/bin/env bash
# polarisctl's commands.
# shellcheck disable=SC2016  # Inner shells expand these.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
python=python3

expect 0 "polarisctl 0." polarisctl --version
expect 0 "out:FILE:SIZE" polarisctl launch --help
expect 2 'unknown command "lunch"' polarisctl lunch
expect 2 'unknown option "--jsno"' polarisctl devices --jsno
expect 1 "no daemon answers at unix:absent" env POLARIS_SERVER=unix:absent polarisctl devices

# run
expect 7 "" polarisctl run -- sh -c 'exit 7'
expect 137 "" polarisctl run -- sh -c 'kill -KILL $$'
expect 0 "-2" "$python" -c 'import subprocess as s; print(s.run(["polarisctl", "run", "sh", "-c", "kill -INT $$"]).returncode)'
expect 127 'cannot run "absent"' polarisctl run absent
expect 0 "unix:mine --help" env POLARIS_SERVER=unix:mine polarisctl run sh -c 'echo "$POLARIS_SERVER $0"' --help
expect 1 "not a size" polarisctl run --emulated_memory=lots -- true
expect 0 "emulated:0" env PATH=/usr/bin:/bin "$prefix/bin/polarisctl" run -- polarisctl devices
expect 5 "" polarisctl run -- bash -c 'trap "exit 5" TERM; kill -TERM $PPID; while sleep 0.1; do :; done'
folder=$(polarisctl run -- sh -c 'folder=$(dirname "${POLARIS_SERVER#unix:}"); stat -c %a "$folder" >mode; echo "$folder"')
[[ $(cat mode) == 700 && ! -e $folder ]] || fail "the private daemon's folder was open to others, or left behind"
expect 0 "emulated:0" env POLARIS_TLS_CA=absent POLARIS_TOKEN_FILE=absent polarisctl run -- polarisctl devices
expect 1 "--launch_timeout" polarisctl run --launch_timeout=soon -- true

# devices
polarisctl run --emulated_memory 1G --emulated_banks=4 --emulated_devices=2 -- polarisctl devices --json >devices.json
expect 0 "2 [268435456, 268435456, 268435456, 268435456] krnl_arrayAdd int" "$python" -c '
import json
devices = json.load(open("devices.json"))["devices"]
kernel = devices[1]["kernels"][0]
print(len(devices), [bank["size"] for bank in devices[1]["banks"]], kernel["name"], kernel["parameters"][3]["kind"])'

# launch
"$python" -c '
from array import array
for name, step in ("a", 1), ("b", -5), ("sums", -4):
    open(name + ".bin", "wb").write(array("i", range(0, 4096 * step, step)))'
polarisctl run -- polarisctl launch krnl_arrayAdd in:a.bin in:b.bin out:c.bin:16KiB 4096
cmp c.bin sums.bin

start_daemon --listen=localhost:0
export POLARIS_SERVER=$address
add=(polarisctl launch krnl_arrayAdd in:a.bin)
"${add[@]}" in:b.bin out:/dev/stdout:16k 0x1000 | cmp - sums.bin
cp b.bin "b: copy.bin"
"${add[@]}" "IN:b: copy.bin" "inout:b: copy.bin" hex:00100000
cmp "b: copy.bin" sums.bin

expect 1 "needs 16388 bytes for n_elements=4097" "${add[@]}" in:b.bin out:c.bin:16KiB 4097
expect 1 "n_elements=-1" "${add[@]}" in:b.bin out:new.bin:16KiB -1
expect 1 "cannot hold 0.5" "${add[@]}" in:b.bin out:c.bin:16KiB 0.5
expect 1 "must be a buffer" "${add[@]}" null out:c.bin:16KiB 1
expect 1 "takes 4 arguments, not 1" "${add[@]}"
expect 1 'cannot read "absent.bin"' "${add[@]}" in:absent.bin out:c.bin:16KiB 1
expect 1 'cannot write "absent/c.bin"' "${add[@]}" in:b.bin out:absent/c.bin:16KiB 1
expect 1 "No space left" "${add[@]}" in:b.bin out:/dev/full:16KiB 1
expect 1 "expected out:FILE:SIZE" "${add[@]}" in:b.bin out:c.bin 1
expect 1 "only reads argument 1" "${add[@]}" out:c.bin:16KiB in:b.bin 1
expect 1 'no kernel "\x1b[2J"' polarisctl launch $'\e[2J'
expect 1 '"absent"' "${add[@]}" in:b.bin out:c.bin:16KiB 1 --xclbin=absent
expect 1 '"absent"' env POLARIS_XCLBIN=absent "${add[@]}" in:b.bin out:c.bin:16KiB 1
expect 1 '"absent"' "${add[@]}" in:b.bin out:c.bin:16KiB 1 --compute_units=' absent,'
cmp c.bin sums.bin
[[ ! -e new.bin ]] || fail "a failed launch made its output file"

# An interrupted download leaves the old file, and nothing else.
polarisctl launch krnl_fill out:c.bin:4GiB 0 1 7 &
until compgen -G '.*.partial' >/dev/null; do sleep 0.01; done
kill -TERM $!
wait $! && fail "the download was not interrupted"
compgen -G '.*.partial' && fail "a partial file was left"
cmp c.bin sums.bin

# A reader that starts late makes the transfer long. The bar shows on a terminal, and only there.
slowly='polarisctl launch krnl_fill out:/dev/stdout:8MiB 0 8388608 7 | { read -rn 1; sleep 0.5; cat >/dev/null; }'
expect 0 "% of 8 MiB" env SHELL=/bin/bash script --quiet --return --command "$slowly" /dev/null
[[ -z $(bash -c "$slowly" 2>&1) ]] || fail "a progress bar went to a pipe"

# fault
unset POLARIS_SERVER
expect 1 "name one fault" polarisctl fault melt
expect 1 '--at_launch: "x" is not a number' polarisctl fault hang --at_launch=x
expect 0 "Hung compute units: krnl_fill" polarisctl run --launch_timeout=200ms -- sh -c '
  polarisctl fault HANG --at_launch=2 &&
  polarisctl launch krnl_fill out:/dev/null:4 0 4 7 &&
  ! polarisctl launch krnl_fill out:/dev/null:4 0 4 7 &&
  polarisctl devices'
expect 0 "Not working: " polarisctl run -- sh -c 'polarisctl fault unplug && polarisctl devices'

# bench
expect 0 "Launch on 256 integers" polarisctl bench --quick
