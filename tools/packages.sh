# shellcheck shell=bash
# The Debian packages that the project needs, and how to get them. For other scripts to source.
# shellcheck disable=SC2034

build_packages=(
  bazel-bootstrap g++ libabsl-dev libdw-dev libgrpc++-dev libprotobuf-dev libpugixml-dev libssl-dev nlohmann-json3-dev
  opencl-c-headers pkgconf prometheus-cpp-dev protobuf-compiler protobuf-compiler-grpc uuid-dev
)
test_packages=(
  bsdutils cmake g++ gdb libboost-dev libgmock-dev libgtest-dev libopenblas-dev libxrt-dev make ocl-icd-opencl-dev
  openssl pocl-opencl-icd python3-grpcio python3-numpy python3-protobuf python3-pytest python3-venv
)
# XRT 2.25, with xrt-smi, xclbinutil and pyxrt. Ask for Debian 13's backports: its own python3-xrt is another program.
backported_xrt_packages=(libxrt-dev libxrt-utils python3-xrt)
lint_packages=(clang-format git jq mypy shellcheck)
fuzz_packages=(clang libclang-rt-dev lld llvm)

is_supported_debian() {
  grep -qsx ID=debian /etc/os-release && grep -qsxE 'VERSION_ID="(12|13)"' /etc/os-release
}

# Installs those of the named packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. You need the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing missing Debian packages${as_root[*]:+ with sudo}: ${missing[*]}" >&2
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
  # Bazel looks for libraries when its server starts.
  if type -P bazel >/dev/null; then command bazel shutdown; fi
}
