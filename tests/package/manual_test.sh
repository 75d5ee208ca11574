#!/usr/bin/env bash
# The commands of the manual's page $1 print what it says.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
follow_manual "$1"
