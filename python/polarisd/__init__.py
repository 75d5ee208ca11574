"""Xilinx Alveo cards, local or remote, from NumPy.

    with polarisd.emulated() as device:  # Or polarisd.open(), by POLARIS_SERVER.
        a = device.to_device(np.arange(4096, dtype=np.int32))
        c = device.zeros(4096, np.int32)
        device.kernels.krnl_arrayAdd(a, a, c, a.size)
        print(c.get())

For a program that was written for PYNQ, use `from polarisd import pynq`.
"""

from ._array import DeviceArray
from ._connect import devices, emulated, open, reserve
from ._device import Device
from ._errors import (
    DataLostError,
    DeadlineExceededError,
    DeviceError,
    Error,
    FailedPreconditionError,
    ForkError,
    InvalidArgumentError,
    NotSupportedError,
    PackError,
    PermissionDeniedError,
    ResourceExhaustedError,
    SessionLostError,
    UnavailableError,
)
from ._event import Event, Timing
from ._info import BankInfo, DeviceInfo, DeviceList, KernelInfo, ParameterInfo
from ._kernel import Kernel, Program
from ._pack import pack
from ._queue import Queue
from ._registers import Registers

__all__ = [
    "BankInfo",
    "DataLostError",
    "DeadlineExceededError",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "DeviceList",
    "Error",
    "Event",
    "FailedPreconditionError",
    "ForkError",
    "InvalidArgumentError",
    "Kernel",
    "KernelInfo",
    "NotSupportedError",
    "PackError",
    "ParameterInfo",
    "PermissionDeniedError",
    "Program",
    "Queue",
    "Registers",
    "ResourceExhaustedError",
    "SessionLostError",
    "Timing",
    "UnavailableError",
    "devices",
    "emulated",
    "open",
    "pack",
    "reserve",
]

# So that tracebacks and help() give the names that programs use.
for _name in __all__:
    globals()[_name].__module__ = __name__
