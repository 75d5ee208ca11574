#!/usr/bin/env bash
# The life of the .deb. tools/check_install runs this in a fresh root, with the package in /tmp.
set -euxo pipefail
cd /tmp
add() { apt-get install -qq --no-install-recommends "$@" >/dev/null; }
as_user() { runuser --user nobody -- "$@"; }

# Its dependencies alone are enough.
apt-get update -qq
add ./polarisd_*.deb
version=$(dpkg-query --show --showformat='${Version}' polarisd)
[[ $(polarisd --version) == "polarisd $version" && $(polarisctl --version) == "polarisctl $version" ]]
as_user polarisctl run -- /usr/lib/polaris/demo
[[ $(stat --format='%U %G %a' /etc/polarisd) == "root polarisd 750" ]]
[[ -z $(dpkg --verify polarisd) ]]

# The demo, built as a user would.
add g++ pkgconf systemd
read -ra flags < <(pkg-config --cflags --libs polaris)
g++ -std=c++17 -O2 /usr/share/polaris/examples/array_add.cc "${flags[@]}" -o array_add
as_user polarisctl run -- ./array_add 4096 $((64 << 20))
echo '#include <polaris/testing.h>
      int main() { polaris::TestDaemon daemon; return polaris::Client().device_count() != 1; }' |
  g++ -std=c++17 -x c++ - "${flags[@]}" -o with_helper
as_user ./with_helper

# systemd-analyze only warns of a misspelt setting.
[[ -z $(systemd-analyze verify polarisd.service 2>&1) ]]
systemd-analyze security --offline=true --threshold=20 polarisd.service | tail -n 1
[[ $(systemctl is-enabled polarisd) == disabled ]]
systemctl enable polarisd

# The service's own flags, with any real cards out of sight.
add libxrt1
# shellcheck disable=SC2016
unshare --mount --net bash -euc '
  mount -t tmpfs none /sys
  source /etc/default/polarisd
  read -r line < <(runuser --user polarisd -- polarisd $POLARISD_FLAGS --listen=unix:/tmp/socket)
  [[ $line == "listening on unix:/tmp/socket" ]]'

# The operator's changes outlast an upgrade and a removal. A purge leaves nothing but the user.
echo '# mine' >>/etc/default/polarisd
add --reinstall ./polarisd_*.deb
apt-get remove -qq polarisd >/dev/null
grep --quiet '# mine' /etc/default/polarisd
apt-get purge -qq polarisd >/dev/null
[[ -z $(find /etc /usr /lib/ /var/lib -iname '*polaris*') && -z $(dpkg-statoverride --list /etc/polarisd) ]]
