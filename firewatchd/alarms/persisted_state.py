"""The part of a camera's state that survives a restart. The field names are a stored format."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel

from firewatchd.core.results import Hazard

DISABLE_TIMER = "disable"
WALK_TEST_TIMER = "walk_test"
PERMIT_TIMER_PREFIX = "mask:"
"""Followed by the mask's name."""


class Latch(BaseModel, frozen=True):
    """An alarm that stays active until it is reset."""

    id: str
    hazards: tuple[Hazard, ...]
    zone: str | None = None
    modbus_address: int | None = None
    """Stored, like `group`, so that a panel still reads the alarm of a removed camera."""
    group: str | None = None
    since: str | None = None
    other_zones: tuple[str | None, ...] = ()
    """The zones of later fires. None stands for the image outside every zone."""
    escalation_ids: tuple[str, ...] = ()
    acknowledged_by: str | None = None
    active_masks: tuple[str, ...] = ()
    """The scheduled and permitted masks at the time of the alarm, which did not hide the fire."""

    @property
    def event_ids(self) -> tuple[str, ...]:
        """The alarm event and its escalations."""
        return (self.id, *self.escalation_ids)


class Timer(BaseModel, frozen=True):
    """A time-limited command: `disable`, `walk_test` or `mask`."""

    until: float
    """Unix seconds."""
    remaining_seconds: float
    """At the last checkpoint. It bounds the timer after a restart if the clock was set back."""
    reason: str | None = None
    sender: str | None = None


class PersistedCameraState(BaseModel, frozen=True):
    """One row of the journal's `holds` table."""

    latch: Latch | None = None
    disabled_until: float | None = None
    disabled_seconds: float = 0.0
    """With `disabled_until`, the `disable` timer in rows that have no `timers`."""
    timers: dict[str, Timer] = {}

    @classmethod
    def from_timers(cls, latch: Latch | None, timers: Mapping[str, Timer]) -> Self:
        disable_timer = timers.get(DISABLE_TIMER)
        return cls(
            latch=latch,
            disabled_until=disable_timer.until if disable_timer else None,
            disabled_seconds=disable_timer.remaining_seconds if disable_timer else 0.0,
            timers=dict(timers),
        )

    def get_timers(self) -> dict[str, Timer]:
        if self.timers or self.disabled_until is None:
            return dict(self.timers)
        timer = Timer(until=self.disabled_until, remaining_seconds=self.disabled_seconds)
        return {DISABLE_TIMER: timer}
