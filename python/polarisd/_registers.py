"""The registers of a compute unit."""

from __future__ import annotations

import ctypes
import math
import operator
import time
from typing import TYPE_CHECKING, SupportsIndex

from ._errors import InvalidArgumentError
from ._event import Event
from ._interrupts import POLL_SECONDS, interruptibly
from ._native import check, lib

if TYPE_CHECKING:
    from ._device import Device


def _word(number: SupportsIndex, what: str, least: int = 0) -> int:
    value = operator.index(number)
    if not least <= value < 1 << 32:
        raise InvalidArgumentError(f"the {what} {value:#x} does not fit in 32 bits")
    return value % (1 << 32)


class Registers:
    """Registers of 32 bits, by their offsets from the unit's first. Accesses are commands of the current queue."""

    def __init__(self, device: Device, kernel: bytes | None, options: object) -> None:
        self._device = device
        self._unit = (kernel, options)

    def read(self, offset: SupportsIndex) -> int:
        value = ctypes.c_uint32()
        queue = self._device._session.current_lane().handle
        check(interruptibly(lib.queue_read_register, queue, *self._unit, _word(offset, "offset"), ctypes.byref(value)))
        return value.value

    def write(self, offset: SupportsIndex, value: SupportsIndex) -> None:
        self.write_async(offset, value).wait()

    def write_async(self, offset: SupportsIndex, value: SupportsIndex) -> Event:
        arguments = (*self._unit, _word(offset, "offset"), _word(value, "value", least=-(1 << 31)))
        return self._device._session.current_lane().submit(lib.queue_write_register, arguments)

    def wait_for_interrupt(self, timeout: float | None = None) -> bool:
        """Returns False if the unit has not interrupted within `timeout` seconds."""
        came = ctypes.c_bool()
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(deadline - time.monotonic(), 0)
            queue = self._device._session.current_lane().handle
            limit = int(min(left, POLL_SECONDS) * 1e9)
            check(interruptibly(lib.queue_wait_for_interrupt, queue, *self._unit, limit, ctypes.byref(came)))
            if came.value or left == 0:
                return came.value
