"""A compute unit's registers, by their offsets. They need a reserved or private card."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from .._errors import InvalidArgumentError
from .._registers import Registers
from ._missing import NamesWhatIsMissing

_WORD = 4
# The most that XRT gives a compute unit.
ADDRESS_RANGE = 0x10000


class MMIO(NamesWhatIsMissing):
    def __init__(self, registers: Registers, address: int) -> None:
        self._registers = registers
        self.base_addr = address
        self.length = ADDRESS_RANGE
        self.array = _Words(self)

    def read(self, offset: int = 0, length: int = _WORD) -> int:
        words = [self._registers.read(offset + at) << 8 * at for at in range(0, length, _WORD)]
        return sum(words) % (1 << 8 * length)

    def write(self, offset: int, data: SupportsIndex | bytes) -> None:
        if not isinstance(data, (bytes, bytearray)):
            return self._registers.write(offset, data)
        if len(data) % _WORD != 0:
            raise InvalidArgumentError(f"registers take whole words of {_WORD} bytes, and not {len(data)} bytes")
        words = np.frombuffer(data, "<u4")
        # They share round trips.
        writes = [self._registers.write_async(offset + _WORD * i, word) for i, word in enumerate(words)]
        if writes:
            writes[-1].wait()

    write_mm = write_reg = write


class _Words:
    """Reads and writes the registers as an array of uint32."""

    def __init__(self, mmio: MMIO) -> None:
        self._mmio = mmio

    def __len__(self) -> int:
        return ADDRESS_RANGE // _WORD

    def __iter__(self) -> Iterator[int]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: int | slice) -> Any:  # noqa: ANN401
        if isinstance(key, slice):
            return np.array([self[i] for i in range(len(self))[key]], np.uint32)
        return self._mmio.read(_WORD * range(len(self))[key])

    def __setitem__(self, key: int | slice, value: Any) -> None:  # noqa: ANN401
        indices = range(len(self))[key] if isinstance(key, slice) else [range(len(self))[key]]
        for index, word in zip(indices, np.broadcast_to(value, len(indices))):
            self._mmio.write(_WORD * index, operator.index(word))
