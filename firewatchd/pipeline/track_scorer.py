"""Gathers a track's evidence from every stage, and scores it with the one decision."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from firewatchd.core.detections import compute_box_areas
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame
from firewatchd.core.results import HAZARDS
from firewatchd.inference.decision_model import MAX_SEMANTIC_LOGIT, Evidence
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.motion_features import (
    MIN_OBSERVATION_COUNT,
    Features,
    compute_motion_features,
)
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.track import Track
from firewatchd.pipeline.track_history import (
    compute_crop_difference,
    get_current_observations,
    select_motion_window,
    summarize_window,
)
from firewatchd.pipeline.track_sequence import TrackSequence
from firewatchd.pipeline.track_status import TrackFeatures

MAX_REPEAT_SECONDS = 1.5
"""An image that stays the same for longer shows a static object, and not a stuttering stream."""
MAX_RIGID_RESIDUAL, MAX_RIGID_MOTION_LOGIT = 0.15, -2.0
"""An object is rigid if its crops explain each other this well, and its motion logit agrees."""
RIGID_MARGIN = 1.0
"""How far at least a rigid object's logit stays under the threshold."""
MIN_VIEW_CONFIDENCE = 0.4
"""The crop classifier's score of a whole view says little, so it does not count below this."""
MIN_RESCORE_DIFFERENCE = 6.0
"""In gray levels. A track goes to the semantic verifier again once its crop differs this much."""
PLAUSIBLE_BOX_RATIOS, PLAUSIBLE_SEMANTIC_LOGITS = (0.05, 0.15), (2.0, MAX_SEMANTIC_LOGIT)
"""The best semantic score to expect of a box, by its size over the image's longer side. A track
goes to the semantic verifier only if that score would put it over the threshold."""
RESCORE_WINDOW_RATIO = 0.4
"""The least time between two scores of a track that gathers evidence, so that one chance score
does not confirm it. Any other track waits a whole window."""
RESCORE_PRIORITY = -100.0
"""Under that of any first score, for which an alarm may wait."""
MAX_SEMANTIC_WAIT_SECONDS = 5.0
"""In stream time. After it, a track is decided without the semantic verifier."""
FALLBACK_CONFIDENCE, FALLBACK_LOGIT_SLOPE = 0.55, 20.0
"""While the decision's file fails, the logit is the slope times the confidence above this."""


@dataclass(frozen=True, slots=True)
class TrackScore:
    logit: float
    """Of the calibrated probability that the track is a fire."""
    features: TrackFeatures
    evidence: Evidence | None = None
    """The decision's input. None if the logit is not the decision's, as for a static object."""


class TrackScorer(Protocol):
    def score_track(
        self, track: Track, frame: Frame, regions: RegionFilter, window_seconds: float
    ) -> TrackScore | None:
        """Scores the last `window_seconds` of a track with at least three observations.

        `frame` is the newest. Returns None while the track waits for a stage.
        """


def compute_decision_logit(models: ModelRegistry, evidence: Evidence) -> float:
    try:
        return models.get_decision_model().compute_logit(evidence)
    except ModelError:
        return FALLBACK_LOGIT_SLOPE * (evidence.confidence - FALLBACK_CONFIDENCE)


class TrainedScorer:
    """A stage whose model fails is left out of the decision, so that alarms go on."""

    def __init__(self, models: ModelRegistry, semantic_verifier: SemanticVerifier) -> None:
        self._models, self._semantic = models, semantic_verifier

    def score_track(
        self, track: Track, frame: Frame, regions: RegionFilter, window_seconds: float
    ) -> TrackScore | None:
        features, threshold = (
            summarize_window(track, window_seconds),
            track.thresholds.decision_logit,
        )
        sequence = TrackSequence.from_observations(get_current_observations(track))
        window = select_motion_window(sequence, window_seconds)
        if (
            track.latest.t - window.times[-1] > MAX_REPEAT_SECONDS
            or not sequence.is_matched[-MIN_OBSERVATION_COUNT:].any()
        ):
            return TrackScore(-math.inf, features)
        if len(window) < MIN_OBSERVATION_COUNT:
            return TrackScore(threshold, features)
        motion_features = compute_motion_features(window)
        evidence = Evidence(
            hazard=HAZARDS[track.hazard],
            engine=track.engine,
            confidence=max(features.mean_confidence, MIN_VIEW_CONFIDENCE * track.is_view_change),
            semantic_logit=None,
            motion_logit=self._compute_motion_logit(track, motion_features),
            is_infrared=track.is_infrared,
        )
        compute_logit = partial(compute_decision_logit, self._models)
        if _is_rigid(evidence, motion_features):
            return TrackScore(min(compute_logit(evidence), threshold - RIGID_MARGIN), features)
        if self._semantic.is_available:
            best_case = replace(evidence, semantic_logit=_get_best_semantic_logit(track, frame))
            if (best_logit := compute_logit(best_case)) <= threshold:
                evidence = min(evidence, best_case, key=compute_logit)
            elif self._poll_semantic_verifier(track, frame, regions, priority=best_logit):
                evidence = replace(evidence, semantic_logit=track.semantic_logit)
            else:
                return None
        return TrackScore(compute_logit(evidence), features, evidence)

    def _compute_motion_logit(self, track: Track, features: Features) -> float | None:
        with suppress(ModelError):
            model = self._models.get_temporal_model()
            return model.compute_motion_logit(HAZARDS[track.hazard], features)
        return None

    def _poll_semantic_verifier(
        self, track: Track, frame: Frame, regions: RegionFilter, priority: float
    ) -> bool:
        """Requests and collects the track's scores. Returns False while it waits for its first."""
        if not self._semantic.is_pending(track) and _is_semantic_score_due(track):
            track.start_semantic_request()
            hazard = None if track.is_view_change else track.hazard
            # A changed region may be a person beside a poster of a fire.
            has_context = not track.is_view_change
            priority = RESCORE_PRIORITY if track.semantic_scores else priority
            self._semantic.request_score(
                track, frame, track.box, regions, hazard, priority, has_context
            )
        if score := self._semantic.take_score(track):
            track.semantic_scores.append(score)
        return bool(track.semantic_scores) or not self._semantic.check_deadline(
            track, frame.t, MAX_SEMANTIC_WAIT_SECONDS
        )


def _get_best_semantic_logit(track: Track, frame: Frame) -> float:
    box_ratio = np.sqrt(compute_box_areas(track.box)) / max(frame.resolution_wh)
    logit = float(np.interp(box_ratio, PLAUSIBLE_BOX_RATIOS, PLAUSIBLE_SEMANTIC_LOGITS))
    return max(logit, track.semantic_logit or 0)


def _is_rigid(evidence: Evidence, features: Features) -> bool:
    """Whether the window shows one picture again and again, however much that looks like a fire."""
    return (
        features["detail_best_low"] < MAX_RIGID_RESIDUAL
        and (evidence.motion_logit or 0) < MAX_RIGID_MOTION_LOGIT
    )


def _is_semantic_score_due(track: Track) -> bool:
    """Once, and again when the track has changed, at a bounded rate within a verification."""
    previous, latest = track.semantic_observation, track.latest
    if previous is None or not track.semantic_scores:
        return True
    is_same_verification = previous.t >= track.status.verification_start_t
    window_ratio = RESCORE_WINDOW_RATIO if track.status.evidence else 1
    interval_seconds = window_ratio * track.thresholds.duration_seconds
    if is_same_verification and latest.t - previous.t < interval_seconds:
        return False
    difference = compute_crop_difference(previous.window_crop, latest.window_crop)
    return difference >= MIN_RESCORE_DIFFERENCE
