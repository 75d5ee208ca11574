#!/usr/bin/env bash
# What the release promises beyond any other build. Its argument is the folder of the pinned toolchain.
# shellcheck disable=SC2016  # Inner shells expand these.
toolchain=$1
tarball=$PWD/polaris.tar.gz
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
bundled=$prefix/lib/polaris/bundled
programs=("$prefix"/bin/* "$prefix"/lib/polaris/{demo,polaris-card,polaris-worker})
libraries=("$prefix"/lib/libpolaris.so.1 "$prefix"/lib/polaris/*.so)

(($(stat --dereference --format=%s "$tarball") < 40000000)) || fail "the tarball has 40 MB or more"
if grep -rlF "${toolchain%/*}" "$prefix"; then fail "those files name the toolchain's folder"; fi

# With glibc 2.28 and no other library in sight, every symbol is found, and the programs start.
glibc=$toolchain/x86_64-conda-linux-gnu/sysroot/lib64
on_old_glibc=("$glibc/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$glibc")
for file in "${programs[@]}" "${libraries[@]}"; do
  LD_TRACE_LOADED_OBJECTS=1 LD_BIND_NOW=1 LD_WARN=1 "${on_old_glibc[@]}" "$file" >loaded 2>&1
  grep --quiet "$glibc/libc.so.6" loaded || fail "$file did not load: $(<loaded)"
  if grep -vF -e "=> $prefix/" -e "$glibc/" -e linux-vdso loaded; then fail "$file needs that from the machine"; fi
done
expect 0 "polarisd " "${on_old_glibc[@]}" "$prefix/bin/polarisd" --version
expect 0 PASS polarisctl run -- "${on_old_glibc[@]}" "$prefix/lib/polaris/demo"

# No bundled symbol can be taken for one of the program's.
for file in "$bundled"/libpolaris-*; do
  "$toolchain/bin/nm" --dynamic --defined-only --without-symbol-versions "$file"
done | awk '$2 != "A" { print $3 }' >symbols
grep --quiet '^polaris\.grpc_init$' symbols || fail "gRPC is not bundled"
if grep -E '^(_Z|grpc|SSL_|EVP_|inflate|uuid_)' symbols | head -n 5 | grep .; then fail "those are public"; fi

# A program that polarisctl starts, and a packed kernel, have the machine's libraries.
echo '#include <fstream>
      #include <iostream>
      extern "C" void maps(int) { std::cout << std::ifstream("/proc/self/maps").rdbuf() << std::flush; }
      int main() { maps(0); }' >maps.cpp
g++ maps.cpp -o maps
polarisctl run -- ./maps >mapped
if grep "$prefix" mapped; then fail "those leak into a program"; fi
own_runtime=$(grep -o -m 1 '/.*libstdc++.*' mapped)
polarisctl pack maps.cpp --kernel=maps -o maps.xclbin
expect 0 "$own_runtime" polarisctl run -- polarisctl launch --xclbin maps.xclbin maps 0

# From g++ 13 on, <iostream> only declares the streams. They work even if the machine's libstdc++ is older.
echo '#include <ostream>
      namespace std { extern ostream cout; }
      extern "C" void greet(int n) { std::cout << "hello " << n << std::endl; }' >greet.cpp
polarisctl pack greet.cpp --kernel=greet -o greet.xclbin
expect 0 "printed: hello 7" polarisctl run -- polarisctl launch --xclbin greet.xclbin greet 7

# Each bundled package has its licence.
licences=$prefix/share/doc/polaris/bundled
for package in libgrpc libstdcxx openssl; do grep --quiet "^| $package | " "$licences/README.md"; done
while read -r _ package _; do
  [[ -n $(find "$licences/$package" -type f -size +0) ]] || fail "$package has no licence"
done < <(grep '^| [a-z]' "$licences/README.md")

# TLS obeys the machine's openssl.cnf, though that has an option of RHEL's which our OpenSSL does not know.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -keyout key -out cert 2>/dev/null
mkdir ssl
cat >ssl/openssl.cnf <<'END'
config_diagnostics = 1
openssl_conf = modules
[modules]
ssl_conf = tls
alg_section = algorithms
[tls]
system_default = policy
[policy]
Ciphersuites = TLS_CHACHA20_POLY1305_SHA256
[algorithms]
rh-allow-sha1-signatures = yes
END
configured=(unshare --user --map-root-user --mount bash -ec 'mount --bind ssl /etc/ssl; exec "$@"' -)
exec 3< <(exec "${configured[@]}" polarisd --device=emulated --log_level=warning --listen=localhost:0 \
  --tls_cert=cert --tls_key=key)
daemon=$!
trap 'kill "$daemon"' EXIT
read -r _ _ address <&3 || fail "polarisd did not start with that openssl.cnf"
expect 0 PASS env POLARIS_SERVER="localhost:${address##*:}" POLARIS_TLS_CA=cert "${configured[@]}" "$prefix/lib/polaris/demo"
expect 0 "Cipher is TLS_CHACHA20" openssl s_client -connect "$address" -alpn h2 -CAfile cert </dev/null
