"""The structs of polaris/c_api.h, as far as the last field that is used."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

_SIZE = ("struct_size", c_size_t)


class Location(ctypes.Structure):
    _fields_ = [("daemon", c_uint64), ("handle", c_uint64), ("offset", c_uint64)]


class Growing(ctypes.Structure):
    """A struct that begins with its size."""

    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class BankInfo(Growing):
    _fields_ = [_SIZE, ("index", c_int), ("tag", c_char_p), ("size", c_uint64), ("used", c_uint64)]


class ParameterInfo(Growing):
    _fields_ = [_SIZE, ("name", c_char_p), ("kind", c_int), ("size", c_uint32), ("type", c_char_p)]


class KernelInfo(Growing):
    _fields_ = [
        _SIZE,
        ("name", c_char_p),
        ("xclbin", c_char_p),
        ("parameters", POINTER(POINTER(ParameterInfo))),
        ("parameter_count", c_size_t),
        ("compute_units", POINTER(c_char_p)),
        ("compute_unit_count", c_size_t),
        ("has_size_rule", c_bool),
        ("free_running", c_bool),
    ]


class DeviceInfo(Growing):
    _fields_ = [
        _SIZE,
        ("id", c_int),
        ("index", c_int),
        ("name", c_char_p),
        ("platform", c_char_p),
        ("server", c_char_p),
        ("server_version", c_char_p),
        ("banks", POINTER(POINTER(BankInfo))),
        ("bank_count", c_size_t),
        ("kernels", POINTER(POINTER(KernelInfo))),
        ("kernel_count", c_size_t),
        ("loaded_xclbin", c_char_p),
        ("saved_bytes", c_uint64),
        ("problem", c_char_p),
        ("hung_compute_units", POINTER(c_char_p)),
        ("hung_compute_unit_count", c_size_t),
        ("sessions", c_int),
        ("running_launches", c_int),
        ("waiting_launches", c_int),
        ("temperature_celsius", POINTER(c_double)),
        ("power_watts", POINTER(c_double)),
        ("available", c_bool),
        ("own", c_bool),
        ("reserved_by", c_char_p),
        ("reserving_session", c_uint64),
        ("reserved_milliseconds", c_int64),
    ]


class DeviceList(Growing):
    _fields_ = [_SIZE, ("devices", POINTER(POINTER(DeviceInfo))), ("device_count", c_size_t)]


class XclbinInfo(Growing):
    _fields_ = [_SIZE, ("name", c_char_p), ("kernels", POINTER(POINTER(KernelInfo))), ("kernel_count", c_size_t)]


class ClientOptions(Growing):
    _fields_ = [
        _SIZE,
        ("server", c_char_p),
        ("lease_milliseconds", c_int64),
        ("token_file", c_char_p),
        ("tls_ca", c_char_p),
        ("tls_cert", c_char_p),
        ("tls_key", c_char_p),
        ("reservation", c_char_p),
        ("ignore_environment", c_bool),
    ]


class KernelOptions(Growing):
    _fields_ = [_SIZE, ("xclbin", c_char_p), ("compute_units", POINTER(c_char_p)), ("compute_unit_count", c_size_t)]


class LaunchInfo(Growing):
    _fields_ = [_SIZE, ("compute_unit", c_char_p), ("queue_nanoseconds", c_int64), ("device_nanoseconds", c_int64)]


OnWait = ctypes.CFUNCTYPE(c_bool, c_void_p, c_int)


class ReserveOptions(Growing):
    _fields_ = [
        _SIZE,
        ("duration_milliseconds", c_int64),
        ("wait_milliseconds", c_int64),
        ("platform", c_char_p),
        ("on_wait", OnWait),
    ]
