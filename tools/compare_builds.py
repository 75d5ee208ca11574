#!/usr/bin/env python3
"""Runs `polarisctl bench` of two unpacked packages by turns, and prints how long the first takes against the second.

Usage: tools/compare_builds.py PREFIX BASELINE_PREFIX [RUNS]
"""

import re
import statistics
import subprocess
import sys

# The work, and the first figure after it.
ROW = re.compile(r"(\S.*?)  +([0-9.]+) (GB/s|us|ms|s)\b")
SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0}


def measure(prefix: str) -> dict[str, float]:
    """Each row's time, or for a rate, the time that one GB takes."""
    lines = subprocess.check_output([f"{prefix}/bin/polarisctl", "bench"], text=True).splitlines()
    rows = [found.groups() for found in map(ROW.match, lines) if found]
    return {work: 1 / float(value) if unit == "GB/s" else float(value) * SECONDS[unit] for work, value, unit in rows}


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    runs = int(sys.argv[3]) if len(sys.argv) == 4 else 5
    pairs = [(measure(sys.argv[1]), measure(sys.argv[2])) for _ in range(runs)]
    print("| Work | Ratio of median times | Range of single pairs |\n|---|---|---|")
    for work in pairs[0][0]:
        first, second = ([pair[side][work] for pair in pairs] for side in (0, 1))
        ratios = [a / b for a, b in zip(first, second, strict=True)]
        ratio = statistics.median(first) / statistics.median(second)
        print(f"| {work} | {ratio:.2f} | {min(ratios):.2f} to {max(ratios):.2f} |")


if __name__ == "__main__":
    main()
