# shellcheck shell=bash
# What the .deb and the .rpm have in common. For their scripts to source, from the top of the checkout.

# stage TARBALL ROOT UNIT_FOLDER: lays out the files of a system package under ROOT, and prints the version.
stage() {
  local root=$2
  mkdir -p "$root"/{usr,etc/polarisd,var/lib/polarisd/xclbins}
  # The tarball's own layout, since its programs and its library find each other by relative paths.
  tar --extract --no-same-owner --file="$1" --directory="$root/usr"
  install -D --mode=644 deploy/systemd/polarisd.service "$root$3/polarisd.service"
  install -D --mode=644 deploy/systemd/polarisd.default "$root/etc/default/polarisd"
  # With the real prefix, pkg-config leaves out the system's folders, and programs need no run path.
  sed -i 's|^prefix=.*|prefix=/usr|; s| -Wl,-rpath,[^ ]*||' "$root/usr/lib/pkgconfig/polaris.pc"
  sed -n 's/^Version: //p' "$root/usr/lib/pkgconfig/polaris.pc"
}
