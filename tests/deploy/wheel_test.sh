#!/usr/bin/env bash
# The release's wheel on a bare system. tools/check_install runs this in a fresh root, with the wheel and the README in /tmp.
set -euxo pipefail
cd /tmp
apt-get update -qq
apt-get install -qq --no-install-recommends python3-numpy python3-venv >/dev/null
[[ -z $(command -v g++) ]]
python3 -m venv --system-site-packages environment
environment/bin/pip install --no-index ./polarisd-*.whl
awk '/^```/ { inside = /python$/; next } inside' README.md >readme.py
[[ $(environment/bin/python readme.py) == *"8186 8188 8190]" ]]
environment/bin/polarisctl --version
