# shellcheck shell=bash
# Chooses and installs what builds the project. For other scripts to source, from the top of the checkout.
#
# POLARIS_TOOLCHAIN is "system", for the distribution's packages, or "pinned", for those of conda-forge that
# tools/toolchain/ names. The default is "system" on Debian 12 and 13, and "pinned" elsewhere.
source tools/packages.sh

# Other pins get another folder, so that nothing of the old ones stays.
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/polaris/toolchain-$(cat tools/toolchain/{,bazel_}pins.txt | sha256sum | cut -c-8)

# Prints "system" or "pinned".
chosen_toolchain() {
  local choice=${POLARIS_TOOLCHAIN:-}
  case ${choice,,} in
    system | pinned) echo "${choice,,}" ;;
    '') is_supported_debian && echo system || echo pinned ;;
    *) echo "POLARIS_TOOLCHAIN is \"$choice\", but must be \"system\" or \"pinned\"" >&2 && return 1 ;;
  esac
}

# Installs the packages that a file of pins names, unless a marker says that they are there. If it installs them,
# it sets $installed_pins.
install_pins() {
  local folder=$1 pins=tools/toolchain/$2.txt installer verb=create packages output
  local marker=$folder/$2.installed
  ! cmp --silent "$pins" "$marker" || return 0
  installer=$(type -P micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" | head -n 1) || true
  if [[ -z $installer ]]; then
    echo "This build needs micromamba, mamba or conda on PATH: install one, such as by Miniforge, and run this again." >&2
    return 1
  fi
  [[ ! -d $folder/conda-meta ]] || verb=install
  mapfile -t packages < <(grep '^[a-z]' "$pins")
  echo "Installing the packages of $pins in $folder" >&2
  # With --quiet, micromamba would not say why it fails.
  if ! output=$("$installer" "$verb" --yes --prefix "$folder" --override-channels --channel conda-forge \
    "${packages[@]}" 2>&1); then
    echo "$output" >&2
    return 1
  fi
  # The installer's cache, which has the licences, may be emptied later.
  [[ $2 != pins ]] || "$folder/bin/python" tools/package/conda_packages.py "$folder"
  cp "$pins" "$marker"
  installed_pins=true
}

# A compiler that finds the pinned libraries, and leaves their folder's name out of what it compiles.
write_compiler() {
  mkdir -p "$1/compiler"
  # shellcheck disable=SC2016
  printf '#!/bin/bash\nroot=%q\nexec "$root/bin/gcc" %s "$@"\n' "$1" \
    '-isystem "$root/include" "-ffile-prefix-map=$root=" "-L$root/lib" "-Wl,-rpath,$root/lib"' >"$1/compiler/gcc"
  chmod +x "$1/compiler/gcc"
}

# Installs the chosen toolchain, and makes `bazel` use it. With --tests, also what the tests need.
use_toolchain() {
  local choice installed_pins=false
  choice=$(chosen_toolchain)
  if [[ $choice == system ]]; then
    [[ ${1:-} != --tests ]] || set -- "${test_packages[@]}"
    install_packages "${build_packages[@]}" "$@"
    return
  fi

  install_pins "$toolchain/bazel" bazel_pins
  install_pins "$toolchain/build" pins
  if [[ ${1:-} == --tests ]]; then
    install_pins "$toolchain/build" test_pins
    if is_supported_debian; then
      install_packages "${test_packages[@]}"
    else
      install_pins "$toolchain/build" test_tools_pins
    fi
  fi
  write_compiler "$toolchain/build"
  # shellcheck disable=SC2317
  bazel() {
    local root=$toolchain/build flags=()
    [[ $1 == shutdown ]] || flags=(--config=pinned "--define=toolchain=$root")
    # Kernels are then packed with the pinned g++ and PoCL, and need their libraries to run.
    if [[ $1 == test ]] && ! is_supported_debian; then
      flags+=("--test_env=PATH=$root/bin:/usr/bin:/bin" "--test_env=LD_LIBRARY_PATH=$root/lib")
    fi
    # Not bin/bazel, which splits arguments at spaces. Its helpers find their libraries only from this output root.
    PATH=$root/bin:$PATH CC=$root/compiler/gcc PKG_CONFIG_PATH=$root/lib/pkgconfig:$root/share/pkgconfig \
      PKG_CONFIG_SYSTEM_INCLUDE_PATH=$root/include "$toolchain/bazel/bin/bazel-real" --nosystem_rc \
      --server_javabase="$toolchain/bazel/lib/jvm" --output_user_root="$toolchain/bazel/share/bazel" \
      "$1" "${flags[@]}" "${@:2}"
  }
  # Bazel looks for libraries when its server starts.
  if $installed_pins; then bazel shutdown; fi
}

# Runs `bazel test`, without the tests that need XRT if the machine has none.
run_tests() {
  local root flags=(--build_tests_only --test_tag_filters=-xrt)
  for root in "${XILINX_XRT:-/opt/xilinx/xrt}/include" /usr/include/xrt /usr/include; do
    [[ ! -e $root/xrt/xrt_bo.h ]] || flags=()
  done
  ((${#flags[@]} == 0)) || echo "XRT's headers are not installed, so the tests tagged \"xrt\" are left out." >&2
  bazel test --keep_going "${flags[@]}" "$@"
}
