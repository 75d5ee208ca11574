"""NumPy arrays that have a twin on the card."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._array import DeviceArray, Shape, read_shape
from .._device import Device as OwnDevice
from .._errors import InvalidArgumentError
from .._host import address_of, device_dtype
from .._kernel import Kernel
from .pl_server.device import Device, Memory, as_device

if TYPE_CHECKING:
    import numpy.typing as npt

    _Array = np.ndarray[Any, np.dtype[Any]]
else:
    _Array = np.ndarray

# XRT's buffers have whole pages, and kernels with wide ports rely on that.
_PAGE = 4096


class Block:
    """The bytes of one allocate(), on both sides."""

    def __init__(self, device: Device, size: int, wired: tuple[Kernel, int] | None) -> None:
        self.device = device
        self.wired = wired
        self.on_device = device.polarisd.zeros(-(-size // _PAGE) * _PAGE, np.uint8, near=wired)
        self.on_host = np.zeros(size, np.uint8)
        self.start = address_of(self.on_host)


class PynqBuffer(_Array):
    """From allocate(). Its views are buffers too, and its copies are not."""

    _block: Block | None = None
    coherent = False

    def __array_finalize__(self, source: object) -> None:
        block: Block | None = getattr(source, "_block", None)
        if block is not None and self.base is not None and 0 <= address_of(self) - block.start <= block.on_host.size:
            self._block = block

    def sync_to_device(self) -> None:
        """Copies these elements to the card."""
        host, on_device = self._span()
        if self.flags.c_contiguous or self.flags.f_contiguous:
            return on_device.set(host)
        merged = on_device.get()
        self._same_elements(merged, host)[...] = self
        on_device.set(merged)

    def sync_from_device(self) -> None:
        """Copies these elements from the card."""
        host, on_device = self._span()
        if self.flags.c_contiguous or self.flags.f_contiguous:
            on_device.get(out=host)
        else:
            self[...] = self._same_elements(on_device.get(), host)

    flush = sync_to_device
    invalidate = sync_from_device

    @property
    def device(self) -> Any:  # noqa: ANN401
        """Its pynq.Device, where NumPy 2 would say "cpu"."""
        return self._own_block().device

    @property
    def device_address(self) -> int:
        """For registers. It needs a reserved or private card."""
        return self._on_device().address(*(self._own_block().wired or ()))

    physical_address = device_address

    def freebuffer(self) -> None:
        """Frees the card's memory of this buffer, and of all its views."""
        self._own_block().on_device.free()

    def close(self) -> None:
        """As in PYNQ, it does nothing."""

    def __enter__(self) -> PynqBuffer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.freebuffer()

    def _own_block(self) -> Block:
        if self._block is None:
            raise InvalidArgumentError("this is a copy of a buffer, and has no memory on the card; use allocate()")
        return self._block

    def _on_device(self) -> DeviceArray:
        """From its first element to the end of the card's memory."""
        block = self._own_block()
        return block.on_device[address_of(self) - block.start :]

    def _span(self) -> tuple[npt.NDArray[np.uint8], DeviceArray]:
        """The bytes from its lowest element to its highest."""
        block = self._own_block()
        low = high = address_of(self) - block.start
        if self.size > 0:
            reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides)]
            low += sum(each for each in reaches if each < 0)
            high += sum(each for each in reaches if each > 0) + self.itemsize
        return block.on_host[low:high], block.on_device[low:high]

    def _same_elements(self, copy: npt.NDArray[np.uint8], span: npt.NDArray[np.uint8]) -> npt.NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, copy, address_of(self) - address_of(span), self.strides)


def new_buffer(device: Device, shape: Shape, dtype: npt.DTypeLike, wired: tuple[Kernel, int] | None) -> PynqBuffer:
    # This refuses Python objects. As in PYNQ, the byte order is the program's own business.
    size = device_dtype(dtype).itemsize * math.prod(read_shape(shape))
    block = Block(device, size, wired)
    buffer: PynqBuffer = PynqBuffer(read_shape(shape), dtype, block.on_host)
    buffer._block = block
    return buffer


def allocate(
    shape: Shape, dtype: npt.DTypeLike = "u4", target: Memory | Device | OwnDevice | None = None, **ignored: object
) -> PynqBuffer:
    """A buffer of zeros. `target` is a bank, such as `overlay.bank0`, or a device; by default the active one."""
    if isinstance(target, Memory):
        return target.allocate(shape, dtype)
    device: Device = Device.active_device if target is None else as_device(target)
    return device.allocate(shape, dtype)
