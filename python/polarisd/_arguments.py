"""Turns a launch's Python values into an array of polaris_argument_t."""

from __future__ import annotations

import operator
import re
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from ._array import DeviceArray
from ._display import printable
from ._errors import InvalidArgumentError
from ._host import address_of, as_ndarray, device_dtype
from ._info import KernelInfo

if TYPE_CHECKING:
    from ._device import Device

# The first field is a POLARIS_ARGUMENT_ constant.
_NULL = bytes(32)
_INT = struct.Struct("iq16x").pack
_UINT = struct.Struct("iQ16x").pack
_FLOAT = struct.Struct("id16x").pack
_BYTES = struct.Struct("iQQ8x").pack
_INT_KIND, _UINT_KIND, _FLOAT_KIND, _BYTES_KIND = 2, 3, 4, 5
_INT_LIMIT = 1 << 63

# What a pointer of each type leads to, with its sign and qualifiers left out. Pointers to bytes take anything.
_ELEMENTS = {
    "short": np.int16,
    "ushort": np.int16,
    "short int": np.int16,
    "int16_t": np.int16,
    "uint16_t": np.int16,
    "int": np.int32,
    "uint": np.int32,
    "int32_t": np.int32,
    "uint32_t": np.int32,
    "long": np.int64,
    "ulong": np.int64,
    "long int": np.int64,
    "long long": np.int64,
    "long long int": np.int64,
    "int64_t": np.int64,
    "uint64_t": np.int64,
    "float": np.float32,
    "double": np.float64,
}


def _element_of(pointer: str) -> np.dtype[Any] | None:
    words = re.sub(r"\b(const|volatile|(__)?restrict|(un)?signed|(__)?global)\b", " ", pointer.partition("*")[0])
    element = _ELEMENTS.get(" ".join(words.split()))
    return None if element is None else np.dtype(element)


def _is_mistaken_for(given: np.dtype[Any], element: np.dtype[Any]) -> bool:
    """Bytes, records and complex numbers are commonly given to a kernel as their parts."""
    if given.kind not in "iuf" or given.itemsize == 1:
        return False
    return given.itemsize != element.itemsize or (given.kind == "f") != (element.kind == "f")


class ArgumentPacker:
    """Checks what only Python knows. The daemon checks that numbers fit, and that arrays are long enough."""

    def __init__(self, device: Device, kernel: KernelInfo) -> None:
        self._device = device
        self._kernel = kernel
        self._takes_array = [each.kind == "buffer" for each in kernel.parameters]
        self._is_wide = [each.size > 8 for each in kernel.parameters]
        self._elements = [_element_of(each.type) for each in kernel.parameters]
        # For each argument, the last dtype that has passed.
        self._passed: list[object] = [None] * len(kernel.parameters)

    def bind(self, values: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        names = [each.name for each in self._kernel.parameters]
        if len(values) > len(names):
            raise TypeError(f"{self._kernel} takes {len(names)} arguments, but got {len(values)}")
        for name in keywords:
            if name not in names:
                raise TypeError(f"{self._kernel} has no argument {name!r}")
            if names.index(name) < len(values):
                raise TypeError(f"{self._name(names.index(name))} is given twice")
        for index in range(len(values), len(names)):
            if names[index] not in keywords:
                raise TypeError(f"{self._name(index)} is missing")
        return (*values, *(keywords[name] for name in names[len(values) :]))

    def pack(self, values: tuple[Any, ...]) -> tuple[bytes, list[object]]:
        """Also returns the memory that the bytes point to."""
        parts = []
        memory: list[object] = []
        for index, value in enumerate(values):
            if self._takes_array[index]:
                if not (
                    type(value) is DeviceArray
                    and value._dtype is self._passed[index]
                    and value._device is self._device
                    and value._allocation._handle is not None
                ):
                    self._check_array(index, value)
                parts.append(_NULL if value is None else value._argument)
            elif type(value) is int and -_INT_LIMIT <= value < _INT_LIMIT and not self._is_wide[index]:
                parts.append(_INT(_INT_KIND, value))
            else:
                parts.append(self._pack_value(index, value, memory))
        return b"".join(parts), memory

    def _name(self, index: int) -> str:
        return printable(f"{self._kernel.name}: argument {index} ({self._kernel.parameters[index].name})")

    def _check_array(self, index: int, value: object) -> None:
        if value is None:
            return
        if not isinstance(value, DeviceArray):
            raise TypeError(
                f"{self._name(index)} must be a DeviceArray or None, not {type(value).__name__}; "
                "device.to_device() makes one"
            )
        if value._device is not self._device:
            raise InvalidArgumentError(f"{self._name(index)} is on another device")
        if value._allocation.is_freed:
            _ = self._device._session.handle
            raise InvalidArgumentError(f"{self._name(index)} has been freed")
        element = self._elements[index]
        if element is not None and _is_mistaken_for(value.dtype, element):
            raise TypeError(
                f"{self._name(index)} is {printable(self._kernel.parameters[index].type)}, but the array holds "
                f"{value.dtype}; convert it on the host, or if you mean its bytes, pass array.view(np.{element})"
            )
        self._passed[index] = value._dtype

    def _pack_value(self, index: int, value: Any, memory: list[object]) -> bytes:  # noqa: ANN401
        parameter = self._kernel.parameters[index]
        if isinstance(value, np.ndarray) and value.shape == ():
            value = value[()]
        is_raw = parameter.kind == "raw"
        if isinstance(value, np.generic) and is_raw and value.nbytes == parameter.size:
            return self._pack_bytes(index, value, memory)
        if isinstance(value, (float, np.floating)):
            return _FLOAT(_FLOAT_KIND, float(value))
        if isinstance(value, (int, np.integer, np.bool_)):
            number = int(value) if isinstance(value, np.bool_) else operator.index(value)
            if -_INT_LIMIT <= number < 2 * _INT_LIMIT and not self._is_wide[index]:
                return _INT(_INT_KIND, number) if number < 0 else _UINT(_UINT_KIND, number)
            if not is_raw or not -(256**parameter.size) // 2 <= number < 256**parameter.size:
                raise InvalidArgumentError(f"{self._name(index)} cannot hold {number}")
            return self._pack_bytes(index, number.to_bytes(parameter.size, "little", signed=number < 0), memory)
        if isinstance(value, (DeviceArray, str, list, tuple, type(None))) or not is_raw:
            wanted = f"{parameter.size} bytes, such as a NumPy record" if is_raw else "a number"
            raise TypeError(f"{self._name(index)} must be {wanted}, not {type(value).__name__}")
        return self._pack_bytes(index, value, memory)

    def _pack_bytes(self, index: int, value: object, memory: list[object]) -> bytes:
        host = as_ndarray(value)
        if host.dtype.hasobject:
            raise TypeError(f"{self._name(index)} cannot be a {type(value).__name__}")
        host = host.astype(device_dtype(host.dtype), order="C")
        memory.append(host)
        return _BYTES(_BYTES_KIND, address_of(host), host.nbytes)
