"""The exceptions. Each is also the built-in one that fits, if one does."""


class Error(Exception):
    """The base of all that the daemon or the library reports."""


class InvalidArgumentError(Error, ValueError):
    """The call was refused, and changed nothing."""


class NotSupportedError(Error, NotImplementedError):
    """The device has no such kernel or feature."""


class ResourceExhaustedError(Error, MemoryError):
    """The device is out of memory, or the call is past a limit."""


class UnavailableError(Error, ConnectionError):
    """No daemon answers."""


class SessionLostError(Error, ConnectionError):
    """The session and its arrays are gone. Open the device again."""


class DeviceError(Error, RuntimeError):
    """A kernel has crashed, or something else has failed."""


class PermissionDeniedError(Error, PermissionError):
    """The daemon does not know the caller, or the tenant may not do this."""


class DeadlineExceededError(Error, TimeoutError):
    """A launch ran past the operator's time limit, or a wait past its own."""


class DataLostError(Error):
    """The array's contents went with a device that failed."""


class FailedPreconditionError(Error):
    """The device is closed, out of service or reserved by another, or it must be reserved."""


class ForkError(Error, RuntimeError):
    """This process was forked from one that had used a device."""


class PackError(Error):
    """The source does not compile, or cannot be packed."""


# By the values of POLARIS_ERROR_ in polaris/c_api.h.
BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: NotSupportedError,
    3: ResourceExhaustedError,
    4: UnavailableError,
    5: SessionLostError,
    6: DeviceError,
    7: PermissionDeniedError,
    8: DeadlineExceededError,
    9: DataLostError,
    10: FailedPreconditionError,
}

USE_SPAWN = (
    'start workers with multiprocessing.get_context("spawn"), open a device in each, and pass NumPy arrays between them'
)
