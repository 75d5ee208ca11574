"""An xclbin on a card, and its compute units."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from .._device import Device as OwnDevice
from .._display import printable
from .._errors import FailedPreconditionError
from .._event import Event
from .._kernel import Kernel, Program
from .._native import FAILED, lib
from . import _description
from ._missing import NamesWhatIsMissing, not_provided
from .buffer import PynqBuffer
from .mmio import MMIO
from .pl_server.device import Device, Memory, as_device, device_for
from .registers import RegisterMap


class XrtArgument(NamedTuple):
    name: str
    # From 1.
    index: int  # type: ignore[assignment]
    type: str
    mem: str | None


class WaitHandle:
    """The end of a launch."""

    def __init__(self, event: Event) -> None:
        self._event = event

    def wait(self) -> None:
        self._event.wait()

    async def wait_async(self) -> None:
        await self._event

    @property
    def done(self) -> bool:
        return self._event.done


class DefaultIP(NamesWhatIsMissing):
    """A compute unit. Its launches run in order, side by side with those of other units and with syncs."""

    def __init__(self, device: Device, kernel: Kernel, description: dict[str, Any]) -> None:
        self.device = device
        self.signature: inspect.Signature = kernel.__signature__
        arguments = [(name, each) for name, each in description["registers"].items() if name != "CTRL"]
        self.args = {
            name: XrtArgument(name, index, each["type"], each.get("memory"))
            for index, (name, each) in enumerate(arguments, 1)
        }
        self.streams: dict[str, Any] = description["streams"]
        self.mmio = MMIO(kernel.registers, description["phys_addr"])
        self.register_map = RegisterMap(self.mmio, description["registers"])
        self.read = self.mmio.read
        self.write = self.mmio.write
        self.__doc__ = kernel.__doc__
        self._kernel = kernel
        self._queue = device.polarisd.queue()
        self._last: Event | None = None

    def call(self, /, *arguments: Any, **keywords: Any) -> None:  # noqa: ANN401
        self.start(*arguments, **keywords).wait()

    def start(self, /, *arguments: Any, waitfor: Iterable[WaitHandle | None] = (), **keywords: Any) -> WaitHandle:  # noqa: ANN401
        """Starts the unit, once the launches of `waitfor` have ended."""
        if "ap_ctrl" in keywords:
            raise not_provided("start(ap_ctrl=); write register_map.CTRL instead")
        # Programs often never wait for a unit that feeds a stream, and its queue would skip all launches from now on.
        if self._last is not None and not self._last._reported and lib.event_state(self._last._handle) == FAILED:
            self._last.wait()
        self._queue.wait_for(*(handle._event for handle in waitfor or () if handle is not None))
        with self._queue:
            self._last = self._kernel.start(
                *map(_on_device, arguments), **{name: _on_device(value) for name, value in keywords.items()}
            )
        return WaitHandle(self._last)

    start_ert = start_sw = start


def _on_device(value: object) -> object:
    # A reduction of a buffer gives a PynqBuffer with no axes, which stands for a number.
    is_buffer = isinstance(value, PynqBuffer) and (value.ndim > 0 or value._block is not None)
    return value._on_device() if is_buffer and isinstance(value, PynqBuffer) else value


class Overlay:
    """An xclbin, whose compute units and banks are its attributes."""

    def __init__(
        self,
        bitfile_name: str | os.PathLike[str],
        dtbo: str | None = None,
        download: bool = True,
        ignore_version: bool = False,
        device: Device | OwnDevice | None = None,
    ) -> None:
        if dtbo is not None:
            raise not_provided("device trees")
        self.bitfile_name = str(Path(bitfile_name).resolve(strict=True))
        self._xclbin = _description.inspect(Path(self.bitfile_name))
        self.ip_dict = _description.describe_units(self._xclbin)
        self.mem_dict = _description.describe_banks(self._xclbin)
        self._device = None if device is None else as_device(device)
        self._program: Program | None = None
        self._parts: dict[str, DefaultIP | Memory] = {}
        self.__doc__ = "\n".join(
            printable(line)
            for line in (
                f"The overlay {self.bitfile_name}",
                f"Compute units: {', '.join(self.ip_dict)}",
                f"Banks: {', '.join(tag for tag, bank in self.mem_dict.items() if bank['used'])}",
            )
        )
        if download:
            self.download()

    @property
    def device(self) -> Device:
        if self._device is None:
            self._device = device_for(self._xclbin["packed"])
        return self._device

    def download(self) -> None:
        """Gives the xclbin to the daemon, which programs the card whenever a launch needs it."""
        self._program = program = self.device.polarisd.load(self.bitfile_name)
        memories = {
            tag: Memory(self.device, bank, self._argument_wired_to(program, bank["idx"]))
            for tag, bank in self.mem_dict.items()
            if bank["used"] and not bank["streaming"]
        }
        self._parts = {name: memory for tag, memory in memories.items() for name in _description.spellings(tag)}
        self.device.ip_dict, self.device.mem_dict, self.device._memories = self.ip_dict, self.mem_dict, memories
        self.device._overlay = weakref.ref(self)

    def is_loaded(self) -> bool:
        return self._device is not None and self._device._overlay is not None and self._device._overlay() is self

    def free(self) -> None:
        """Waits for its units, and raises a failure that nobody has been told of. Other users need nothing freed."""
        for part in list(self._parts.values()):
            if isinstance(part, DefaultIP):
                part._queue.synchronize()

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        state = vars(self)
        if name in state.get("ip_dict", ()) and name not in self._parts:
            if self._program is None:
                raise FailedPreconditionError("the overlay has not been downloaded")
            description = self.ip_dict[name]
            kernel = self._program[description["cu_name"].partition(":")[0]].on(name)
            self._parts[name] = DefaultIP(self.device, kernel, description)
        if name not in state.get("_parts", ()):
            raise not_provided(f"Overlay.{name}, and the xclbin has no such unit or bank")
        return self._parts[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.ip_dict, *self._parts})

    def _argument_wired_to(self, program: Program, bank: int) -> tuple[Kernel, int] | None:
        """Of those that reach the bank, the one that reaches the fewest others."""
        wires = [
            (len(banks), kernel["name"], unit["name"], index)
            for kernel in self._xclbin["kernels"]
            for unit in kernel["compute_units"]
            for index, banks in enumerate(unit["banks"])
            if bank in banks
        ]
        if not wires:
            return None
        _, kernel_name, unit_name, index = min(wires)
        return program[kernel_name].on(unit_name), index
