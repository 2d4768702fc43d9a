"""Time limits that survive a restart, and that a step of the wall clock cannot extend."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from firewatchd.alarms.persisted_state import Timer
from firewatchd.core.system_clock import is_clock_synchronized

CHECKPOINT_SECONDS = 10.0
"""The remaining time of a running timer is saved this often."""
_MAX_DRIFT_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Clocks:
    """The time sources of the alarm path."""

    get_monotonic_time: Callable[[], float] = time.monotonic
    get_unix_time: Callable[[], float] = time.time
    is_synchronized: Callable[[], bool] = is_clock_synchronized


class TimerSet:
    """The named timers of one camera. They run on the monotonic clock."""

    def __init__(self, saved_timers: Mapping[str, Timer], clocks: Clocks) -> None:
        self.timers: dict[str, Timer] = {}
        self._clocks = clocks
        self._deadlines: dict[str, float] = {}
        for name, timer in saved_timers.items():
            remaining_seconds = timer.until - clocks.get_unix_time()
            if remaining_seconds > timer.remaining_seconds + _MAX_DRIFT_SECONDS:
                # The clock was set back. The last run may have lasted until the next checkpoint.
                remaining_seconds = timer.remaining_seconds - CHECKPOINT_SECONDS
            self._deadlines[name] = clocks.get_monotonic_time() + remaining_seconds
            self._save_checkpoint(name, timer)

    def start_timer(self, name: str, seconds: float, reason: str | None, sender: str) -> Timer:
        until = self._clocks.get_unix_time() + seconds
        timer = Timer(until=until, remaining_seconds=seconds, reason=reason, sender=sender)
        self.timers[name] = timer
        self._deadlines[name] = self._clocks.get_monotonic_time() + seconds
        return timer

    def cancel_timer(self, name: str) -> bool:
        """Returns whether the timer was running."""
        self._deadlines.pop(name, None)
        return self.timers.pop(name, None) is not None

    def list_expired(self) -> list[str]:
        now = self._clocks.get_monotonic_time()
        return [name for name, deadline in self._deadlines.items() if now >= deadline]

    def save_due_checkpoints(self) -> None:
        now = self._clocks.get_monotonic_time()
        for name, timer in self.timers.items():
            if timer.remaining_seconds - (self._deadlines[name] - now) >= CHECKPOINT_SECONDS:
                self._save_checkpoint(name, timer)

    def _save_checkpoint(self, name: str, timer: Timer) -> None:
        remaining_seconds = self._deadlines[name] - self._clocks.get_monotonic_time()
        until = self._clocks.get_unix_time() + remaining_seconds
        if abs(until - timer.until) <= _MAX_DRIFT_SECONDS:
            until = timer.until
        update = {"until": until, "remaining_seconds": remaining_seconds}
        self.timers[name] = timer.model_copy(update=update)
