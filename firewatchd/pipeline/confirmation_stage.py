"""Scores a camera's verifying tracks, and applies the confirmation policy to all of them."""

from firewatchd.core.errors import ModelError
from firewatchd.core.frame import Frame
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.confirmation_policy import ConfirmationPolicy, TrackSummary
from firewatchd.pipeline.motion_features import MIN_OBSERVATION_COUNT
from firewatchd.pipeline.region_filter import RegionFilter
from firewatchd.pipeline.semantic_verifier import SemanticVerifier
from firewatchd.pipeline.track import Track
from firewatchd.pipeline.track_history import (
    MIN_WINDOW_COUNT,
    TIME_TOLERANCE_SECONDS,
    get_current_observations,
)
from firewatchd.pipeline.track_scorer import TrackScorer, TrainedScorer
from firewatchd.pipeline.track_status import TrackState

SCORE_INTERVAL_FACTOR = 2
"""A verifying track is scored at every second sample, since consecutive windows differ little."""


class ConfirmationStage:
    def __init__(
        self,
        parameters: ConfirmationParameters,
        models: ModelRegistry,
        semantic_verifier: SemanticVerifier,
        scorer: TrackScorer | None = None,
    ) -> None:
        """`scorer` replaces the trained one."""
        self._parameters, self._models, self._semantic = parameters, models, semantic_verifier
        self._scorer = scorer or TrainedScorer(models, semantic_verifier)

    def get_model_failure(self, t: float) -> str | None:
        """Returns a sentence about a failed model of this stage, even while no track needs it."""
        try:
            consequence = "Alarms depend on the engine's confidence alone"
            self._models.get_decision_model()
            consequence = "Tracks are decided without the temporal verifier"
            self._models.get_temporal_model()
            consequence = "Tracks are decided without the semantic verifier"
            self._semantic.check_model(t)
        except ModelError as error:
            return f"{str(error).rstrip('.')}. {consequence}."
        return None

    def update_track(
        self, track: Track, frame: Frame, regions: RegionFilter, window_seconds: float
    ) -> None:
        """Sets `track.status`, once all observations up to the newest `frame` are in."""
        policy = ConfirmationPolicy(self._parameters, track.thresholds)
        summary, score = summarize_track(track, frame.t, window_seconds), None
        if track.state is TrackState.VERIFYING and _is_score_due(track, summary):
            score = self._scorer.score_track(track, frame, regions, window_seconds)
        track.status = policy.compute_next_status(track.status, summary, score)


def _is_score_due(track: Track, summary: TrackSummary) -> bool:
    status = track.status
    if track.latest.t <= status.scored_t:
        return False
    if len(track.get_verification_observations()) < MIN_OBSERVATION_COUNT:
        return False
    interval_seconds = SCORE_INTERVAL_FACTOR * track.thresholds.sample_interval_seconds
    is_first_window = (
        summary.is_window_complete
        and status.scored_seconds < summary.window_seconds - TIME_TOLERANCE_SECONDS
    )
    return (
        is_first_window or summary.t - status.scored_t > interval_seconds - TIME_TOLERANCE_SECONDS
    )


def summarize_track(track: Track, t: float, window_seconds: float) -> TrackSummary:
    observations = get_current_observations(track)
    matched_times = [each.t for each in observations if each.is_matched]
    sample_count = window_seconds / track.thresholds.sample_interval_seconds
    required_count = min(MIN_OBSERVATION_COUNT + int(sample_count / 3), MIN_WINDOW_COUNT)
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
    )
