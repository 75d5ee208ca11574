"""Cards, and their banks."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any

from ... import _connect, _device
from ..._array import Shape
from ..._kernel import Kernel
from .._missing import NamesWhatIsMissing

if TYPE_CHECKING:
    import numpy.typing as npt

    from ..buffer import Block, PynqBuffer


class Memory(NamesWhatIsMissing):
    """A bank of an overlay, for allocate()'s `target`."""

    def __init__(self, device: Device, description: dict[str, Any], wired: tuple[Kernel, int] | None) -> None:
        self.device = device
        self.desc = description
        self.idx: int = description["idx"]
        self.size: int = description["size"]
        # A kernel's argument that reaches it. The index means nothing while the card holds another xclbin.
        self._wired = wired
        self._blocks: weakref.WeakSet[Block] = weakref.WeakSet()

    def allocate(self, shape: Shape, dtype: npt.DTypeLike, **ignored: object) -> PynqBuffer:
        from ..buffer import new_buffer

        buffer = new_buffer(self.device, shape, dtype, self._wired)
        assert buffer._block is not None
        self._blocks.add(buffer._block)
        return buffer

    @property
    def mem_used(self) -> int:
        """By the buffers that this program has made with it as their target."""
        return sum(block.on_device.nbytes for block in self._blocks)

    @property
    def num_buffers(self) -> int:
        return len(self._blocks)


class _DeviceClass(type):
    _devices: list[Device] | None = None
    _active: Device | None = None

    @property
    def devices(cls) -> list[Device]:
        """Those of POLARIS_SERVER."""
        if _DeviceClass._devices is None:
            _DeviceClass._devices = [Device(each.id, each.platform) for each in _connect.devices()]
        return _DeviceClass._devices

    @property
    def active_device(cls) -> Device:
        """Where overlays and buffers go by default. It can also be set to a polarisd.Device, such as a reserved one."""
        if _DeviceClass._active is None:
            # A pool spreads its clients only if they open a device before they list them.
            known = _DeviceClass._devices
            _DeviceClass._active = known[0] if known else Device(_connect.open())
        return _DeviceClass._active

    @active_device.setter
    def active_device(cls, device: Device | _device.Device | None) -> None:
        _DeviceClass._active = None if device is None else as_device(device)


class Device(NamesWhatIsMissing, metaclass=_DeviceClass):
    """A card. Its session opens at its first use."""

    def __init__(self, device: int | _device.Device, platform: str = "") -> None:
        self._device = device
        self.name = platform if isinstance(device, int) else device.info.platform
        # Of the overlay that was last downloaded.
        self.ip_dict: dict[str, Any] = {}
        self.mem_dict: dict[str, Any] = {}
        self._memories: dict[str, Memory] = {}
        self._overlay: weakref.ref[object] | None = None

    @property
    def polarisd(self) -> _device.Device:
        """The same card, in this package's own API."""
        if isinstance(self._device, int):
            self._device = _connect.open(device=self._device)
        return self._device

    def allocate(self, shape: Shape, dtype: npt.DTypeLike, **ignored: object) -> PynqBuffer:
        """Unlike PYNQ's, it works with several banks, since a launch moves a buffer to where it is needed."""
        from ..buffer import new_buffer

        wired = [each for each in self._memories.values() if each._wired is not None]
        return wired[0].allocate(shape, dtype) if wired else new_buffer(self, shape, dtype, None)

    def get_memory(self, description: dict[str, Any]) -> Memory:
        return self._memories[description["tag"]]

    def close(self) -> None:
        if not isinstance(self._device, int):
            self._device.close()

    def __repr__(self) -> str:
        return f"<pynq.Device {self.name!r}>"


def as_device(device: Device | _device.Device) -> Device:
    active = _DeviceClass._active
    if active is not None and active._device is device:
        return active
    return device if isinstance(device, Device) else Device(device)


def device_for(is_packed: bool) -> Device:
    """With no daemon named, a packed xclbin gets a private one, since no card could run it."""
    if is_packed and _DeviceClass._active is None and not os.environ.get("POLARIS_SERVER", "").strip():
        _DeviceClass._active = Device(_connect.emulated())
    return Device.active_device
