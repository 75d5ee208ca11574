"""The error for what PYNQ has, and this package lacks."""

from __future__ import annotations

from typing import NoReturn

from .._errors import NotSupportedError


class NotProvidedError(NotSupportedError, AttributeError):
    """It is also an AttributeError, so that hasattr() works."""


def not_provided(what: str) -> NotProvidedError:
    return NotProvidedError(f"polarisd.pynq does not have {what}")


class NamesWhatIsMissing:
    def __getattr__(self, name: str) -> NoReturn:
        raise not_provided(f"{type(self).__name__}.{name}")
