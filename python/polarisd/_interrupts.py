"""Lets Ctrl-C end a call of the library that has no time limit."""

from __future__ import annotations

import queue
import sys
import threading
from concurrent.futures import Future
from typing import Any, Callable, TypeVar

from ._native import refuse_if_forked

_T = TypeVar("_T")
# Python acts on a signal that another thread has taken only when a wait ends.
POLL_SECONDS = 0.05


class _Helper:
    """A thread that makes calls for the main thread. It ends when it is dropped."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(self.jobs,), name="polarisd", daemon=True).start()

    def __del__(self) -> None:
        self.jobs.put(None)

    @staticmethod
    def _serve(jobs: queue.SimpleQueue[Callable[[], None] | None]) -> None:
        while job := jobs.get():
            job()
            del job


_idle: list[_Helper] = []


def interruptibly(function: Callable[..., _T], *arguments: Any) -> _T:  # noqa: ANN401
    """Returns `function(*arguments)`. After Ctrl-C the call goes on unseen, and its result is dropped."""
    refuse_if_forked()
    # Once Python is finalizing, other threads no longer run.
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return function(*arguments)
    outcomes: list[Future[_T]] = [Future()]
    calls = [(function, arguments)]
    ended = threading.Lock()
    ended.acquire()

    # It keeps nothing, so that handles are destroyed as soon as the caller drops them.
    def job() -> None:
        try:
            outcomes[0].set_result(calls[0][0](*calls[0][1]))
        except BaseException as error:
            outcomes[0].set_exception(error)
        calls.clear()
        ended.release()

    helper = _idle.pop() if _idle else _Helper()
    helper.jobs.put(job)
    while not ended.acquire(timeout=POLL_SECONDS):
        pass
    _idle.append(helper)
    return outcomes.pop().result()
