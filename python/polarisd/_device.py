"""An open device."""

from __future__ import annotations

import math
import os
import sys
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from . import _structs
from ._array import DeviceArray, Shape, read_shape
from ._errors import InvalidArgumentError
from ._host import as_ndarray, device_dtype
from ._info import DeviceInfo, read_device, read_devices, read_kernels
from ._interrupts import interruptibly
from ._kernel import Kernel, Program
from ._native import Handle, lib
from ._queue import Queue
from ._session import Session, Unpicklable

if TYPE_CHECKING:
    import numpy.typing as npt


def _close_dropped(session: Session) -> None:
    session.close(wait=not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))


class Device(Unpicklable):
    """A session on a card or an emulated device, from open(), reserve() or emulated(). Any thread may use it.

    Copies and launches run in order on its default queue, unless they are in a `with device.queue():` block.
    """

    def __init__(self, handle: Handle, release: Callable[[], object] = lambda: None, reservation: str = "") -> None:
        # As it was when it was opened, or at the last refresh().
        self.info: DeviceInfo = read_device(_structs.DeviceInfo.from_address(lib.device_info(handle)))
        # The kernels of the daemon's own xclbins.
        self.kernels = Program(self, self.info.name, self.info.kernels)
        # After reserve(), the secret with which open() in another process gets this card.
        self.reservation = reservation
        self._session = Session(handle, release)
        weakref.finalize(self, _close_dropped, self._session)

    def __enter__(self) -> Device:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._session.close(wait=kind is None)

    def close(self) -> None:
        """Waits for all queues, raises a failure that nobody has been told of, and frees all arrays."""
        self._session.close(wait=True)

    def refresh(self) -> DeviceInfo:
        """Asks the daemon how the device is now, and updates `info` and `kernels`."""
        found = interruptibly(Handle, lib.device_list_destroy, lib.device_fetch_info, self._session.handle)
        self.info = read_devices(found.address)[0]
        self.kernels = Program(self, self.info.name, self.info.kernels)
        return self.info

    def zeros(
        self, shape: Shape, dtype: npt.DTypeLike = float, *, near: int | tuple[Kernel, str | int] | None = None
    ) -> DeviceArray:
        """A new array of zeros.

        `near` is a bank's index, or a kernel and one of its arguments. It saves a move, since a launch brings each
        array to a bank that suits it anyway.
        """
        element = device_dtype(dtype)
        lengths = read_shape(shape) + element.shape
        size = math.prod(lengths) * element.base.itemsize
        if min(lengths, default=0) < 0 or size >= 1 << 63:
            raise InvalidArgumentError(f"no array can have the shape {lengths}")
        if near is None:
            allocation = self._session.allocate(lib.device_malloc, size)
        elif isinstance(near, tuple):
            allocation = self._session.allocate(lib.device_malloc_for, size, *near[0]._place_of(near[1]))
        else:
            allocation = self._session.allocate(lib.device_malloc_in_bank, size, near)
        return DeviceArray(self, allocation, 0, lengths, element.base)

    # All device memory starts as zeros.
    empty = zeros

    def to_device(
        self,
        source: Any,  # noqa: ANN401
        dtype: npt.DTypeLike | None = None,
        *,
        near: int | tuple[Kernel, str | int] | None = None,
    ) -> DeviceArray:
        """A new array with the values of a NumPy array, a list, or anything that has the buffer protocol or DLPack.

        It is in C order and native byte order. A source that is so already is sent without being copied first.
        """
        if not isinstance(source, DeviceArray):
            source = as_ndarray(source)
            if dtype is not None:
                source = source.astype(device_dtype(dtype), copy=False)
        array = self.zeros(source.shape, source.dtype if dtype is None else dtype, near=near)
        array.set(source)
        return array

    def load(self, xclbin: str | os.PathLike[str] | bytes) -> Program:
        """The kernels of an xclbin, from its path or its content. It is sent only if the daemon lacks it."""
        is_path = isinstance(xclbin, (str, os.PathLike))
        content = Path(xclbin).read_bytes() if isinstance(xclbin, (str, os.PathLike)) else bytes(xclbin)
        added = interruptibly(
            Handle, lib.xclbin_info_destroy, lib.device_add_xclbin, self._session.handle, content, len(content)
        )
        kernels = read_kernels(_structs.XclbinInfo.from_address(added.address))
        return Program(self, str(xclbin) if is_path else "the xclbin", kernels)

    def program(self, name: str) -> Program:
        """The kernels of one of the daemon's own xclbins."""
        kernels = tuple(each for each in self.info.kernels if each.xclbin == name.removesuffix(".xclbin"))
        if not kernels:
            known = sorted({each.xclbin for each in self.info.kernels})
            raise InvalidArgumentError(f"the device has no xclbin {name!r}, but {known}")
        return Program(self, name, kernels)

    def queue(self) -> Queue:
        """A new queue."""
        return Queue(self)

    def synchronize(self) -> None:
        """Waits for all queues, and raises a failure that nobody has been told of."""
        _ = self._session.handle
        self._session.synchronize()

    def __repr__(self) -> str:
        return f"<polarisd.Device {self.info.name!r}, {self.info.platform!r}, at {self.info.server!r}>"

    def _repr_html_(self) -> str:
        return self.refresh()._repr_html_()
