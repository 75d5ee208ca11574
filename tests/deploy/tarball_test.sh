#!/usr/bin/env bash
# The release's tarball on a bare system. tools/check_install runs this in a fresh root, with the tarball in /tmp.
set -euxo pipefail
add() { apt-get install -qq --no-install-recommends "$@" >/dev/null; }
mkdir /opt/polaris
tar -xzf /tmp/polaris.tar.gz -C /opt/polaris
PATH=/opt/polaris/bin:$PATH
cd /tmp

[[ -z $(command -v g++) ]]
polarisctl run -- /opt/polaris/lib/polaris/demo 4096 $((64 << 20))
polarisctl doctor >report
grep 'Pack C++ kernels: no' report

apt-get update -qq
add g++
bash /tmp/compiler_test.sh /opt/polaris gcc g++

# The machine's PoCL runs OpenCL C. That of Debian 11 compiles for no CPU that is newer than itself.
if grep --quiet bullseye /etc/os-release; then exit 0; fi
add pocl-opencl-icd
polarisctl pack /opt/polaris/share/polaris/kernels/array_add.cl --kernel=krnl_arrayAdd -o opencl.xclbin
printf '\1\0\0\0' >one
polarisctl run -- polarisctl launch --xclbin opencl.xclbin krnl_arrayAdd in:one in:one out:sum:4 1
cmp sum <(printf '\2\0\0\0')
