"""One of the library's queues, and what its commands need kept."""

from __future__ import annotations

import ctypes
import math
import threading
from collections import deque
from typing import Any, Callable

from ._errors import FailedPreconditionError
from ._event import Event
from ._native import PENDING, QUEUED, Handle, fail, lib, refuse_if_forked

# About what the library counts for a queued command, and the largest copy whose bytes it counts too.
COMMAND_COST = 2 << 10
_LARGEST_COUNTED_COPY = 8 << 20
# Past its own limit the library would wait for room, and Ctrl-C could not end that wait. This is below it.
_MOST_QUEUED = 12 << 20


def cost_of_copy(size: int) -> int:
    return COMMAND_COST + (size if size <= _LARGEST_COUNTED_COPY else 0)


class Lane:
    """Thread-safe. Its session keeps it for as long as it has commands."""

    def __init__(self, device: Handle) -> None:
        self._handle: Handle | None = Handle(lib.queue_destroy, lib.queue_create, device)
        self._lock = threading.RLock()
        # In order. Those at the front may have ended.
        self._events: deque[Event] = deque()
        self._cost = 0

    @property
    def handle(self) -> Handle:
        refuse_if_forked()
        if self._handle is None:
            raise FailedPreconditionError("the device is closed")
        return self._handle

    def submit(
        self,
        function: Callable[..., Any],
        arguments: tuple[object, ...],
        host_memory: object = None,
        cost: int = COMMAND_COST,
        mode: int = QUEUED,
    ) -> Event:
        """Queues a command, and keeps `host_memory` until that has ended.

        With BLOCKING_BRIEFLY, the caller must wait for the event.
        """
        handle = self.handle
        event = Event(host_memory, cost)
        while True:
            with self._lock:
                self._forget_ended()
                if not self._events or self._cost + cost <= _MOST_QUEUED:
                    # Listed first, so that Ctrl-C cannot leave a command whose memory nobody keeps.
                    self._events.append(event)
                    self._cost += cost
                    if error := function(handle, *arguments, mode, ctypes.byref(event._handle)):
                        self._cost -= self._events.pop()._cost
                        fail(error)
                    return event
                later = self._events[len(self._events) // 4]
            later._ends_within(math.inf)

    def finish(self) -> Event:
        return self.submit(lib.queue_finish, ())

    def is_idle(self, within: float = 0) -> bool:
        with self._lock:
            # The last has no command if Ctrl-C came just before it was queued.
            last_two = [self._events[-i] for i in (1, 2) if i <= len(self._events)]
        return all(event._ends_within(within) for event in last_two)

    def has_unreported_commands(self) -> bool:
        with self._lock:
            return bool(self._events) and not self._events[-1]._reported

    def close(self) -> None:
        """The commands must have ended, or their session been abandoned."""
        with self._lock:
            self._handle = None
            while self._events:
                self._events[-1]._ends_within(math.inf)
                self._events.pop()

    def _forget_ended(self) -> None:
        events = self._events
        while events and (events[0]._reported or lib.event_state(events[0]._handle) != PENDING):
            ended = events.popleft()
            ended._host_memory = None
            self._cost -= ended._cost
