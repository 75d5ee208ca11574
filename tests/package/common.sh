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
