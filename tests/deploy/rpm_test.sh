#!/usr/bin/env bash
# The life of the .rpm, under Debian's rpm. tools/check_install runs this in a fresh root, with the package in /tmp.
set -euxo pipefail
cd /tmp
apt-get update -qq
apt-get install -qq --no-install-recommends g++ passwd pkgconf rpm >/dev/null

# It asks the system for these alone. They are not in rpm's database here.
[[ $(rpm --query --requires --package polarisd-*.rpm | grep -v ^rpmlib | sort -u | xargs) == \
  "/bin/sh /usr/sbin/useradd glibc >= 2.28" ]]
rpm --install --nodeps polarisd-*.rpm
rpm --verify --nodeps polarisd
[[ $(stat --format='%U %G %a' /etc/polarisd) == "root polarisd 750" && -f /usr/lib/systemd/system/polarisd.service ]]
read -ra flags < <(pkg-config --cflags --libs polaris)
g++ -std=c++17 /usr/share/polaris/examples/array_add.cc "${flags[@]}" -o array_add
runuser --user polarisd -- polarisctl run -- env -u LD_LIBRARY_PATH ./array_add

# The operator's changes outlast an upgrade, and are all that a removal leaves.
echo '# mine' >>/etc/default/polarisd
rpm --upgrade --force --nodeps polarisd-*.rpm
grep --quiet '# mine' /etc/default/polarisd
rpm --erase polarisd
[[ $(find /etc /usr /var/lib -iname '*polaris*') == /etc/default/polarisd.rpmsave ]]
