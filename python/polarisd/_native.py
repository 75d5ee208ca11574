"""The functions of libpolaris, its handles and its errors.

ctypes releases the GIL for each call.
"""

from __future__ import annotations

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable, NoReturn

from . import _errors
from ._structs import Location

# The release, as its tarball has it.
PREFIX = Path(__file__).resolve().parent / "_prefix"

# Modes of a command, and states of an event.
QUEUED, BLOCKING_BRIEFLY = 1, 3
PENDING, FAILED = 0, 2

_P = c_void_p
_COMMAND = (c_int, _P)
# The result and the arguments of each function, without "polaris_". Most results are an error or null.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "error_code": (c_int, _P),
    "error_message": (c_char_p, _P),
    "error_destroy": (None, _P),
    "client_create": (_P, _P, _P),
    "client_destroy": (None, _P),
    "client_list_devices": (_P, _P, _P),
    "client_open_device": (_P, _P, c_int, _P),
    "device_list_destroy": (None, _P),
    "device_destroy": (None, _P),
    "device_info": (_P, _P),
    "device_fetch_info": (_P, _P, _P),
    "device_abandon_session": (_P, _P, c_char_p),
    "device_malloc": (_P, _P, c_uint64, _P),
    "device_malloc_in_bank": (_P, _P, c_uint64, c_int, _P),
    "device_malloc_for": (_P, _P, c_uint64, c_char_p, c_int, _P, _P),
    "device_add_xclbin": (_P, _P, c_char_p, c_size_t, _P),
    "device_get_address": (_P, _P, Location, c_char_p, c_int, _P, _P),
    "xclbin_info_destroy": (None, _P),
    "buffer_at": (Location, _P, c_uint64),
    "buffer_destroy_async": (None, _P, _P),
    "event_destroy": (None, _P),
    "event_wait": (_P, _P),
    "event_state": (c_int, _P),
    "event_wait_for": (c_bool, _P, c_uint64),
    "event_notify": (_P, _P, _P, _P),
    "event_launch_info": (_P, _P, _P),
    "queue_create": (_P, _P, _P),
    "queue_destroy": (None, _P),
    "queue_write": (_P, _P, Location, _P, c_size_t, *_COMMAND),
    "queue_read": (_P, _P, _P, Location, c_size_t, *_COMMAND),
    "queue_copy": (_P, _P, Location, Location, c_size_t, *_COMMAND),
    "queue_fill": (_P, _P, Location, c_uint8, c_size_t, *_COMMAND),
    "queue_run": (_P, _P, c_char_p, c_char_p, c_size_t, _P, *_COMMAND),
    "queue_finish": (_P, _P, *_COMMAND),
    "queue_wait_for": (_P, _P, _P),
    "queue_write_register": (_P, _P, c_char_p, _P, c_uint64, c_uint32, *_COMMAND),
    "queue_read_register": (_P, _P, c_char_p, _P, c_uint64, _P),
    "queue_wait_for_interrupt": (_P, _P, c_char_p, _P, c_uint64, _P),
    "reserve": (_P, _P, _P, _P),
    "reservation_destroy": (None, _P),
    "reservation_token": (c_char_p, _P),
    "reservation_open_device": (_P, _P, _P),
    "test_daemon_start_aside": (_P, _P, c_size_t, _P),
    "test_daemon_address": (c_char_p, _P),
    "test_daemon_destroy": (None, _P),
}


class _Library:
    """Loads libpolaris at its first use, so that a program may import the package and then fork."""

    def __init__(self) -> None:
        self.file: ctypes.CDLL | None = None
        self.forked = False

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        if self.file is None:
            self.file = ctypes.CDLL(str(PREFIX / "lib/libpolaris.so.1"))
            os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))
        function = self.file["polaris_" + name]
        function.restype, *function.argtypes = _FUNCTIONS[name]
        setattr(self, name, function)
        return function


lib = _Library()


def refuse_if_forked() -> None:
    if lib.forked:
        raise _errors.ForkError(f"this process was forked from one that had used polarisd; {_errors.USE_SPAWN}")


def text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def c_string(value: str | os.PathLike[str] | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded and b"\0" in encoded:
        raise _errors.InvalidArgumentError(f"{value!r} has a NUL in it")
    return encoded


def fail(error: int) -> NoReturn:
    """Raises the library's error, and destroys it."""
    kind = _errors.BY_CODE.get(lib.error_code(error), _errors.Error)
    message = text(lib.error_message(error))
    lib.error_destroy(error)
    refuse_if_forked()
    raise kind(message)


def check(error: int | None) -> None:
    if error:
        fail(error)


class Handle:
    """Owns one of the library's handles, and can be passed to its functions.

    It lives for as long as any call that has it, so another thread can drop it at any time.
    """

    __slots__ = ("_as_parameter_", "_destroy")

    def __init__(self, destroy: Callable[[c_void_p], object], create: Callable[..., int], *arguments: object) -> None:
        self._as_parameter_ = c_void_p()
        self._destroy = destroy
        check(create(*arguments, ctypes.byref(self._as_parameter_)))

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def __del__(self, library: _Library = lib) -> None:
        # The default argument outlasts the module at exit.
        if not library.forked:
            self._destroy(self._as_parameter_)
