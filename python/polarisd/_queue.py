"""Queues as programs see them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._event import Event
from ._native import check, lib
from ._session import Unpicklable, entered_lanes

if TYPE_CHECKING:
    from ._device import Device


class Queue(Unpicklable):
    """Runs commands in order, side by side with other queues.

    Inside `with queue:`, the copies and launches of this thread or task go to it. Neither entering nor leaving waits.
    After a command has failed, the queue skips the later ones until that failure has been raised.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._lane = device._session.new_lane(self)

    def __enter__(self) -> Queue:
        entered_lanes.set(((self.device._session, self._lane), *entered_lanes.get()))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_lanes.set(entered_lanes.get()[1:])

    def wait_for(self, *events: Event) -> None:
        """Later commands of this queue start only after these events, which may be of any queue. It does not wait."""
        for event in events:
            check(lib.queue_wait_for(self._lane.handle, event._handle))

    def marker(self) -> Event:
        """The end of all that has been queued so far."""
        return self._lane.finish()

    def synchronize(self) -> None:
        """Waits for all that has been queued, and raises a failure that nobody has been told of."""
        self.marker().wait()
