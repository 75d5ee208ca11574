#!/usr/bin/env bash
# No function, field or constant that a linked program relies on has gone or changed.
recorded=$PWD/client/abi.txt
describe=$PWD/tests/package/abi.py
# shellcheck source=tests/package/common.sh
source tests/package/common.sh

python3 "$describe" "$prefix" >current
lost=$(LC_ALL=C comm -23 "$recorded" current)
[[ -z $lost ]] || fail "these have gone or changed, which breaks programs that are already linked:"$'\n'"$lost"
added=$(LC_ALL=C comm -13 "$recorded" current)
[[ -z $added ]] || fail "add these to client/abi.txt:"$'\n'"$added"
