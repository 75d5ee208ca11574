"""Turns a kernel's source into an xclbin for the emulated device."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Union

from ._errors import PackError
from ._programs import polarisctl

Source = Union[str, "os.PathLike[str]"]


class Xclbin(bytes):
    """The content of an xclbin file, which a notebook does not print whole."""

    def __repr__(self) -> str:
        return f"<an xclbin of {len(self)} bytes>"

    __str__ = __repr__


def _each(given: Source | Iterable[Source]) -> list[Source]:
    return [given] if isinstance(given, (str, os.PathLike)) else list(given)


def _as_file(source: Source, marks: str, path: Path) -> Path:
    """A text with any of `marks` is the content of a file, and another one is its name."""
    if isinstance(source, str) and any(mark in source for mark in marks) and not os.path.isfile(source):
        path.write_text(source, encoding="utf-8")
        return path
    return Path(source).absolute()


def pack(
    source: Source | Iterable[Source],
    kernel: str | Iterable[str] = (),
    *,
    output: Source | None = None,
    include: Source | Iterable[Source] = (),
    define: Mapping[str, object] | None = None,
    config: Source | None = None,
    platform: str | None = None,
    std: str | None = None,
    debug: bool = False,
    sanitize: bool = False,
) -> bytes:
    """Compiles kernels in C++, C or OpenCL C, and returns an xclbin for Device.load(). It needs g++.

    `source` and `config`, a Vitis link file, are paths or the text itself. `kernel` names the kernels; by default
    they are all functions that return nothing and are not static. The xclbin is also saved to `output`, if that is
    given. The rest is as for `polarisctl pack`.
    """
    with tempfile.TemporaryDirectory(prefix="polarisd-") as name:
        folder = Path(name)
        words: list[Source] = []
        for index, each in enumerate(_each(source)):
            is_opencl = isinstance(each, str) and re.search(r"\b(__)?kernel\s+(void|__attribute__)", each)
            words.append(_as_file(each, "{\n", folder / f"source{index + 1}.{'cl' if is_opencl else 'cpp'}"))
        words += [f"--kernel={each}" for each in _each(kernel)] or ["--all_kernels"]
        words += [f"--include={os.fspath(each)}" for each in [*_each(include), "."]]
        words += [f"--define={macro}={value}" for macro, value in (define or {}).items()]
        if config is not None:
            words.append(f"--config={_as_file(config, '=[', folder / 'link.cfg')}")
        words += [f"--{option}={value}" for option, value in (("platform", platform), ("std", std)) if value]
        words += [f"--{option}" for option, wanted in (("debug", debug), ("sanitize", sanitize)) if wanted]
        done = polarisctl("pack", *words, f"--output={folder / 'packed.xclbin'}")
        messages = done.stderr.replace(f"{folder}/", "").strip()
        if done.returncode != 0:
            raise PackError(messages)
        if messages:
            print(messages, file=sys.stderr)
        content = Xclbin((folder / "packed.xclbin").read_bytes())
    if output is not None:
        Path(output).write_bytes(content)
    return content
