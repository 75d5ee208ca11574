"""The fixture `polarisd_device`, which pytest finds by itself."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

import polarisd


@pytest.fixture
def polarisd_device() -> Iterator[polarisd.Device]:
    """A device of POLARIS_SERVER if that is set, and otherwise a private emulated one. Each test gets a new session."""
    with polarisd.open() if os.environ.get("POLARIS_SERVER", "").strip() else polarisd.emulated() as device:
        yield device
