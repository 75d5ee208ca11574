"""The end of a command."""

from __future__ import annotations

import asyncio
import ctypes
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from . import _structs
from ._errors import DeadlineExceededError
from ._interrupts import POLL_SECONDS
from ._native import check, fail, lib, refuse_if_forked, text
from ._notices import call_when_ended

_POLL_NANOSECONDS = int(POLL_SECONDS * 1e9)


@dataclass(frozen=True)
class Timing:
    """Where a launch ran, and for how many seconds, by the daemon's clock."""

    compute_unit: str
    # From its turn in its queue to its start.
    queued: float
    on_device: float


class Event:
    """The end of a command, which can be waited for or awaited. Dropping it does not affect the command."""

    __slots__ = ("_handle", "_host_memory", "_cost", "_reported")

    def __init__(self, host_memory: object = None, cost: int = 0) -> None:
        self._handle = ctypes.c_void_p()
        self._host_memory = host_memory
        self._cost = cost
        self._reported = False

    def __del__(self, library: Any = lib) -> None:  # noqa: ANN401
        if self._handle and not library.forked:
            library.event_destroy(self._handle)

    @property
    def done(self) -> bool:
        """Whether the command has ended, in any way. It never waits."""
        refuse_if_forked()
        return bool(lib.event_wait_for(self._handle, 0))

    def wait(self, timeout: float | None = None) -> None:
        """Returns when the command has ended, or raises its failure.

        After `timeout` seconds it raises DeadlineExceededError. The command goes on, as it does after Ctrl-C.
        """
        if not self._handle:
            # It has succeeded within the call that queued it.
            self._host_memory = None
            self._reported = True
            return
        if timeout is None:
            while not lib.event_wait_for(self._handle, _POLL_NANOSECONDS):
                pass
        elif not self._ends_within(timeout):
            raise DeadlineExceededError(f"the command has not ended within {timeout} s")
        if lib.forked:
            refuse_if_forked()
        self._host_memory = None
        self._reported = True
        if error := lib.event_wait(self._handle):
            fail(error)

    @property
    def timing(self) -> Timing:
        """Waits for a launch, and says how long it took. For another command, all is empty."""
        self.wait()
        info = _structs.LaunchInfo()
        check(lib.event_launch_info(self._handle, ctypes.byref(info)))
        return Timing(text(info.compute_unit), info.queue_nanoseconds / 1e9, info.device_nanoseconds / 1e9)

    def __await__(self) -> Generator[Any, None, None]:
        if not self.done:
            loop = asyncio.get_running_loop()
            ended = asyncio.Event()
            call_when_ended(self._handle, self, lambda: loop.call_soon_threadsafe(ended.set))
            yield from ended.wait().__await__()
        self.wait()

    def __repr__(self) -> str:
        return f"<polarisd.Event, {('pending', 'succeeded', 'failed')[lib.event_state(self._handle)]}>"

    def _ends_within(self, seconds: float) -> bool:
        """Unlike wait(), this leaves a failure unreported."""
        deadline = time.monotonic() + seconds
        while True:
            left = max(deadline - time.monotonic(), 0)
            if lib.event_wait_for(self._handle, int(min(left, POLL_SECONDS) * 1e9)):
                return True
            if left == 0:
                return False
