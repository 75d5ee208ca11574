#!/usr/bin/env bash
# A user's compiler builds the examples against the release, and the g++ on PATH packs a kernel. For tools/check_install.
#
#   compiler_test.sh PREFIX C_COMPILER CXX_COMPILER [CXX_FLAG...]
set -euxo pipefail
prefix=$1 c=$2 cxx=("${@:3}")
examples=$prefix/share/polaris/examples
link=(-I "$prefix/include" -L "$prefix/lib" -lpolaris)
PATH=$prefix/bin:$PATH
unset POLARIS_SERVER

"$c" -std=c99 "$examples/array_add.c" "${link[@]}" -o example
polarisctl run -- ./example
for abi in 0 1; do
  for name in array_add two_layer_network; do
    "${cxx[@]}" -std=c++17 -D_GLIBCXX_USE_CXX11_ABI=$abi -pthread "$examples/$name.cc" "${link[@]}" -o example
    polarisctl run -- ./example
  done
done

polarisctl pack "$examples/vitis/vadd.cpp" --kernel=vadd -o vadd.xclbin
printf '\1\0\0\0' >one
polarisctl run -- polarisctl launch --xclbin vadd.xclbin vadd in:one in:one out:sum:4 1
cmp sum <(printf '\2\0\0\0')
