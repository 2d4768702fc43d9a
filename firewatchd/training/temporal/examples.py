"""Training examples: the scores and motion features of one window of a labeled track."""

from dataclasses import dataclass

import numpy as np

from firewatchd.core.results import HAZARDS, EngineName, Hazard
from firewatchd.evaluation.track_mining import MinedTrack
from firewatchd.inference.confirmer import Confirmer
from firewatchd.inference.decision_model import Evidence
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.motion_features import MIN_OBSERVATION_COUNT, compute_motion_features
from firewatchd.pipeline.track_history import select_motion_window, select_observations
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.training.temporal.generated_tracks import LabeledTrack

MAX_WINDOWS_PER_TRACK = 3
MAX_DENSE_INTERVAL_SECONDS = 1.2


@dataclass(frozen=True, slots=True)
class Example:
    hazard: Hazard
    is_positive: bool
    fold: int
    origin: str
    """The scene, or the generator's subject."""
    source: str | None
    """`MinedTrack.source`, or None for a generated track, which has no scores."""
    observation_count: int
    features: dict[str, float]
    evidence: Evidence | None = None
    """Without the motion logit. None unless the example is also one for the decision."""


def create_generated_examples(
    track: LabeledTrack, fold: int, rng: np.random.Generator
) -> list[Example]:
    """Returns a short window, as an early rejection sees it, and a whole one."""
    sequence, examples = track.sequence, []
    for part in sequence[: rng.integers(MIN_OBSERVATION_COUNT, 9)], sequence[rng.integers(5) :]:
        if len(window := select_motion_window(part, np.inf)) >= MIN_OBSERVATION_COUNT:
            features = compute_motion_features(window)
            examples.append(
                Example(
                    track.hazard,
                    track.is_positive,
                    fold,
                    track.subject,
                    None,
                    len(window),
                    features,
                )
            )
    return examples


def create_mined_examples(
    track: MinedTrack,
    is_positive: bool,
    engine: EngineName,
    confirmer: Confirmer | None,
    fold: int,
    origin: str,
    rng: np.random.Generator,
) -> list[Example]:
    """Returns windows that a verification would score: mostly the longest ones.

    With a `confirmer`, those of the track's first verification get their `evidence`.
    """
    seconds = ConfirmationParameters().get_thresholds(track.hazard, "normal").duration_seconds
    histories = _list_histories(track.sequence)
    if not histories:
        return []
    weights = np.array([min(len(history), 14) for history in histories], float) ** 2
    count = min(1 + len(histories) // 6, MAX_WINDOWS_PER_TRACK)
    crop_t, crop = next(iter(track.semantic_crops.items()))
    examples = []
    for index in rng.choice(len(histories), count, replace=False, p=weights / weights.sum()):
        history, evidence = histories[index], None
        if len(window := select_motion_window(history, seconds)) < MIN_OBSERVATION_COUNT:
            continue
        if confirmer and history.times[0] <= crop_t:
            recent = history[select_observations(history.times.tolist(), seconds)]
            evidence = Evidence(
                hazard=track.hazard,
                engine=engine,
                confidence=float(recent.confidences.mean()),
                semantic_logit=confirmer.score_crop(crop).logits[HAZARDS.index(track.hazard)],
                motion_logit=None,
                is_infrared=track.is_infrared,
            )
        features = compute_motion_features(window)
        examples.append(
            Example(
                track.hazard,
                is_positive,
                fold,
                origin,
                track.source,
                len(window),
                features,
                evidence,
            )
        )
    return examples


def _list_histories(sequence: TrackSequence) -> list[TrackSequence]:
    """Returns each densely sampled run up to each of its matched observations."""
    gap_indices = np.flatnonzero(np.diff(sequence.times) > MAX_DENSE_INTERVAL_SECONDS) + 1
    runs = [sequence[indices] for indices in np.split(np.arange(len(sequence)), gap_indices)]
    return [
        run[:end]
        for run in runs
        for end in range(MIN_OBSERVATION_COUNT, len(run) + 1)
        if run.is_matched[end - 1]
    ]
