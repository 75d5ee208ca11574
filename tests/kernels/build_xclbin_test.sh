#!/usr/bin/env bash
# Runs the recipe from a copy of the shipped folder. A stand-in for v++ checks
# each source as C++14, and the link settings against the sources' ports.
set -euo pipefail

fail() {
  echo "FAIL: $1" >&2
  exit 1
}

shipped=$TEST_TMPDIR/share/kernels
mkdir -p "$shipped" "$TEST_TMPDIR/bin"
cp -L kernels/* "$shipped"
cd "$TEST_TMPDIR"

if ! command -v v++ >/dev/null; then
  "$shipped/build_xclbin" u250 2>error && fail "succeeded without v++"
  grep -q "v++ is not on PATH" error || fail "did not say that v++ is missing"
fi
"$shipped/build_xclbin" u999 2>error && fail "accepted an unknown card"
grep -q usage error || fail "gave no usage for an unknown card"

# An object file is the list of its kernel's ports.
cat >bin/v++ <<'END'
#!/usr/bin/env bash
set -euo pipefail
mode=$1
shift
declare -A option
while [[ $1 == --* ]]; do
  option[$1]=$2
  shift 2
done
if [[ $mode == --compile ]]; then
  test -f "${option[--hls.pre_tcl]}"
  g++ -std=c++14 -pedantic-errors -D__SYNTHESIS__ -fsyntax-only "$1"
  g++ -E "$1" | sed -n "s/.*bundle = *\(gmem[0-9]\).*/${option[--kernel]}_1.m_axi_\1/p" >"${option[--output]}"
else
  diff <(sort -u "$@") <(sed -n 's/^sp=\([^:]*\):.*/\1/p' "${option[--config]}" | sort)
  printf '%s\n' "${@%.xo}" | sort >"${option[--output]}"
fi
END
chmod +x bin/v++

grep -o 'void krnl_[A-Za-z0-9]*' "$shipped/kernels.h" | cut -d' ' -f2 | sort >declared
grep -o 'krnl_[A-Za-z0-9]*' "$shipped/size_rules.txtpb" | sort | diff - declared ||
  fail "the size rules do not cover each kernel once"
for card in u250 u55c; do
  PATH=$PWD/bin:$PATH "$shipped/build_xclbin" "$card" || fail "the recipe failed for $card"
  diff "polaris_${card}_hw.xclbin" declared || fail "$card.cfg does not link each kernel once"
done
