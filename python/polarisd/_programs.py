"""The daemon and polarisctl, which the package carries."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from typing import NoReturn

from ._native import PREFIX


def polarisctl(*words: str | os.PathLike[str]) -> subprocess.CompletedProcess[str]:
    command = [PREFIX / "bin/polarisctl", *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="backslashreplace")


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = PREFIX / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def become_polarisctl() -> NoReturn:
    _become("polarisctl")


def become_polarisd() -> NoReturn:
    _become("polarisd")
