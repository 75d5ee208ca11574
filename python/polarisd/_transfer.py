"""Blocking copies, in pieces, so that progress can be shown and Ctrl-C leaves little under way."""

from __future__ import annotations

import time
from typing import Callable

from ._display import Progress
from ._event import Event

_LEAST_PIECE = 16 << 20
# Each piece costs about a round trip, so later ones are made to take this long.
_SECONDS_PER_PIECE = 0.5


class Transfers:
    """Those of one session, which learns how large a piece may be."""

    def __init__(self) -> None:
        self._piece = _LEAST_PIECE

    def run(self, what: str, size: int, start_piece: Callable[[int, int], Event]) -> None:
        """Calls `start_piece(offset, size)` for each piece in turn, and waits for that."""
        if size <= _LEAST_PIECE:
            return start_piece(0, size).wait()
        progress = Progress(what, size)
        done = 0
        try:
            while done < size:
                piece = min(self._piece, size - done)
                began = time.monotonic()
                start_piece(done, piece).wait()
                done += piece
                progress.update(done)
                fitting = int(piece * _SECONDS_PER_PIECE / (time.monotonic() - began))
                self._piece = max(fitting >> 20 << 20, _LEAST_PIECE)
        finally:
            progress.end()
