"""Kernels, and the programs that hold them."""

from __future__ import annotations

import ctypes
import inspect
import keyword
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _structs
from ._arguments import ArgumentPacker
from ._display import printable
from ._errors import InvalidArgumentError
from ._event import Event
from ._info import KernelInfo, kernel_table
from ._lane import COMMAND_COST
from ._native import BLOCKING_BRIEFLY, QUEUED, c_string, lib
from ._registers import Registers
from ._session import Unpicklable

if TYPE_CHECKING:
    from ._device import Device

_COST_PER_ARGUMENT = 160


def python_name(name: str) -> str:
    """A C name as Python can spell it: `in` becomes `in_`."""
    return name + "_" if keyword.iskeyword(name) else name


def signature_of(kernel: KernelInfo) -> inspect.Signature:
    names = [python_name(each.name) for each in kernel.parameters]
    if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
        names = [f"argument{index}" for index in range(len(names))]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [inspect.Parameter(names[index], kind, annotation=each.type) for index, each in enumerate(kernel.parameters)]
    )


class Kernel(Unpicklable):
    """A kernel of a device. Calling it runs it, and waits; `start` does not wait."""

    def __init__(self, device: Device, info: KernelInfo, units: tuple[str, ...] = ()) -> None:
        self.device = device
        self.info = info
        self._units = units
        self._name = c_string(info.name)
        self._options = ctypes.byref(
            _structs.KernelOptions(
                xclbin=c_string(info.xclbin),
                compute_units=(ctypes.c_char_p * len(units))(*map(c_string, units)),
                compute_unit_count=len(units),
            )
        )
        self._count = len(info.parameters)
        self._cost = COMMAND_COST + _COST_PER_ARGUMENT * (self._count + len(units))
        self._packer = ArgumentPacker(device, info)
        self.__name__ = printable(info.name)
        self.__signature__ = signature_of(info)
        self._c_names = dict(zip(self.__signature__.parameters, (each.name for each in info.parameters)))
        self.__doc__ = (
            f"{info}\n\nRuns on one of {printable(', '.join(units or info.compute_units))}, and waits.\n"
            "start() takes the same arguments, and gives an Event at once."
        )

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:  # noqa: ANN401
        self._start(arguments, keywords, BLOCKING_BRIEFLY).wait()

    def start(self, /, *arguments: Any, **keywords: Any) -> Event:  # noqa: ANN401
        """Queues a launch. It runs after the earlier commands of its queue."""
        return self._start(arguments, keywords, QUEUED)

    def on(self, *units: str) -> Kernel:
        """The same kernel, on these compute units only."""
        for unit in units:
            if unit not in self.info.compute_units:
                raise InvalidArgumentError(f"{self.__name__} has no unit {unit!r}, but {self.info.compute_units}")
        return Kernel(self.device, self.info, units)

    @property
    def registers(self) -> Registers:
        """Those of its one compute unit, on a reserved or private device. If it has several, choose one by `on`."""
        return Registers(self.device, self._name, self._options)

    def __get__(self, instance: object, owner: object = None) -> Kernel:
        # With this, help() takes it for a function, and shows its signature.
        return self

    def __repr__(self) -> str:
        return f"<polarisd.Kernel {self.info}>"

    def _start(self, arguments: tuple[object, ...], keywords: dict[str, object], mode: int) -> Event:
        if keywords or len(arguments) != self._count:
            named = {self._c_names.get(name, name): value for name, value in keywords.items()}
            arguments = self._packer.bind(arguments, named)
        packed, memory = self._packer.pack(arguments)
        lane = self.device._session.current_lane()
        return lane.submit(lib.queue_run, (self._name, packed, self._count, self._options), memory, self._cost, mode)

    def _place_of(self, argument: str | int) -> tuple[object, ...]:
        """An argument of this kernel, as the C API names it."""
        if isinstance(argument, str):
            names = [each.name for each in self.info.parameters]
            name = self._c_names.get(argument, argument)
            if name not in names:
                raise InvalidArgumentError(f"{self.info} has no argument {argument!r}")
            argument = names.index(name)
        return (self._name, argument, self._options)


class Program(Unpicklable):
    """Kernels, as attributes and by `program[name]`. Iterating gives their names."""

    def __init__(self, device: Device, title: str, kernels: tuple[KernelInfo, ...]) -> None:
        self._device = device
        self._title = title
        self._kernels = kernels
        self.__doc__ = f"The kernels of {printable(title)}:\n\n" + "\n".join(f"    {each}" for each in kernels)

    def __getitem__(self, name: str) -> Kernel:
        found = [each for each in self._kernels if name in (each.name, python_name(each.name))]
        if not found:
            raise KeyError(printable(f"{self._title} has no kernel {name!r}; it has {', '.join(self) or 'none'}"))
        if len(found) > 1:
            raise KeyError(f"{name!r} is in {[each.xclbin for each in found]}; choose one by device.program()")
        return Kernel(self._device, found[0])

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__"):
            raise AttributeError(name)
        try:
            kernel = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        setattr(self, name, kernel)
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(each.name for each in self._kernels))

    def __dir__(self) -> list[str]:
        return [python_name(name) for name in self]

    def __repr__(self) -> str:
        return printable(f"<polarisd.Program {self._title}: {', '.join(self)}>")

    def _repr_html_(self) -> str:
        return kernel_table(self._title, self._kernels)
