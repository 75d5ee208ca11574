"""What Alveo programs use of PYNQ, on any card that polarisd serves. A program changes only its import:

from polarisd import pynq
"""

from __future__ import annotations

from typing import NoReturn

from ._missing import NotProvidedError, not_provided
from .buffer import PynqBuffer, allocate
from .overlay import DefaultIP, Overlay
from .pl_server.device import Device
from .registers import Register, RegisterMap

__all__ = ["DefaultIP", "Device", "NotProvidedError", "Overlay", "PynqBuffer", "Register", "RegisterMap", "allocate"]


def __getattr__(name: str) -> NoReturn:
    raise not_provided(f"pynq.{name}")
