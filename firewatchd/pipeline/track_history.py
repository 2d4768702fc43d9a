"""Selects the observations of a track that one score covers, and summarizes them."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

import cv2
import numpy as np

from firewatchd.core.frame import Pixels
from firewatchd.pipeline.motion_features import MAX_OBSERVATION_COUNT, compute_travel
from firewatchd.pipeline.track import Observation, Track
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.track_status import TrackFeatures

TIME_TOLERANCE_SECONDS = 0.05
MIN_WINDOW_COUNT = 6
"""A window reaches further back if a low frame rate leaves it fewer observations."""
MAX_LOOKBACK_SECONDS = 2.1
"""Observations from longer before a verification's start may show an object that has changed."""
MIN_NEW_DIFFERENCE, MIN_NEW_RATIO = 0.4, 0.15
"""A crop is a repeat unless it differs by this many gray levels on average, and by this fraction
of the track's larger steps. An encoder refines a repeated frame, so repeats are not identical."""


def get_current_observations(track: Track) -> list[Observation]:
    """Returns the observations of the track's current verification, with its lookback."""
    start_t = min(track.status.verification_start_t, track.latest.t) - MAX_LOOKBACK_SECONDS
    return [each for each in track.observations if each.t >= start_t]


def select_observations(times: Sequence[float], window_seconds: float) -> slice:
    """Returns the observations that a score covers, given their ascending `times`."""
    start_t = times[-1] - window_seconds - TIME_TOLERANCE_SECONDS
    count = max(sum(t >= start_t for t in times), MIN_WINDOW_COUNT)
    return slice(-min(count, MAX_OBSERVATION_COUNT), None)


def compute_crop_difference(first: Pixels, second: Pixels) -> float:
    """Returns the mean absolute difference, in gray levels."""
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


def select_motion_window(sequence: TrackSequence, window_seconds: float) -> TrackSequence:
    """Returns the temporal verifier's input: the last observations that are no repeats.

    A stream that repeats its frames so looks like a slower one, and not like a static object.
    """
    crops = sequence.crops
    steps = sorted(compute_crop_difference(*pair) for pair in pairwise(crops)) or [0.0]
    min_difference = max(MIN_NEW_DIFFERENCE, MIN_NEW_RATIO * steps[len(steps) * 9 // 10])
    indices = [0]
    for index in range(1, len(crops)):
        if compute_crop_difference(crops[indices[-1]], crops[index]) >= min_difference:
            indices.append(index)
    distinct = sequence[np.array(indices)]
    return distinct[select_observations(distinct.times.tolist(), window_seconds)]


def summarize_window(track: Track, window_seconds: float) -> TrackFeatures:
    """Returns the measurements that an event reports as its `reasons`."""
    observations = get_current_observations(track)
    window = observations[select_observations([each.t for each in observations], window_seconds)]
    first_t = next((each.t for each in observations if each.is_matched), track.last_matched_t)
    shape_changes = [each.shape_change for each in window if each.shape_change is not None]
    return TrackFeatures(
        duration_seconds=track.last_matched_t - first_t,
        mean_confidence=fmean(each.confidence for each in window),
        shape_change=median(shape_changes or [0.0]),
        speed=compute_travel(TrackSequence.from_observations(window)),
    )
