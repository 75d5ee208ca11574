#!/usr/bin/env bash
# Programs outside the checkout build against the package, and run.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
examples=$prefix/share/polaris/examples
build() { g++ -O1 -Wall -Wextra -Wpedantic -Werror "$@"; }

[[ $(cd "$prefix" && echo *) == "bin include lib share" ]] || fail "the package's layout"

build -std=c++17 "$examples/array_add.cc" -I "$prefix/include" -L "$prefix/lib" -lpolaris -o array_add
expect 0 "PASS: 1000001 of 1000001" polarisctl run -- ./array_add 0 4096 1000001

# The library's boundary has no C++ types, so the other ABI of std::string does as well, and so does C.
build -std=c++17 -D_GLIBCXX_USE_CXX11_ABI=0 -Wshadow "$examples/array_add.cc" -I "$prefix/include" \
  -L "$prefix/lib" -lpolaris -o array_add
expect 0 "PASS" polarisctl run -- ./array_add
expect 1 "no daemon answers at unix:absent" env POLARIS_SERVER=unix:absent polarisctl run -- ./array_add
gcc -std=c99 -Wall -Wextra -Wpedantic -Werror "$examples/array_add.c" -I "$prefix/include" \
  -L "$prefix/lib" -lpolaris -o array_add
expect 0 "PASS: 4096 of 4096" polarisctl run -- ./array_add

build -std=c++0x "$examples/two_layer_network.cc" -I "$prefix/include" -L "$prefix/lib" -lpolaris -o network
expect 0 "PASS" polarisctl run -- ./network

# A program in the style of Polaris's real callers, which includes nothing else and has its own polaris_transpose.
cat >old_style.cc <<'END'
#include "polaris.h"
static int polaris_transpose(float*, int m, int n) { return m * n; }
int main() {
  PolarisContext* ctxt = polaris_create_context(0);
  int32_t numbers[2] = {20, 1}, *x = NULL;
  polaris_malloc(ctxt, sizeof(numbers), (void**)&x);
  polaris_memcpy(ctxt, POLARIS_HOST_TO_DEVICE, x, numbers, sizeof(numbers));
  polaris_run_kernel(ctxt, "krnl_arrayAdd", x, x + 1, x, 1);
  memset(numbers, 0, sizeof(numbers));
  polaris_memcpy(ctxt, POLARIS_DEVICE_TO_HOST, numbers, x, 4);
  return polaris_transpose(NULL, numbers[0], 2);
}
END
mv "$prefix" "$prefix that moved"
prefix+=" that moved"
PATH=$prefix/bin:$PATH
# pkg-config escapes spaces, for make and others that hand its words to a shell.
# shellcheck disable=SC2162
read -a flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs polaris)
build -std=c++0x old_style.cc "${flags[@]}" -o old_style
expect 42 "" polarisctl run -- env -u LD_LIBRARY_PATH ./old_style
expect 0 "start polarisd, set POLARIS_SERVER" env POLARIS_SERVER=unix:absent ./old_style

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(polaris 0.1 REQUIRED)
add_executable(with_cmake old_style.cc)
target_link_libraries(with_cmake polaris::polaris)
add_executable(crash crash.cc)
target_link_libraries(crash polaris::polaris)
target_compile_features(crash PRIVATE cxx_std_17)
END
cat >crash.cc <<'END'
#include <polaris/admin.h>
#include <polaris/testing.h>
#include <unistd.h>
#include <csignal>
#include <iostream>
int main() {
  if (chdir("/") != 0) return 1;
  const polaris::TestDaemon daemon({"--session_grace=1h"});
  const polaris::Buffer held = polaris::Client().OpenDevice().Malloc(4);
  std::cout << "crashing" << std::endl;
  std::raise(SIGKILL);
}
END
mkdir linked
ln -s "$prefix/lib" linked/lib
cmake -B out -DCMAKE_PREFIX_PATH="$PWD/linked" >/dev/null
cmake --build out >/dev/null
expect 42 "" polarisctl run -- env -u LD_LIBRARY_PATH out/with_cmake

# The test helper finds its daemon with no help from PATH. The daemon holds the pipe, so `cat` ends only when that has.
crash() { env PATH= "$@" out/crash 2>&1 | timeout 15 cat || echo "status ${PIPESTATUS[*]}"; }
expect 0 "status 137 0" crash
expect 0 "status 137 0" crash LD_LIBRARY_PATH="../${prefix##*/}/lib"
rm "$prefix/bin/polarisd"
expect 0 "keep the package's bin/ beside its lib/" crash

for header in client arrays allocators testing; do
  echo "#include <polaris/$header.h>" | build -std=c++17 -I "$prefix/include" -x c++ -fsyntax-only -M - >included
  if grep -E 'absl|grpc|protobuf' included; then fail "polaris/$header.h includes a private dependency"; fi
done
