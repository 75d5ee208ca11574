"""Programs import Device from here too."""

from .device import Device

__all__ = ["Device"]
