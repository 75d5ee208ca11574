"""What an open device holds in the library, and the order in which that is given up."""

from __future__ import annotations

import contextlib
import ctypes
import math
import threading
import weakref
from contextvars import ContextVar
from typing import Callable, NoReturn

from . import _structs
from ._errors import USE_SPAWN, Error, FailedPreconditionError
from ._event import Event
from ._interrupts import interruptibly
from ._lane import Lane
from ._native import Handle, check, lib, refuse_if_forked
from ._transfer import Transfers

# The queues whose `with` blocks this thread or task is in, the innermost first.
entered_lanes: ContextVar[tuple[tuple[Session, Lane], ...]] = ContextVar("polarisd queues", default=())
# Commands get this long to end before they are given up, since the daemon keeps an abandoned session for its lease.
_SECONDS_TO_END = 0.1


class Unpicklable:
    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or sent to another process; {USE_SPAWN}")


class _Frees:
    """Queues a session's frees, which end in order."""

    def __init__(self) -> None:
        self.last = Event()

    def add(self, buffer: ctypes.c_void_p) -> None:
        event = Event()
        lib.buffer_destroy_async(buffer, ctypes.byref(event._handle))
        if event._handle:
            self.last = event


class Allocation:
    """A buffer, which all views of it share. It is freed after its queued commands, with no wait."""

    def __init__(self, frees: _Frees, create: Callable[..., int], *arguments: object) -> None:
        self._handle: Handle | None = Handle(frees.add, create, *arguments)
        start: _structs.Location = lib.buffer_at(self._handle, 0)
        self.daemon: int = start.daemon
        self.number: int = start.handle

    @property
    def is_freed(self) -> bool:
        return self._handle is None

    def free(self) -> None:
        self._handle = None


class Session:
    """Thread-safe."""

    def __init__(self, device: Handle, release: Callable[[], object]) -> None:
        """`release` is called last, to stop a private daemon or give back a reservation."""
        self._handle: Handle | None = device
        self._release = release
        self._lock = threading.RLock()
        self.transfers = Transfers()
        self.default_lane = Lane(device)
        # The others, each with its Queue.
        self._lanes: list[tuple[Lane, weakref.ref[object]]] = []
        self._allocations: weakref.WeakSet[Allocation] = weakref.WeakSet()
        self._frees = _Frees()

    @property
    def handle(self) -> Handle:
        refuse_if_forked()
        if self._handle is None:
            raise FailedPreconditionError("the device is closed")
        return self._handle

    def current_lane(self) -> Lane:
        for session, lane in entered_lanes.get():
            if session is self:
                return lane
        return self.default_lane

    def new_lane(self, owner: object) -> Lane:
        with self._lock:
            self._lanes = [(lane, queue) for lane, queue in self._lanes if queue() is not None or not lane.is_idle()]
            lane = Lane(self.handle)
            self._lanes.append((lane, weakref.ref(owner)))
            return lane

    def allocate(self, create: Callable[..., int], *arguments: object) -> Allocation:
        allocation = interruptibly(Allocation, self._frees, create, self.handle, *arguments)
        with self._lock:
            self._allocations.add(allocation)
        return allocation

    def synchronize(self) -> None:
        """Waits for all queues, and then raises the first failure that nobody has been told of."""
        failures = []
        for event in [lane.finish() for lane in self._all_lanes() if lane.has_unreported_commands()]:
            try:
                event.wait()
            except Error as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def close(self, wait: bool) -> None:
        """Without `wait`, or after Ctrl-C, commands that have not ended are given up."""
        if self._handle is None or lib.forked:
            return
        try:
            if wait:
                self.synchronize()
                self._free_all()._ends_within(math.inf)
        finally:
            with self._lock:
                handles = [self._handle] if self._handle else []
                self._handle = None
            if handles:
                self._give_up(handles, wait)

    def _all_lanes(self) -> list[Lane]:
        with self._lock:
            return [self.default_lane] + [lane for lane, _ in self._lanes]

    def _free_all(self) -> Event:
        with self._lock:
            for allocation in list(self._allocations):
                allocation.free()
        return self._frees.last

    def _give_up(self, handles: list[Handle], wait: bool) -> None:
        lanes = self._all_lanes()
        last_free = self._free_all()
        # Destroying a handle would wait for these, and Ctrl-C could not end that wait.
        if not (all(lane.is_idle(_SECONDS_TO_END) for lane in lanes) and last_free._ends_within(_SECONDS_TO_END)):
            with contextlib.suppress(Error):
                check(lib.device_abandon_session(handles[0], b"the device was closed before this had ended"))
        for lane in lanes:
            lane.close()
        try:
            # The last handle ends the session in a finalizer, where Python would swallow Ctrl-C.
            if wait:
                interruptibly(handles.clear)
        finally:
            handles.clear()
            self._release()
