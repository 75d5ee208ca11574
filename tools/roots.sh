# shellcheck shell=bash
# Fresh Debian systems to run checks in. For tools/check_install to source; it sets $work.
# shellcheck disable=SC2154

as_root=()
((EUID == 0)) || as_root=(sudo '--preserve-env=http_proxy,https_proxy,no_proxy')
declare -A debian_names=([11]=bullseye [12]=bookworm [13]=trixie)

# Prints the address from which this machine gets Debian's packages.
debian_mirror() {
  "${as_root[@]}" apt-get update -qq >&2
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sort -u | head -n 1
}

# make_base VERSION: sets $base to an archive of a bare Debian, which reaches Debian's packages as this machine does.
# It is kept for a day.
make_base() {
  base=${XDG_CACHE_HOME:-$HOME/.cache}/polaris/debian-$1.tar
  [[ -z $(find "$base" -mtime 0 2>/dev/null) ]] || return 0
  install_packages ca-certificates mmdebstrap
  local mirror
  mirror=$(debian_mirror)
  {
    apt-config dump | grep -iE '^Acquire::(https?::Proxy|Check-)' || true
    echo 'Acquire::https::CaInfo "/etc/ssl/certs/ca-certificates.crt";'
  } >"$work/apt.conf"
  mkdir -p "$(dirname "$base")"
  # shellcheck disable=SC2016
  "${as_root[@]}" mmdebstrap --quiet --variant=apt --include=mount --aptopt="$work/apt.conf" \
    --dpkgopt=force-unsafe-io \
    --customize-hook='install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$1/etc/apt/authorities.crt"' \
    --customize-hook='echo Acquire::https::CaInfo \"/etc/apt/authorities.crt\"\; >"$1/etc/apt/apt.conf.d/99private"' \
    "${debian_names[$1]}" - "deb $mirror ${debian_names[$1]} main" >"$base.new"
  mv "$base.new" "$base"
}

# make_root VERSION FILE...: puts a fresh Debian in $work/root, with those files in its /tmp.
make_root() {
  make_base "$1"
  "${as_root[@]}" rm -rf --one-file-system "$work/root"
  mkdir "$work/root"
  "${as_root[@]}" tar --extract --file="$base" --directory="$work/root"
  "${as_root[@]}" cp --dereference --remove-destination /etc/hosts /etc/resolv.conf "$work/root/etc"
  "${as_root[@]}" cp -R --dereference "${@:2}" "$work/root/tmp"
}

# add_backports VERSION: lets that root install from its backports, when asked for them by name.
add_backports() {
  local mirror
  mirror=$(debian_mirror)
  echo "deb $mirror ${debian_names[$1]}-backports main" |
    "${as_root[@]}" tee "$work/root/etc/apt/sources.list.d/backports.list" >/dev/null
}

# Runs a command in that root. Its mounts and processes end with it. Under chroot, Bazel could not use its sandbox.
# If $kept_folder is set, the command sees that folder of this machine as /srv.
in_root() {
  # shellcheck disable=SC2016
  "${as_root[@]}" unshare --mount --pid --kill-child sh -ec '
    mount --bind "$0" "$0"
    cd "$0"
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys
    mount --rbind /dev dev
    [ -z "$1" ] || mount --bind "$1" srv
    shift
    /sbin/pivot_root . mnt
    /bin/umount --lazy /mnt
    "$@"' "$work/root" "${kept_folder:-}" \
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root DEBIAN_FRONTEND=noninteractive \
    ${http_proxy:+"http_proxy=$http_proxy"} ${https_proxy:+"https_proxy=$https_proxy"} "$@"
}
