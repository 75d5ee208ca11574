# shellcheck shell=bash
# Unpacks the package outside the checkout, as a user would, and moves to an empty folder.
set -euo pipefail
unset POLARIS_SERVER
prefix="$TEST_TMPDIR/a prefix"
mkdir "$prefix" "$TEST_TMPDIR/work"
tar -xzf polaris.tar.gz -C "$prefix"
cd "$TEST_TMPDIR/work"
PATH="$prefix/bin:$PATH"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect STATUS TEXT COMMAND...: the command exits with STATUS, and prints TEXT somewhere.
expect() {
  local wanted=$1 text=$2 status=0 output
  shift 2
  output=$("$@" 2>&1) || status=$?
  if [[ $status != "$wanted" || $output != *"$text"* ]]; then
    fail "$* exited with $status and printed: $output; wanted $wanted and: $text"
  fi
}

# start_daemon FLAGS...: sets daemon to its process ID and address to where it listens.
start_daemon() {
  exec 3< <(exec polarisd --device=emulated --log_level=warning "$@")
  daemon=$!
  trap 'kill "$daemon" 2>/dev/null || true' EXIT
  # shellcheck disable=SC2034
  read -r _ _ address <&3 || fail "polarisd $* did not start"
}

# follow_manual PAGE: does what a page of the manual says, in the current folder, but on a free port. It saves each
# `cpp` block under the name that the text last gave as "`NAME`:", and runs the `sh` blocks. Each line of the `text`
# blocks must then be in the output, where "..." stands for anything. `bash` blocks are for what a test cannot run.
follow_manual() {
  local port wanted
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  sed "s/7410/$port/g" "$prefix/share/doc/polaris/docs/$1" | awk '
    /^```/ { file = /cpp$/ ? name : /^```sh$/ ? "manual.sh" : /text$/ ? "manual.expected" : ""; next }
    file { print >file; next }
    match($0, /`[^`]+`:$/) { name = substr($0, RSTART + 1, RLENGTH - 3) }'
  ln -sfn "$prefix" "$TEST_TMPDIR/polaris"
  # Some commands are meant to fail, so only the output counts.
  HOME=$TEST_TMPDIR bash -c 'source ./manual.sh; jobs -p | xargs -r kill' >manual.output 2>&1
  while IFS= read -r wanted; do
    wanted=${wanted//\[/\\[}
    [[ $(<manual.output) == *${wanted//.../*}* ]] || fail "$1 promises \"$wanted\", but got: $(<manual.output)"
  done <manual.expected
}
