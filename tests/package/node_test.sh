#!/usr/bin/env bash
# The programs under the limits and habits of a real machine.
source tests/package/common.sh
polarisctl pack "$prefix/share/polaris/examples/vitis/vadd.cpp" --kernel=vadd -o vadd.xclbin
head -c 4 /dev/zero >zero
launch=(polarisctl launch --xclbin=vadd.xclbin vadd in:zero in:zero out:/dev/null:4 1)
under() { (ulimit "$1" "$2" && shift 2 && exec "$@"); }

# Banks of many GiB take neither address space nor file size until they are used.
expect 0 "" under -v $((8 << 20)) polarisctl run -- "${launch[@]}"
expect 0 "" under -f $((1 << 20)) polarisctl run -- "${launch[@]}"
# shellcheck disable=SC2016
expect 1 'within `ulimit -f`' under -f 1024 polarisctl run -- "${launch[@]}"

# Kernels run where /proc hides other processes. Under systemd's ProtectProc, it hides a worker that has just started.
expect 0 "" unshare --user --map-root-user --mount bash -ec '
  mount --rbind /proc /mnt
  mount -t tmpfs none /proc
  ln -s /mnt/{self,meminfo} /proc
  exec "$@"' - polarisctl run -- "${launch[@]}"

ulimit -S -c "$(ulimit -H -c)"
core_limit() { awk '/core file/ { print $5 }' "/proc/$1/limits"; }
start_daemon --listen=127.0.0.1:0
[[ $(core_limit "$daemon") == 0 ]] || fail "the daemon may dump core"
# That is how a process shows that it dumps to no pipe either.
((EUID == 0)) || ! ls "/proc/$daemon/fd" 2>/dev/null || fail "the daemon is dumpable"
kill "$daemon"
start_daemon --listen=127.0.0.1:0 --allow_core_dumps
[[ $(core_limit "$daemon") == "$(core_limit $$)" ]] || fail "--allow_core_dumps does not keep the limit"
kill "$daemon"

# As process 1 it still ends at a fatal signal.
exec 3< <(exec unshare --user --map-root-user --pid --fork --kill-child polarisd --device=emulated --listen=127.0.0.1:0)
daemon=$!
read -r _ <&3 || fail "polarisd did not start as process 1"
read -r first <"/proc/$daemon/task/$daemon/children" || true
kill -BUS "$first"
status=0
read -r -t 30 _ <&3 || status=$?
((status == 1)) || fail "as process 1, the daemon outlived SIGBUS"

expect 1 "No space left" unshare --user --map-root-user --mount bash -ec '
  mount -t tmpfs -o size=64k none /mnt
  head -c 1M /dev/zero >/mnt/filler 2>/dev/null || true
  TMPDIR=/mnt exec polarisctl run --xrt -- true'
