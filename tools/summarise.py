#!/usr/bin/env python3
"""Turns the rows of tools/compare into the tables and the chart of docs/performance.md."""

import json
import math
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from statistics import median

TITLES = {
    "loopback": "Loopback",
    "cubic": "A round trip of 10 ms",
    "bbr": "A round trip of 10 ms, with BBR",
    "tls": "With TLS",
    "card": "With TLS, to a model card",
    "virtual": "The virtual card",
}


@dataclass
class Figure:
    """One ratio of one piece of work, over all runs."""

    name: str = ""
    measure: str = "speed"
    results: list[float] = field(default_factory=list)

    def text(self) -> str:
        if not self.results:
            return ""
        digits = 1 if median(self.results) >= 5 else 2
        middle, low, high = (
            f"{each:.{digits}f}" for each in (median(self.results), min(self.results), max(self.results))
        )
        unit = {"speed": "× the speed", "time": "× the time", "extra": " ms more"}[self.measure]
        return f"{middle}{unit} ({low} to {high})"

    def speed(self, ratio: float) -> float:
        return ratio if self.measure == "speed" else 1 / ratio


@dataclass
class Work:
    seconds: list[float] = field(default_factory=list)
    baseline: Figure = field(default_factory=Figure)
    peer: Figure = field(default_factory=Figure)


def read(path: Path) -> dict[str, dict[str, Work]]:
    parts: dict[str, dict[str, Work]] = {part: defaultdict(Work) for part in TITLES}
    for row in map(json.loads, path.read_text().splitlines()):
        work = parts[row["part"]][row["work"]]
        work.seconds.append(row["seconds"])
        for key, figure in (("baseline", work.baseline), ("peer", work.peer)):
            if key in row:
                figure.name = row[key].get("name", "PoCL-Remote")
                figure.measure = row[key].get("measure", "speed")
                figure.results.append(row[key]["result"])
    return parts


def print_table(part: str, works: dict[str, Work]) -> None:
    columns = 5 if part == "loopback" else 4
    rows = [["Work", "Time", "Baseline", "Against it", "Against PoCL-Remote"], ["---"] * columns]
    for name, work in works.items():
        seconds = median(work.seconds)
        time = f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"
        baseline, peer = work.baseline, work.peer
        rows.append([name, time, baseline.name, baseline.text(), peer.text()])
    print(f"\n### {TITLES[part]}\n")
    print("\n".join(f"| {' | '.join(row[:columns])} |" for row in rows))


def chart(parts: dict[str, dict[str, Work]]) -> str:
    """Bars of our speed over the other's on a logarithmic axis."""
    works = list(parts["loopback"].items()) + [(f"10 ms link: {name}", work) for name, work in parts["cubic"].items()]
    panels = {
        "Speed against the baseline": [
            (f"{name} / {work.baseline.name}", work.baseline)
            for name, work in works
            if work.baseline.results and work.baseline.measure != "extra"
        ],
        "Speed against PoCL-Remote": [(name, work.peer) for name, work in works if work.peer.results],
    }

    def x(ratio: float) -> int:
        return round(460 + 48 * math.log2(ratio))

    shapes = []
    y = 0
    for title, figures in panels.items():
        y += 34
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{title}</text>')
        shapes.append(f'<text x="{x(1)}" y="{y}" text-anchor="middle">1×</text>')
        shapes.append(f'<path d="M{x(1)} {y + 6}v{20 * len(figures) + 2}" stroke="#555"/>')
        for name, figure in figures:
            y += 20
            speed = figure.speed(median(figure.results))
            left, right = sorted((x(1), x(speed)))
            shapes.append(f'<text x="350" y="{y}" text-anchor="end">{escape(name)}</text>')
            shapes.append(f'<rect x="{left}" y="{y - 11}" width="{right - left}" height="13" fill="#3b7dc4"/>')
            shapes.append(f'<text x="{right + 6}" y="{y}">{speed:.{2 if speed < 5 else 1}f}×</text>')
    shapes.append(f'<text x="10" y="{y + 30}">Further right is faster.</text>')
    font = 'font-family="sans-serif" font-size="12"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{y + 44}" {font}>',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parts = read(Path(sys.argv[1]))
    for part, works in parts.items():
        if works:
            print_table(part, works)
    Path(sys.argv[2]).write_text(chart(parts))


if __name__ == "__main__":
    main()
