"""Calls Python code when a command ends.

The library's thread must never take the GIL, since Python would end it at exit. So the library only posts a semaphore,
on which a thread of ours waits.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
from typing import Callable

from ._native import PENDING, check, lib

# More than sizeof(sem_t).
_SEMAPHORE_BYTES = 64


class _Watcher:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.malloc.restype = ctypes.c_void_p
        # Never freed, since the library may post it while Python shuts down.
        self._semaphore = ctypes.c_void_p(self._libc.malloc(_SEMAPHORE_BYTES))
        self._libc.sem_init(self._semaphore, 0, 0)
        self._lock = threading.Lock()
        self._watched: list[tuple[ctypes.c_void_p, object, Callable[[], object]]] = []
        threading.Thread(target=self._run, name="polarisd events", daemon=True).start()

    def watch(self, event: ctypes.c_void_p, owner: object, callback: Callable[[], object]) -> None:
        with self._lock:
            self._watched.append((event, owner, callback))
        check(lib.event_notify(event, ctypes.cast(self._libc.sem_post, ctypes.c_void_p), self._semaphore))

    def _run(self) -> None:
        while True:
            self._libc.sem_wait(self._semaphore)
            while self._libc.sem_trywait(self._semaphore) == 0:
                pass
            self._call_those_due()

    def _call_those_due(self) -> None:
        with self._lock:
            watched, self._watched = self._watched, []
        pending = []
        for event, owner, callback in watched:
            if lib.event_state(event) == PENDING:
                pending.append((event, owner, callback))
                continue
            # Its event loop may have been closed.
            with contextlib.suppress(RuntimeError):
                callback()
        with self._lock:
            self._watched += pending


@functools.cache
def _the_watcher() -> _Watcher:
    return _Watcher()


def call_when_ended(event: ctypes.c_void_p, owner: object, callback: Callable[[], object]) -> None:
    """Keeps `owner`, which owns the event's handle, until then."""
    _the_watcher().watch(event, owner, callback)
