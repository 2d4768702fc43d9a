"""Measures how long a fire has burned at one position, for the delays of zones and masks."""

from dataclasses import dataclass

import numpy as np

from firewatchd.core.detections import compute_ios

MIN_SAME_FIRE_IOS = 0.3


@dataclass(slots=True)
class _BurnRecord:
    hazard: int
    box: np.ndarray
    burn_seconds: float
    end_t: float


class BurnTimer:
    """The time outlives a track, so a fire that is hidden now and then still reaches its delay."""

    def __init__(self, decay_rate: float) -> None:
        """Each second without a confirmed fire takes `decay_rate` seconds off its time."""
        self._decay_rate = decay_rate
        self._records: list[_BurnRecord] = []

    def record_burning(
        self, hazard: int, box: np.ndarray, start_t: float, end_t: float, max_seconds: float
    ) -> float:
        """Adds a fire at the (4,) `box` from the stream time `start_t` to `end_t`.

        Returns the time at that position, up to `max_seconds`. Overlapping spans count once.
        """
        self._records = [each for each in self._records if self._decay(each, start_t) > 0]
        overlapping = [
            each
            for each in self._records
            if each.hazard == hazard and compute_ios(box[None], each.box[None]) > MIN_SAME_FIRE_IOS
        ]
        if not overlapping:
            overlapping = [_BurnRecord(hazard, box, 0.0, start_t)]
            self._records += overlapping
        record = max(overlapping, key=lambda each: self._decay(each, start_t))
        added_seconds = max(end_t - max(start_t, record.end_t), 0)
        record.burn_seconds = min(self._decay(record, start_t) + added_seconds, max_seconds)
        record.box, record.end_t = box, max(record.end_t, end_t)
        return record.burn_seconds

    def _decay(self, record: _BurnRecord, t: float) -> float:
        return record.burn_seconds - self._decay_rate * max(t - record.end_t, 0)
