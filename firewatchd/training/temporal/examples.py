"""Training examples: the features of one window of a labeled track."""

from dataclasses import dataclass

import numpy as np

from firewatchd.core.results import Hazard
from firewatchd.evaluation.track_mining import MinedTrack
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.motion_features import MIN_OBSERVATION_COUNT, compute_motion_features
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.trained_verifier import compute_score_inputs, select_observations
from firewatchd.training.temporal.generated_tracks import LabeledTrack

MAX_WINDOWS_PER_TRACK = 3
MAX_DENSE_INTERVAL_SECONDS = 1.2


@dataclass(frozen=True, slots=True)
class Example:
    hazard: Hazard
    is_positive: bool
    fold: int
    origin: str
    """The clip or the generator's subject."""
    source: str | None
    """`MinedTrack.source`, or None for a generated track, which has no scores."""
    observation_count: int
    features: dict[str, float]
    score_inputs: np.ndarray


def create_generated_examples(
    track: LabeledTrack, fold: int, rng: np.random.Generator
) -> list[Example]:
    """Returns a short window, as an early rejection sees it, and a whole one."""
    sequence = track.sequence
    windows = sequence[: rng.integers(MIN_OBSERVATION_COUNT, 9)], sequence[rng.integers(5) :]
    return [
        _create_example(window, track.hazard, track.is_positive, fold, track.subject, None)
        for window in windows
    ]


def create_mined_examples(
    track: MinedTrack, is_positive: bool, fold: int, origin: str, rng: np.random.Generator
) -> list[Example]:
    """Returns windows that a verification would score: mostly the longest ones."""
    sequence = track.sequence
    thresholds = ConfirmationParameters().get_thresholds(track.hazard, "normal")
    windows = []
    gap_indices = np.flatnonzero(np.diff(sequence.times) > MAX_DENSE_INTERVAL_SECONDS) + 1
    for indices in np.split(np.arange(len(sequence)), gap_indices):
        run = sequence[indices]
        for end in range(MIN_OBSERVATION_COUNT, len(run) + 1):
            if run.is_matched[end - 1]:
                times = run.times[:end].tolist()
                windows.append(run[:end][select_observations(times, thresholds.duration_seconds)])
    if not windows:
        return []
    weights = np.array([len(window) for window in windows], float) ** 2
    count = min(1 + len(windows) // 6, MAX_WINDOWS_PER_TRACK)
    return [
        _create_example(windows[index], track.hazard, is_positive, fold, origin, track.source)
        for index in rng.choice(len(windows), count, replace=False, p=weights / weights.sum())
    ]


def _create_example(
    window: TrackSequence,
    hazard: Hazard,
    is_positive: bool,
    fold: int,
    origin: str,
    source: str | None,
) -> Example:
    features, score_inputs = compute_motion_features(window), compute_score_inputs(window)
    return Example(hazard, is_positive, fold, origin, source, len(window), features, score_inputs)
