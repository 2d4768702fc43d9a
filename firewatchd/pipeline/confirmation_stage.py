"""Applies the temporal verifier, the confirmer and the confirmation policy to a camera's tracks."""

import numpy as np

from firewatchd.core.detections import FLAME, compute_box_areas
from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Pixels
from firewatchd.core.results import EngineName
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.confirmation_policy import ConfirmationPolicy, TrackSummary
from firewatchd.pipeline.motion_features import MIN_OBSERVATION_COUNT
from firewatchd.pipeline.temporal_verifier import TemporalVerifier
from firewatchd.pipeline.track import CandidateSource, Track
from firewatchd.pipeline.track_status import TrackFeatures, TrackState
from firewatchd.pipeline.trained_verifier import (
    MIN_WINDOW_COUNT,
    TIME_TOLERANCE_SECONDS,
    TrainedVerifier,
    get_current_observations,
)

CONFIRMER_CROP_COUNT = 6
SCORE_INTERVAL_FACTOR = 2
"""A verifying track is scored at every second sample, since consecutive windows differ little."""


class ConfirmationStage:
    def __init__(
        self,
        parameters: ConfirmationParameters,
        models: ModelRegistry,
        verifier: TemporalVerifier | None = None,
        use_confirmer: bool = True,
    ) -> None:
        """`verifier` replaces the trained one. `use_confirmer` is the camera's `verify`."""
        self._parameters, self._models = parameters, models
        self._verifier = verifier or TrainedVerifier(models)
        self._use_confirmer = use_confirmer and parameters.use_confirmer
        self._failed_crop: Pixels | None = None
        """An input on which the confirmer failed. Its fault lasts until that input succeeds."""

    def get_model_failure(self, engine: EngineName) -> str | None:
        """Returns a sentence about a failed model of this stage, even while no track needs it."""
        try:
            consequence = "Alarms depend on the engine's confidence alone"
            if isinstance(self._verifier, TrainedVerifier):
                self._models.get_temporal_model()
            consequence = "Flames alarm without the confirmer"
            if self._use_confirmer and engine == "detector":
                confirmer = self._models.get_confirmer()
                if self._failed_crop is not None:
                    confirmer.score_crops([self._failed_crop])
                    self._failed_crop = None
        except ModelError as error:
            return f"{str(error).rstrip('.')}. {consequence}."
        return None

    def update_track(self, track: Track, t: float, window_seconds: float) -> None:
        """Sets `track.status`, once all observations up to the stream time `t` are in."""
        policy = ConfirmationPolicy(self._parameters, track.thresholds)
        summary, score = _summarize_track(track, t, window_seconds), None
        if track.state is TrackState.VERIFYING and _is_score_due(track, summary):
            score = self._verifier.score_track(track, window_seconds)
        status = policy.compute_next_status(track.status, summary, score)
        if score and status.state is TrackState.CONFIRMED and self._is_refused(track):
            status = policy.compute_next_status(track.status, summary, score, is_refused=True)
        track.status = status

    def get_reported_features(self, track: Track) -> TrackFeatures | None:
        """Returns the features of a confirmed track or of a pre-alarm, and None for any other."""
        return track.status.confirmed_features or track.status.prealarm_features

    def _is_refused(self, track: Track) -> bool:
        """Runs the confirmer. It knows flames in color; no single frame decides anything else."""
        if not (
            self._use_confirmer
            and (track.hazard, track.source) == (FLAME, CandidateSource.ENGINE)
            and track.engine == "detector"
            and not track.is_infrared
        ):
            return False
        crops = [each.crop for each in track.observations if each.crop is not None]
        try:
            logits = self._models.get_confirmer().score_crops(crops[-CONFIRMER_CROP_COUNT:])
        except ModelError:
            self._failed_crop = crops[-1]
            return False
        return bool(logits[:, FLAME].mean() < 0)


def _is_score_due(track: Track, summary: TrackSummary) -> bool:
    status = track.status
    if track.latest.t <= status.scored_t:
        return False
    if len(track.get_verification_observations()) < MIN_OBSERVATION_COUNT:
        return False
    interval_seconds = SCORE_INTERVAL_FACTOR * track.thresholds.sample_interval_seconds
    is_first_window = summary.is_window_complete and status.evidence is None
    return (
        is_first_window or summary.t - status.scored_t > interval_seconds - TIME_TOLERANCE_SECONDS
    )


def _summarize_track(track: Track, t: float, window_seconds: float) -> TrackSummary:
    observations = get_current_observations(track)
    matched_times = [each.t for each in observations if each.is_matched]
    sample_count = window_seconds / track.thresholds.sample_interval_seconds
    required_count = min(MIN_OBSERVATION_COUNT + int(sample_count / 3), MIN_WINDOW_COUNT)
    recent_boxes = np.array([each.box for each in observations[-MIN_WINDOW_COUNT:]])
    return TrackSummary(
        t=t,
        window_seconds=window_seconds,
        is_window_complete=(
            len(matched_times) >= required_count
            and matched_times[-1] - matched_times[0] >= window_seconds - TIME_TOLERANCE_SECONDS
        ),
        last_matched_t=track.last_matched_t,
        latest_t=track.latest.t,
        latest_confidence=track.latest.confidence,
        latest_shape_change=track.latest.shape_change,
        max_confidence=max(each.confidence for each in track.observations),
        box_area=float(np.sort(compute_box_areas(recent_boxes))[len(recent_boxes) // 2]),
    )
