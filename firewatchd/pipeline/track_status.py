"""The state of a track, as `ConfirmationPolicy` computes it."""

import math
from dataclasses import dataclass
from enum import Enum, auto


class TrackState(Enum):
    SUPPRESSED = auto()
    """New or rejected. It is observed only in full scans."""
    VERIFYING = auto()
    """Sampled densely until it is confirmed or rejected."""
    CONFIRMED = auto()
    """A fire. It is observed only in full scans."""


@dataclass(frozen=True, slots=True)
class TrackFeatures:
    """The measurements of a track over a time window."""

    duration_seconds: float
    mean_confidence: float
    shape_change: float
    """From 0 (a static shape) to 1."""
    speed: float
    """In box sizes per second."""

    def to_reasons(self) -> dict[str, float]:
        """Returns the `reasons` of an event. The keys are part of the MQTT interface."""
        return {
            "seconds": round(self.duration_seconds, 3),
            "confidence": round(self.mean_confidence, 3),
            "change": round(self.shape_change, 3),
            "travel": round(self.speed, 3),
        }


@dataclass(frozen=True, slots=True)
class TrackStatus:
    """A `TrackState` with its timers. Each `_t` is a stream time in seconds."""

    state: TrackState = TrackState.SUPPRESSED
    verification_start_t: float = -math.inf
    """The start of the current or the last verification."""
    scored_t: float = -math.inf
    """The time of the last score."""
    scored_seconds: float = 0.0
    """VERIFYING: for how long the track had been observed at the last score."""
    evidence: float = 0.0
    """VERIFYING: the integral of the margin over time, at least 0."""
    prealarm_features: TrackFeatures | None = None
    """VERIFYING: the features of the last score, if that makes the track a pre-alarm."""
    fire_start_t: float = -math.inf
    """CONFIRMED: the start of the window that confirmed the track."""
    confirmed_features: TrackFeatures | None = None
    """CONFIRMED: the features over that window."""
    rejection_count: int = 0
    cooldown_end_t: float = -math.inf
    rejected_confidence: float = 0.0
    """The track's highest confidence at its last rejection."""
