"""Host data as kernels need it: in C order, and in this machine's byte order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import numpy.typing as npt

# DLPack's numbers for memory that the CPU can read: its own, and what CUDA and ROCm have pinned.
_DLPACK_HOSTS = (1, 3, 11)


def device_dtype(dtype: npt.DTypeLike) -> np.dtype[Any]:
    given = np.dtype(dtype)
    if given.hasobject:
        raise TypeError(f"the dtype {given} holds Python objects, which mean nothing on a device")
    return given.newbyteorder("=")


def as_ndarray(source: Any) -> npt.NDArray[Any]:  # noqa: ANN401
    """Copies nothing that has its own memory."""
    if isinstance(source, (np.ndarray, np.generic)):
        return np.asarray(source)
    # NumPy has had DLPack since 1.23.
    if hasattr(source, "__dlpack__") and hasattr(np, "from_dlpack"):
        if source.__dlpack_device__()[0] not in _DLPACK_HOSTS:
            raise TypeError(f"this {type(source).__name__} is not in the CPU's memory; copy it there first")
        return np.asarray(np.from_dlpack(source))
    # NumPy would take bytes for one string.
    return np.asarray(memoryview(source) if isinstance(source, bytes) else source)


def is_laid_out_as(array: npt.NDArray[Any], dtype: np.dtype[Any]) -> bool:
    return bool(array.flags.c_contiguous and array.dtype == dtype)


def address_of(array: npt.NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])
