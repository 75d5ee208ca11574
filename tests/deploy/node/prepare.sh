# shellcheck shell=bash
# Makes what the node check needs, in $work. For tools/check_install to source, after tools/roots.sh.
# shellcheck disable=SC2154

# Puts the root of the virtual machine in $work/root. It can fetch nothing once it runs.
make_node_root() {
  make_root 12 "$work"/node/*
  # A small initramfs starts sooner.
  in_root bash -ec '
    mkdir -p /etc/initramfs-tools/conf.d
    echo MODULES=list >/etc/initramfs-tools/conf.d/small
    printf "%s\n" virtio_pci virtio_blk ext4 crc32c_generic >/etc/initramfs-tools/modules
    mv /tmp/model /opt
    mv /tmp/* /root
    apt-get update -qq
    apt-get install -qq --no-install-recommends -o Dpkg::Options::=--force-confold \
      apparmor containerd containernetworking-plugins dbus iproute2 iptables kmod libxrt1 linux-image-amd64 \
      openssh-server procps python3-grpcio runc systemd-sysv udev >/dev/null
    apt-get clean'
}

# The .deb, and programs and kernels that are built from the release as its users would.
build_user_files() {
  local sources=$work/clone/tests/deploy/node prefix=$work/prefix
  (
    cd "$work/node" || exit
    "$work/clone/deploy/debian/build" "$work/polaris.tar.gz"
    g++ -std=c++17 -O1 -s "$sources/client.cc" -I "$prefix/include" -L "$prefix/lib" -lpolaris -o client
    "$prefix/bin/polarisctl" pack "$prefix/share/polaris/examples/vitis/vadd.cpp" --kernel=vadd -o vadd.xclbin
    "$prefix/bin/polarisctl" pack "$sources/leak.cc" --kernel=leak -o leak.xclbin
    cp "$sources/device_plugin.py" .
  )
}

# The driver model, with the libraries of this machine that the image lacks.
build_model() {
  local model=$work/node/model file
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  mkdir -p "$model/lib"
  (
    cd "$work/clone" || exit
    bazel --batch --output_user_root="$work/bazel" build --copt=-O0 --copt=-U_FORTIFY_SOURCE \
      //tests/deploy/node:model_card //tests/xrt:libdriver_model.so //virtual_card:libpolaris_preload.so
    for file in tests/deploy/node/model_card tests/xrt/libdriver_model.so virtual_card/libpolaris_preload.so; do
      install -D "bazel-bin/$file" "$model/$file"
      ldd "bazel-bin/$file" | awk '/=>/ && $1 !~ /^lib(c|m|gcc_s|stdc\+\+)\./ { print $3 }' |
        xargs --no-run-if-empty cp --dereference --target-directory="$model/lib"
    done
  )
}

# The kubelet starts each pod with a container that only holds its namespaces.
build_pause_image() {
  local container
  gcc -static -Os -s "$work/clone/tests/deploy/node/pause.c" -o "$work/pause"
  container=$(buildah_here from scratch)
  buildah_here add --quiet "$container" "$work/pause" /pause
  buildah_here config --user=65535:65535 --entrypoint='["/pause"]' "$container"
  buildah_here commit --quiet --rm "$container" pause
}

# Needs the release in $work/prefix, and the image polarisd.
prepare_node() {
  local name
  install_packages e2fsprogs iproute2 jq openssh-client openssl qemu-system-x86
  micromamba create --yes --quiet --prefix "$work/kubernetes" --override-channels --channel conda-forge \
    kubernetes-{node,server,client}=1.34 kubernetes-helm etcd coredns
  mkdir "$work/node"
  build_user_files
  build_model
  build_pause_image
  for name in polarisd pause; do
    buildah_here push --quiet "$name" "docker-archive:$work/node/$name.tar:localhost/$name:1"
  done
  make_node_root
}
