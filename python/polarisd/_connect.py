"""The ways to get a device."""

from __future__ import annotations

import ctypes
import datetime
import os
import re
import sys
import threading
from typing import Union

from . import _structs
from ._device import Device
from ._errors import InvalidArgumentError
from ._info import DeviceList, read_devices
from ._interrupts import interruptibly
from ._native import Handle, c_string, lib, text

# Seconds, or a text such as "2h".
Duration = Union[float, str, datetime.timedelta]
Setting = Union[str, "os.PathLike[str]", None]

_SECONDS_IN = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SETTINGS = ("token_file", "tls_ca", "tls_cert", "tls_key", "reservation")
# A reservation's holder is warned when a fifth of the time is left, or this much.
_LONGEST_WARNING = 300.0
# A waiter that has been told to give up does so at its next turn.
_SECONDS_TO_GIVE_UP = 1.0


def _seconds(duration: Duration) -> float:
    if isinstance(duration, datetime.timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, str):
        part = rf"(\d+(?:\.\d+)?)({'|'.join(sorted(_SECONDS_IN, key=len, reverse=True))})s?"
        brief = "".join(duration.lower().split())
        if not re.fullmatch(f"({part})+", brief):
            raise InvalidArgumentError(f"{duration!r} is not a duration with a unit; write it like 10s, 30m or 2h")
        duration = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(part, brief))
    if not 0 <= duration < 1e12:
        raise InvalidArgumentError(f"{duration} seconds is not a duration")
    return duration


def _options(server: str | None, lease: Duration, settings: dict[str, Setting]) -> _structs.ClientOptions:
    for name in settings.keys() - set(_SETTINGS):
        raise TypeError(f"there is no setting {name!r}; there are server, lease, {', '.join(_SETTINGS)}")
    texts = {name: c_string(value) for name, value in settings.items()}
    return _structs.ClientOptions(server=c_string(server), lease_milliseconds=round(_seconds(lease) * 1000), **texts)


def _client(options: _structs.ClientOptions) -> Handle:
    return Handle(lib.client_destroy, lib.client_create, ctypes.byref(options))


def _open_device(options: _structs.ClientOptions, device: int) -> Handle:
    return Handle(lib.device_destroy, lib.client_open_device, _client(options), device)


def open(server: str | None = None, device: int = 0, *, lease: Duration = 0, **settings: Setting) -> Device:
    """Opens a device of a daemon or a pool. In a pool, device 0 is the best one.

    The settings are `token_file`, `tls_ca`, `tls_cert`, `tls_key` and `reservation`. Like `server` and `lease`, each
    defaults to its variable, such as POLARIS_SERVER.
    """
    if not isinstance(server, (str, type(None))):
        raise TypeError(f"the server must be a text such as 'fpga-1:7410'; for a device, write open(device={server!r})")
    return Device(interruptibly(_open_device, _options(server, lease, settings), device))


def devices(server: str | None = None, **settings: Setting) -> DeviceList:
    """Lists the devices of a daemon or a pool. The arguments are those of open()."""
    options = _options(server, 0, settings)
    found = interruptibly(lambda: Handle(lib.device_list_destroy, lib.client_list_devices, _client(options)))
    return read_devices(found.address)


def emulated(
    *, memory: int | str | None = None, banks: int | None = None, platform: str | None = None, **flags: object
) -> Device:
    """Starts a private daemon with an emulated device, which stops when the device is closed.

    Further keywords are flags of polarisd, such as `xclbin_dir="xclbins"` or `launch_timeout="1h"`.
    """
    given = {"allow_upload": True, "emulated_memory": memory, "emulated_banks": banks, "emulated_platform": platform}
    words = [c_string(f"--{name}={value}") for name, value in (given | flags).items() if value is not None]
    array = (ctypes.c_char_p * len(words))(*words)
    daemon = [interruptibly(Handle, lib.test_daemon_destroy, lib.test_daemon_start_aside, array, len(words))]
    options = _structs.ClientOptions(server=lib.test_daemon_address(daemon[0]), ignore_environment=True)
    return Device(interruptibly(_open_device, options, 0), release=daemon.clear)


def reserve(
    duration: Duration,
    *,
    wait: Duration | None = None,
    platform: str | None = None,
    server: str | None = None,
    lease: Duration = 0,
    **settings: Setting,
) -> Device:
    """Waits for a whole card, for at most `wait`, and has it for `duration` or until the device is closed.

    `platform` is a part of its platform's name, such as "u280". The other arguments are those of open().
    """
    seconds = _seconds(duration)
    given_up = threading.Event()
    ended = threading.Event()
    shown = [0]

    def on_wait(_: object, place: int) -> bool:
        if place not in (0, shown[0]):
            shown[0] = place
            print(f"polarisd: waiting for a card: number {place} in line", file=sys.stderr)
        return not given_up.is_set()

    client = _options(server, lease, settings)
    options = _structs.ReserveOptions(
        duration_milliseconds=round(seconds * 1000),
        # To the library, 0 means for ever.
        wait_milliseconds=0 if wait is None else max(round(_seconds(wait) * 1000), 1),
        platform=c_string(platform),
        on_wait=_structs.OnWait(on_wait),
    )

    def take() -> Handle:
        try:
            return Handle(lib.reservation_destroy, lib.reserve, ctypes.byref(client), ctypes.byref(options))
        finally:
            ended.set()

    try:
        held = [interruptibly(take)]
    except KeyboardInterrupt:
        given_up.set()
        ended.wait(_SECONDS_TO_GIVE_UP)
        raise

    notice = min(seconds / 5, _LONGEST_WARNING)
    message = f"polarisd: the reservation ends in {notice:.0f} s"
    warning = threading.Timer(seconds - notice, lambda: print(message, file=sys.stderr))
    warning.daemon = True

    def release() -> None:
        warning.cancel()
        held.clear()

    handle = interruptibly(Handle, lib.device_destroy, lib.reservation_open_device, held[0])
    warning.start()
    return Device(handle, release, text(lib.reservation_token(held[0])))
