"""Converts a source's timestamps to stream time, which neither jumps nor stalls."""

from dataclasses import dataclass

MAX_FILE_GAP_SECONDS = 30.0
"""In a file, a longer step between frames is a discontinuity, not a pause."""
LIVE_TOLERANCE_SECONDS = 3.0
"""Live: how far a step may exceed the wait for its packet, and stream time trail arrival time."""
MAX_REORDER_FRAMES = 16
"""The furthest that a B-frame precedes the newest frame."""
MIN_STEP_SECONDS = 0.001
MAX_CLOCK_DRIFT = 0.001
"""A source's clock may run slow by this fraction without counting as lag."""


@dataclass(slots=True)
class TimestampNormalizer:
    """Follows the source's timestamps while they are plausible, and interpolates otherwise."""

    frame_period: float = 0.04
    """The latest estimate of the seconds between frames."""
    offset: float | None = None
    """Stream time minus source time, or None while it is unknown."""
    latest_time: float | None = None
    """The stream time of the newest frame."""
    lag_seconds: float = 0.0
    """Live: how far the timestamps of this connection have fallen behind arrival time."""
    is_following_source: bool = False
    """Whether the last packet's own timestamp was used."""
    _uncorrected_lag_seconds: float = 0.0
    _last_arrival_time: float | None = None

    def start_connection(self) -> None:
        """Forgets the source's timeline. Stream time continues."""
        self.offset, self.lag_seconds = None, 0.0

    def normalize_timestamp(
        self, timestamp: float | None, is_keyframe: bool, arrival_time: float | None = None
    ) -> float:
        """Returns a packet's stream time.

        `timestamp` is its PTS in seconds, if it has one. `arrival_time` is in monotonic seconds
        for a live source, and None for a file.
        """
        wait_seconds = None
        if arrival_time is not None:
            previous_time, self._last_arrival_time = self._last_arrival_time, arrival_time
            wait_seconds = 0.0 if previous_time is None else arrival_time - previous_time
        latest, is_first_packet = self.latest_time, self.offset is None
        t = None if timestamp is None or self.offset is None else timestamp + self.offset
        if t is None or not self._is_plausible(t, is_keyframe, wait_seconds):
            self.is_following_source = False
            t = 0.0 if latest is None else latest + self._estimate_step(timestamp, wait_seconds)
            self.offset = None if timestamp is None else t - timestamp
        else:
            self.is_following_source = True
            if latest is not None and t > latest:
                self.frame_period = min(t - latest, 2 * self.frame_period)
        if wait_seconds is not None and latest is not None and not is_first_packet:
            t += self._correct_lag(max(t - latest, 0.0), wait_seconds)
        self.latest_time = t if latest is None or t > latest else latest
        return t

    def _estimate_step(self, timestamp: float | None, wait_seconds: float | None) -> float:
        if wait_seconds is None:
            return self.frame_period
        is_first_timestamp = timestamp is not None and self.offset is None
        return max(wait_seconds, self.frame_period if is_first_timestamp else MIN_STEP_SECONDS)

    def _correct_lag(self, step_seconds: float, wait_seconds: float) -> float:
        """Returns the seconds to add to a packet's time, so that it keeps up with arrival time.

        Some cameras advance their timestamps at the nominal rate while they send fewer frames.
        """
        lost_seconds = wait_seconds * (1 - MAX_CLOCK_DRIFT) - step_seconds
        self.lag_seconds = max(0.0, self.lag_seconds + lost_seconds)
        lag = self._uncorrected_lag_seconds = max(0.0, self._uncorrected_lag_seconds + lost_seconds)
        if lag <= LIVE_TOLERANCE_SECONDS or not step_seconds or self.offset is None:
            return 0.0
        self._uncorrected_lag_seconds = LIVE_TOLERANCE_SECONDS
        self.offset += lag - LIVE_TOLERANCE_SECONDS
        return lag - LIVE_TOLERANCE_SECONDS

    def _is_plausible(self, t: float, is_keyframe: bool, wait_seconds: float | None) -> bool:
        if self.latest_time is None:
            return abs(t) <= MAX_FILE_GAP_SECONDS
        step = t - self.latest_time
        if step <= -MIN_STEP_SECONDS:
            return not is_keyframe and -step <= max(1.0, MAX_REORDER_FRAMES * self.frame_period)
        if wait_seconds is None:
            return MIN_STEP_SECONDS <= step <= MAX_FILE_GAP_SECONDS
        return MIN_STEP_SECONDS <= step <= wait_seconds + LIVE_TOLERANCE_SECONDS
