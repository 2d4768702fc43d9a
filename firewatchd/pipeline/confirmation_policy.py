"""The state machine of a track: one pure transition function.

A verifying track integrates its margin, the score's logit less the decision threshold, over time.
It is confirmed once it has lasted for the window, and the integral reaches `strong_margin` times
the window. A strong score therefore confirms after one window, and a weak one in proportion later.
"""

from dataclasses import dataclass, replace

from firewatchd.pipeline.confirmation_parameters import (
    ConfirmationParameters,
    ConfirmationThresholds,
)
from firewatchd.pipeline.track_scorer import TrackScore
from firewatchd.pipeline.track_status import TrackState, TrackStatus


@dataclass(frozen=True, slots=True)
class TrackSummary:
    """What the policy reads of a track at the stream time `t`."""

    t: float
    window_seconds: float
    """The least time over which the track is confirmed."""
    is_window_complete: bool
    """Whether the track has lasted for `window_seconds`, with enough matched observations."""
    last_matched_t: float
    latest_t: float
    """The time of the newest observation."""
    latest_confidence: float
    latest_shape_change: float | None
    max_confidence: float


@dataclass(frozen=True, slots=True)
class ConfirmationPolicy:
    parameters: ConfirmationParameters
    thresholds: ConfirmationThresholds

    def compute_next_status(
        self,
        status: TrackStatus,
        summary: TrackSummary,
        score: TrackScore | None = None,
    ) -> TrackStatus:
        """Returns the track's next status.

        Args:
            status: The current status.
            summary: The track now.
            score: Read only in the state VERIFYING. None leaves that state as it is.
        """
        if status.state is TrackState.VERIFYING:
            return self._apply_score(status, summary, score) if score else status
        if status.state is TrackState.CONFIRMED:
            if summary.t - summary.last_matched_t <= self.parameters.lost_seconds:
                return status
            status = replace(status, state=TrackState.SUPPRESSED, confirmed_features=None)
        if self._is_verification_due(status, summary):
            return replace(status, state=TrackState.VERIFYING, verification_start_t=summary.t)
        return status

    def _is_verification_due(self, status: TrackStatus, summary: TrackSummary) -> bool:
        parameters, thresholds = self.parameters, self.thresholds
        if summary.latest_confidence < thresholds.activation_threshold:
            return False
        shape_change = summary.latest_shape_change
        if shape_change is not None and shape_change < thresholds.static_shape_change:
            return summary.latest_t >= status.cooldown_end_t + parameters.static_cooldown_seconds
        raised_confidence = status.rejected_confidence + parameters.cooldown_confidence_gain
        return (
            summary.latest_t >= status.cooldown_end_t
            or summary.latest_confidence > raised_confidence
        )

    def _apply_score(
        self, status: TrackStatus, summary: TrackSummary, score: TrackScore
    ) -> TrackStatus:
        parameters, window_seconds = self.parameters, summary.window_seconds
        margin = score.logit - self.thresholds.decision_logit
        if margin <= -self.thresholds.reject_margin:
            return self._reject(status, summary)
        required = parameters.strong_margin * window_seconds

        # The lookback lengthens the observed time faster than the stream time passes.
        duration_seconds = score.features.duration_seconds
        elapsed_seconds = duration_seconds - status.scored_seconds
        if status.scored_t >= status.verification_start_t:
            elapsed_seconds = max(elapsed_seconds, summary.t - status.scored_t)
        bounded_margin = min(margin, parameters.max_margin_ratio * parameters.strong_margin)
        added_evidence = bounded_margin * min(elapsed_seconds, window_seconds)
        evidence = min(max(status.evidence + added_evidence, 0), required)
        has_lasted = duration_seconds >= parameters.prealarm_ratio * window_seconds
        status = replace(
            status,
            scored_t=summary.t,
            scored_seconds=duration_seconds,
            evidence=evidence,
            prealarm_features=score.features if margin > 0 and has_lasted else None,
        )
        if evidence == required and summary.is_window_complete:
            return self._confirm(status, summary, score)
        timeout_seconds = parameters.timeout_factor * self.thresholds.duration_seconds
        if evidence or margin > 0:
            timeout_seconds = parameters.max_verification_seconds
        has_timed_out = summary.t - status.verification_start_t > timeout_seconds
        return self._reject(status, summary) if has_timed_out else status

    def _confirm(
        self, status: TrackStatus, summary: TrackSummary, score: TrackScore
    ) -> TrackStatus:
        return replace(
            status,
            state=TrackState.CONFIRMED,
            evidence=0.0,
            scored_seconds=0.0,
            prealarm_features=None,
            fire_start_t=min(summary.t - summary.window_seconds, status.verification_start_t),
            confirmed_features=score.features,
        )

    def _reject(self, status: TrackStatus, summary: TrackSummary) -> TrackStatus:
        cooldown_seconds = min(
            self.parameters.initial_cooldown_seconds * 2 ** min(status.rejection_count, 32),
            self.parameters.max_cooldown_seconds,
        )
        return replace(
            status,
            state=TrackState.SUPPRESSED,
            evidence=0.0,
            scored_seconds=0.0,
            prealarm_features=None,
            rejection_count=status.rejection_count + 1,
            cooldown_end_t=summary.t + cooldown_seconds,
            rejected_confidence=summary.max_confidence,
        )
