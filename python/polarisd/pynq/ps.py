"""FINN's drivers import this, and use it only on Zynq boards."""

from __future__ import annotations

from typing import NoReturn

from ._missing import NamesWhatIsMissing, not_provided


class _Clocks(NamesWhatIsMissing):
    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise not_provided(f"Clocks.{name}")


_Clocks.__name__ = "Clocks"
Clocks = _Clocks()
