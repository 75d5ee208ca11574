"""A compute unit's registers, by their names."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

from .._display import printable
from .._errors import InvalidArgumentError
from ._missing import not_provided
from .mmio import MMIO

# The bits of the control register that Vitis HLS makes.
CONTROL_BITS = {"AP_START": 0, "AP_DONE": 1, "AP_IDLE": 2, "AP_READY": 3, "AP_CONTINUE": 4, "AUTO_RESTART": 7}


class Register:
    """int() reads it. Its bits are `register[3]`, `register[7:4]` with both ends included, or its fields."""

    address: int
    width: int
    _mmio: MMIO
    _fields: dict[str, int]

    def __init__(self, mmio: MMIO, address: int, width: int, fields: dict[str, int]) -> None:
        vars(self).update(_mmio=mmio, address=address, width=-(-width // 32) * 32, _fields=fields)

    def __int__(self) -> int:
        return self._mmio.read(self.address, self.width // 8)

    __index__ = __int__

    def __getitem__(self, key: int | slice) -> int:
        whole = int(self)
        return sum((whole >> bit & 1) << place for place, bit in enumerate(self._bits(key)))

    def __setitem__(self, key: int | slice, value: SupportsIndex) -> None:
        bits, number = self._bits(key), operator.index(value)
        if not -(1 << len(bits) >> 1) <= number < 1 << len(bits):
            raise InvalidArgumentError(f"{number} does not fit in {len(bits)} bits")
        whole = 0 if len(bits) == self.width else int(self)
        for place, bit in enumerate(bits):
            whole = whole & ~(1 << bit) | (number >> place & 1) << bit
        self._mmio.write(self.address, whole.to_bytes(self.width // 8, "little"))

    def __getattr__(self, name: str) -> int:
        return self[self._bit_named(name)]

    def __setattr__(self, name: str, value: SupportsIndex) -> None:
        self[self._bit_named(name)] = value

    def __str__(self) -> str:
        return hex(int(self))

    def __repr__(self) -> str:
        whole = int(self)
        fields = ", ".join(f"{name}={whole >> bit & 1}" for name, bit in self._fields.items())
        return f"Register({fields or f'value={whole}'})"

    def _bit_named(self, name: str) -> int:
        if name not in vars(self).get("_fields", ()):
            raise not_provided(f"a field {name} in this register")
        return self._fields[name]

    def _bits(self, key: int | slice) -> range:
        """From the least significant. A slice names the most significant first."""
        if not isinstance(key, slice):
            key = slice(key, key)
        defaults = (0, self.width - 1) if key.step == 1 else (self.width - 1, 0)
        most, least = (default if end is None else end for end, default in zip((key.start, key.stop), defaults))
        if key.step not in (None, 1, -1) or not (0 <= most < self.width and 0 <= least < self.width):
            raise InvalidArgumentError(f"a register of {self.width} bits has no bits {key}")
        return range(least, most + 1) if least <= most else range(least, most - 1, -1)


class RegisterMap:
    """Has an attribute for each register. Assigning a number to one writes it."""

    _registers: dict[str, Register]

    def __init__(self, mmio: MMIO, descriptions: dict[str, dict[str, Any]]) -> None:
        vars(self)["_registers"] = {
            name: Register(mmio, each["address_offset"], 32 if name == "CTRL" else each["size"], _bits_of(each))
            for name, each in descriptions.items()
        }

    def __getattr__(self, name: str) -> Register:
        registers: dict[str, Register] = vars(self).get("_registers", {})
        if name not in registers:
            raise AttributeError(f"the unit has no register {name!r}, but {list(registers)}")
        return registers[name]

    def __setattr__(self, name: str, value: SupportsIndex) -> None:
        self.__getattr__(name)[:] = value

    def __dir__(self) -> list[str]:
        return list(self._registers)

    def __repr__(self) -> str:
        lines = [printable(f"  {name} = {register!r}") for name, register in self._registers.items()]
        return "RegisterMap {\n" + ",\n".join(lines) + "\n}"


def _bits_of(description: dict[str, Any]) -> dict[str, int]:
    return {name: field["bit_offset"] for name, field in description.get("fields", {}).items()}
