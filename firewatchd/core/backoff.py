"""Waits that grow between retries."""

from dataclasses import dataclass


@dataclass(slots=True)
class Backoff:
    initial_seconds: float
    max_seconds: float
    _last_seconds: float = 0.0

    def next_delay(self) -> float:
        """Returns the seconds to wait now: twice those of last time."""
        self._last_seconds = min(
            max(2 * self._last_seconds, self.initial_seconds), self.max_seconds
        )
        return self._last_seconds

    def reset(self) -> None:
        self._last_seconds = 0.0
