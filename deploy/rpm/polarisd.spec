# deploy/rpm/build gives the version, and the folder in which it has laid out the files.
Name: polarisd
Version: %{release_version}
Release: 1
Summary: Daemon that serves Xilinx Alveo cards over gRPC
License: See /usr/share/doc/polaris
# All else is bundled, under names that no other package may come to depend on.
AutoReqProv: no
Provides: libpolaris.so.1()(64bit) libpolaris.so.1(POLARIS_1)(64bit)
Requires: glibc >= 2.28
Requires(pre): /usr/sbin/useradd
Suggests: gcc-c++ pocl xrt

# The files stay as they are in the tarball, and RHEL 8 can unpack them.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global debug_package %{nil}

%description
With polarisctl, the client library and its headers. An emulated device stands
in where there is no card.

%install
cp -a "%{staged}/." "%{buildroot}"
# RHEL's pkg-config does not look in /usr/lib.
mkdir "%{buildroot}/usr/share/pkgconfig"
mv "%{buildroot}/usr/lib/pkgconfig/polaris.pc" "%{buildroot}/usr/share/pkgconfig"

%pre
getent passwd polarisd >/dev/null ||
  useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin polarisd
# XRT's udev rule opens the cards to all. Without it they belong to this group.
if getent group render >/dev/null; then usermod --append --groups render polarisd; fi

# The service takes all cards for itself, so installing does not start it.
%post
ldconfig
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart polarisd.service || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then systemctl disable --now polarisd.service || true; fi

# The user stays, as is usual, so that no later one inherits its files.
%postun
ldconfig
if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi

%files
%config(noreplace) /etc/default/polarisd
%dir %attr(750, root, polarisd) /etc/polarisd
/usr/bin/*
/usr/include/*
/usr/lib/cmake/polaris
/usr/lib/libpolaris.so*
/usr/lib/polaris
/usr/lib/systemd/system/polarisd.service
/usr/share/doc/polaris
/usr/share/pkgconfig/polaris.pc
/usr/share/polaris
/var/lib/polarisd
