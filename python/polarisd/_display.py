"""Tables for notebooks, and progress for notebooks and terminals."""

from __future__ import annotations

import html
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

# A shorter transfer shows nothing.
_SECONDS_BEFORE_PROGRESS = 1.0


def printable(text: str) -> str:
    """Names come from files and daemons, and must not steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def format_size(size: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while size >= 1024 and len(units) > 1:
        size /= 1024
        units.pop(0)
    return f"{size:.1f}".removesuffix(".0") + " " + units[0]


def table(caption: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        inside = "".join(f'<{tag} style="text-align: left">{html.escape(str(cell))}</{tag}>' for cell in cells)
        return f"<tr>{inside}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{line('th', head)}{body}</table>"


class Progress:
    """Shows how far a long transfer has come, in a notebook or on a terminal, and elsewhere not at all."""

    def __init__(self, what: str, total: int) -> None:
        self._what = what
        self._total = total
        self._began = time.monotonic()
        self._shown = False
        self._notebook_output: Any = None

    def update(self, done: int) -> None:
        seconds = time.monotonic() - self._began
        if not self._shown and (seconds < _SECONDS_BEFORE_PROGRESS or done == self._total):
            return
        line = f"{self._what}: {format_size(done)} of {format_size(self._total)}, {format_size(done / seconds)}/s"
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            content = {
                "text/plain": line,
                "text/html": f'<progress value="{done}" max="{self._total}"></progress> {line}',
            }
            if self._notebook_output is None:
                self._notebook_output = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
            else:
                self._notebook_output.update(content, raw=True)
            self._shown = True
        elif sys.stderr and sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = True

    def end(self) -> None:
        if self._shown and self._notebook_output is None:
            print(file=sys.stderr)
