"""Descriptions of devices and kernels."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import _structs
from ._display import format_size, printable, table
from ._native import text

# By the values of POLARIS_PARAMETER_ in polaris/c_api.h.
_KINDS = ("buffer", "int", "uint", "float", "raw")


@dataclass(frozen=True)
class BankInfo:
    index: int
    tag: str
    size: int
    # By all sessions together.
    used: int


@dataclass(frozen=True)
class ParameterInfo:
    name: str
    # "buffer", "int", "uint", "float" or "raw"
    kind: str
    # In bytes; 0 for a buffer.
    size: int
    # As in the kernel's source.
    type: str


@dataclass(frozen=True)
class KernelInfo:
    name: str
    xclbin: str
    parameters: tuple[ParameterInfo, ...]
    compute_units: tuple[str, ...]
    # It runs by itself, and cannot be launched.
    free_running: bool

    def __str__(self) -> str:
        return printable(f"{self.name}({', '.join(f'{each.type} {each.name}' for each in self.parameters)})")


@dataclass(frozen=True)
class DeviceInfo:
    # For polarisd.open().
    id: int
    name: str
    platform: str
    server: str
    banks: tuple[BankInfo, ...] = field(repr=False)
    kernels: tuple[KernelInfo, ...] = field(repr=False)
    loaded_xclbin: str
    # Why the device does not work; empty if it does.
    problem: str
    temperature_celsius: float | None
    power_watts: float | None
    # Whether this program may use its registers and addresses.
    own: bool
    # The tenant that has reserved it, if any, and the seconds that are left.
    reserved_by: str
    reserved_seconds: float

    @property
    def state(self) -> str:
        return self.problem or (f"reserved by {self.reserved_by}" if self.reserved_by else "ready")

    def _repr_html_(self) -> str:
        banks = [(each.index, each.tag, format_size(each.size), format_size(each.used)) for each in self.banks]
        caption = f"{self.name} ({self.platform}) at {self.server}: {self.state}"
        return table(caption, ("Bank", "Tag", "Size", "Used"), banks) + kernel_table("Kernels", self.kernels)


class DeviceList(list[DeviceInfo]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        rows = [(each.id, each.name, each.platform, each.server, each.loaded_xclbin, each.state) for each in self]
        return table("Devices", ("ID", "Name", "Platform", "Server", "Loaded", "State"), rows)


def kernel_table(caption: str, kernels: tuple[KernelInfo, ...]) -> str:
    rows = [(each, ", ".join(each.compute_units), each.xclbin) for each in kernels]
    return table(caption, ("Kernel", "Compute units", "xclbin"), rows)


def read_kernels(owner: _structs.DeviceInfo | _structs.XclbinInfo) -> tuple[KernelInfo, ...]:
    return tuple(_read_kernel(each.contents) for each in owner.kernels[: owner.kernel_count])


def _read_kernel(kernel: _structs.KernelInfo) -> KernelInfo:
    parameters = [each.contents for each in kernel.parameters[: kernel.parameter_count]]
    return KernelInfo(
        text(kernel.name),
        text(kernel.xclbin),
        tuple(ParameterInfo(text(each.name), _KINDS[each.kind], each.size, text(each.type)) for each in parameters),
        tuple(map(text, kernel.compute_units[: kernel.compute_unit_count])),
        kernel.free_running,
    )


def read_device(device: _structs.DeviceInfo) -> DeviceInfo:
    banks = [each.contents for each in device.banks[: device.bank_count]]
    return DeviceInfo(
        device.id,
        text(device.name),
        text(device.platform),
        text(device.server),
        tuple(BankInfo(each.index, text(each.tag), each.size, each.used) for each in banks),
        read_kernels(device),
        text(device.loaded_xclbin),
        text(device.problem),
        device.temperature_celsius[0] if device.temperature_celsius else None,
        device.power_watts[0] if device.power_watts else None,
        device.own,
        text(device.reserved_by),
        device.reserved_milliseconds / 1000,
    )


def read_devices(address: int) -> DeviceList:
    found = _structs.DeviceList.from_address(address)
    return DeviceList(read_device(each.contents) for each in found.devices[: found.device_count])
