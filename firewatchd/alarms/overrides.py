"""An operator's time-limited overrides of one camera: disabling, walk test and mask permits."""

from collections.abc import Callable, Mapping

from firewatchd.alarms.payloads import Permit, format_timestamp
from firewatchd.alarms.persisted_state import (
    DISABLE_TIMER,
    PERMIT_TIMER_PREFIX,
    WALK_TEST_TIMER,
    Timer,
)
from firewatchd.alarms.timers import Clocks, TimerSet


class CameraOverrides:
    """Calls `emit_event(type, **fields)` at the start and the end of each override."""

    def __init__(
        self, saved_timers: Mapping[str, Timer], clocks: Clocks, emit_event: Callable[..., None]
    ) -> None:
        self._timer_set = TimerSet(saved_timers, clocks)
        self._emit_event = emit_event

    @property
    def timers(self) -> Mapping[str, Timer]:
        return self._timer_set.timers

    @property
    def disable_timer(self) -> Timer | None:
        return self.timers.get(DISABLE_TIMER)

    @property
    def walk_test_timer(self) -> Timer | None:
        return self.timers.get(WALK_TEST_TIMER)

    @property
    def suspends_alarms(self) -> bool:
        return DISABLE_TIMER in self.timers or WALK_TEST_TIMER in self.timers

    def list_permits(self) -> tuple[Permit, ...]:
        return tuple(
            Permit(
                mask=name.removeprefix(PERMIT_TIMER_PREFIX),
                until=format_timestamp(timer.until),
                reason=timer.reason,
                sender=timer.sender,
            )
            for name, timer in self.timers.items()
            if name.startswith(PERMIT_TIMER_PREFIX)
        )

    def disable_camera(self, seconds: float, reason: str | None, sender: str) -> None:
        self._start_override(DISABLE_TIMER, "disable", seconds, reason, sender)

    def enable_camera(self, sender: str) -> None:
        self._end_override(DISABLE_TIMER, sender)

    def start_walk_test(self, seconds: float, reason: str | None, sender: str) -> None:
        self._start_override(WALK_TEST_TIMER, "walk_test_start", seconds, reason, sender)

    def end_walk_test(self, sender: str) -> None:
        self._end_override(WALK_TEST_TIMER, sender)

    def start_permit(self, mask: str, seconds: float, reason: str | None, sender: str) -> None:
        self._start_override(
            PERMIT_TIMER_PREFIX + mask, "mask_start", seconds, reason, sender, mask
        )

    def end_permit(self, mask: str, sender: str) -> None:
        self._end_override(PERMIT_TIMER_PREFIX + mask, sender)

    def end_expired(self) -> None:
        for name in self._timer_set.list_expired():
            self._end_override(name, "timer")
        self._timer_set.save_due_checkpoints()

    def _start_override(
        self,
        name: str,
        event_type: str,
        seconds: float,
        reason: str | None,
        sender: str,
        mask: str | None = None,
    ) -> None:
        until = format_timestamp(self._timer_set.start_timer(name, seconds, reason, sender).until)
        self._emit_event(event_type, until=until, reason=reason, sender=sender, mask=mask)

    def _end_override(self, name: str, sender: str) -> None:
        if not self._timer_set.cancel_timer(name):
            return
        if name.startswith(PERMIT_TIMER_PREFIX):
            self._emit_event("mask_end", sender=sender, mask=name.removeprefix(PERMIT_TIMER_PREFIX))
        else:
            self._emit_event("enable" if name == DISABLE_TIMER else "walk_test_end", sender=sender)
