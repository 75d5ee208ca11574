"""Arrays in a device's memory."""

from __future__ import annotations

import ctypes
import math
import operator
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, Union

import numpy as np

from ._errors import InvalidArgumentError
from ._event import Event
from ._host import address_of, as_ndarray, device_dtype, is_laid_out_as
from ._interrupts import interruptibly
from ._lane import cost_of_copy
from ._native import BLOCKING_BRIEFLY, QUEUED, check, lib
from ._session import Allocation, Unpicklable
from ._structs import Location

if TYPE_CHECKING:
    import numpy.typing as npt

    from ._device import Device
    from ._kernel import Kernel

Shape = Union[SupportsIndex, Iterable[SupportsIndex]]

# A polaris_argument_t of the kind POLARIS_ARGUMENT_BUFFER.
_BUFFER_ARGUMENT = struct.Struct("iQQQ")
_BYTES_PER_RELAY = 32 << 20


def read_shape(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)


class DeviceArray(Unpicklable):
    """An array in a device's memory, in C order. Its bytes move only in `get` and `set`.

    Indexing its leading axes gives a view. The memory is freed with the last view, or when the device is closed.
    """

    # Keeps NumPy's operators from trying to convert it.
    __array_ufunc__ = None

    def __init__(
        self, device: Device, allocation: Allocation, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._device = device
        self._allocation = allocation
        self._offset = offset
        self._shape = shape
        self._dtype = dtype
        self._size = math.prod(shape)
        self._argument = _BUFFER_ARGUMENT.pack(1, allocation.daemon, allocation.number, offset)

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        return self._size * self._dtype.itemsize

    def get(self, out: npt.NDArray[Any] | None = None) -> npt.NDArray[Any]:
        """Copies the array to the host, after its queue's earlier commands. `out` must have its shape and dtype."""
        if out is not None:
            self._check_output(out)
        host = out if out is not None and is_laid_out_as(out, self._dtype) else np.empty(self._shape, self._dtype)
        self._device._session.transfers.run("From the device", self.nbytes, partial(self._read, host, BLOCKING_BRIEFLY))
        if out is None or out is host:
            return host
        out[...] = host
        return out

    def get_async(self, out: npt.NDArray[Any]) -> Event:
        """Queues a copy to `out`, which must also be in C order. Leave `out` alone until the event has ended."""
        self._check_output(out)
        if not is_laid_out_as(out, self._dtype):
            raise InvalidArgumentError("get_async needs an `out` in C order and native byte order; get takes any")
        return self._read(out, QUEUED, 0, self.nbytes)

    def set(self, source: Any) -> None:  # noqa: ANN401
        """Copies an array of the same shape and dtype into this one. It may be on the host or on any device.

        Python's own numbers and lists are converted to the dtype.
        """
        if not isinstance(source, DeviceArray):
            host = self._prepare_source(source)
            self._device._session.transfers.run(
                "To the device", self.nbytes, partial(self._write, host, BLOCKING_BRIEFLY)
            )
        elif source._device is self._device:
            self.set_async(source).wait()
        else:
            self._check_fits(source, "the source")
            to, from_ = (each.reshape(-1) for each in (self, source))
            step = max(_BYTES_PER_RELAY // max(self._dtype.itemsize, 1), 1)
            for start in range(0, self._size, step):
                to[start : start + step].set(from_[start : start + step].get())

    def set_async(self, source: Any) -> Event:  # noqa: ANN401
        """Queues what `set` does. The source is kept alive; do not change it until the event has ended."""
        if not isinstance(source, DeviceArray):
            return self._write(self._prepare_source(source), QUEUED, 0, self.nbytes)
        self._check_fits(source, "the source")
        if source._device is not self._device:
            raise InvalidArgumentError("set_async cannot copy from another device; use set")
        lane = self._device._session.current_lane()
        return lane.submit(lib.queue_copy, (self._at(0), source._at(0), self.nbytes))

    def clear(self) -> None:
        """Sets all bytes to zero."""
        self._device._session.current_lane().submit(lib.queue_fill, (self._at(0), 0, self.nbytes)).wait()

    def copy(self) -> DeviceArray:
        """A new array on the same device. No byte crosses the network."""
        result = self._device.zeros(self._shape, self._dtype)
        result.set(self)
        return result

    def reshape(self, *shape: Any) -> DeviceArray:  # noqa: ANN401
        """A view with another shape, in which one length may be -1."""
        # NumPy works the shape out, on an array with no memory.
        wanted = np.broadcast_to(np.uint8(0), self._shape).reshape(*shape).shape
        return DeviceArray(self._device, self._allocation, self._offset, wanted, self._dtype)

    def view(self, dtype: npt.DTypeLike) -> DeviceArray:
        """A view of the same bytes with another dtype. If that has another size, so has the last axis."""
        wanted, shape = np.dtype(dtype), self._shape
        if wanted != device_dtype(wanted) or wanted.shape:
            raise InvalidArgumentError(f"a view cannot have the dtype {wanted}")
        if wanted.itemsize != self._dtype.itemsize:
            row = (shape[-1] if shape else 1) * self._dtype.itemsize
            if wanted.itemsize == 0 or row % wanted.itemsize != 0:
                raise InvalidArgumentError(f"a last axis of {row} bytes cannot be viewed as {wanted}")
            shape = (*shape[:-1], row // wanted.itemsize)
        return DeviceArray(self._device, self._allocation, self._offset, shape, wanted)

    def address(self, kernel: Kernel | None = None, argument: str | int = 0) -> int:
        """An address that kernels can use in a register, a scalar or a table, on a reserved or private device.

        The array first moves to a bank that the kernel's argument is wired to, and then stays there.
        """
        address = ctypes.c_uint64()
        place = (None, 0, None) if kernel is None else kernel._place_of(argument)
        device = self._device._session.handle
        check(interruptibly(lib.device_get_address, device, self._at(0), *place, ctypes.byref(address)))
        return address.value

    def free(self) -> None:
        """Frees the memory of this array and all its views, once the commands that use it have ended."""
        self._allocation.free()

    def __getitem__(self, key: Any) -> DeviceArray:  # noqa: ANN401
        keys = list(key) if isinstance(key, tuple) else [key]
        while keys and (keys[-1] is Ellipsis or (isinstance(keys[-1], slice) and keys[-1] == slice(None))):
            keys.pop()
        if len(keys) > self.ndim:
            raise IndexError(f"an array of shape {self._shape} has too few axes for that index")
        shape, first = list(self._shape), 0
        for axis, each in enumerate(keys):
            length, stride = shape[0], math.prod(shape[1:])
            if isinstance(each, slice) and axis == len(keys) - 1 and each.step in (None, 1):
                rows = range(length)[each]
                shape[0] = len(rows)
                first += rows.start * stride
            elif isinstance(each, (int, np.integer)) and not isinstance(each, bool):
                if not -length <= each < length:
                    raise IndexError(f"index {each} is out of bounds for axis {axis} with size {length}")
                first += int(each) % length * stride
                del shape[0]
            else:
                raise IndexError("a view must be contiguous: index with integers, and then one slice with no step")
        offset = self._offset + first * self._dtype.itemsize
        return DeviceArray(self._device, self._allocation, offset, tuple(shape), self._dtype)

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("nothing is transferred implicitly; write array[index].set(value)")

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no axes has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[i] for i in range(len(self)))

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("nothing is transferred implicitly; use get() to copy a DeviceArray to the host")

    def __bool__(self) -> bool:
        self.__array__()

    def __repr__(self) -> str:
        return f"<polarisd.DeviceArray of shape {self._shape}, {self._dtype}, on {self._device.info.name!r}>"

    def _at(self, offset: int) -> Location:
        if self._allocation.is_freed:
            _ = self._device._session.handle
            raise InvalidArgumentError("the array has been freed")
        return Location(self._allocation.daemon, self._allocation.number, self._offset + offset)

    def _read(self, host: npt.NDArray[Any], mode: int, offset: int, size: int) -> Event:
        arguments = (address_of(host) + offset, self._at(offset), size)
        return self._device._session.current_lane().submit(lib.queue_read, arguments, host, cost_of_copy(size), mode)

    def _write(self, host: npt.NDArray[Any], mode: int, offset: int, size: int) -> Event:
        arguments = (self._at(offset), address_of(host) + offset, size)
        return self._device._session.current_lane().submit(lib.queue_write, arguments, host, cost_of_copy(size), mode)

    def _prepare_source(self, source: Any) -> npt.NDArray[Any]:  # noqa: ANN401
        is_plain = isinstance(source, (list, tuple, range, int, float, complex)) and not isinstance(source, np.generic)
        host = np.array(source, self._dtype) if is_plain else as_ndarray(source)
        self._check_fits(host, "the source")
        return host if is_laid_out_as(host, self._dtype) else host.astype(self._dtype, order="C")

    def _check_output(self, out: npt.NDArray[Any]) -> None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
        if not out.flags.writeable:
            raise InvalidArgumentError("`out` is read-only")
        self._check_fits(out, "`out`")

    def _check_fits(self, other: npt.NDArray[Any] | DeviceArray, name: str) -> None:
        if other.shape != self._shape or device_dtype(other.dtype) != self._dtype:
            raise InvalidArgumentError(
                f"{name} has shape {other.shape} and dtype {other.dtype}, "
                f"but the device's array has {self._shape} and {self._dtype}"
            )
