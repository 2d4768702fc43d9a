"""The transition function, driven by sequences of scores at a fixed interval."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.pipeline.confirmation_parameters import ConfirmationParameters
from firewatchd.pipeline.confirmation_policy import ConfirmationPolicy, TrackSummary
from firewatchd.pipeline.track_scorer import TrackScore
from firewatchd.pipeline.track_status import TrackFeatures, TrackState, TrackStatus

SUPPRESSED, VERIFYING, CONFIRMED = TrackState.SUPPRESSED, TrackState.VERIFYING, TrackState.CONFIRMED
PARAMETERS = ConfirmationParameters()
THRESHOLDS = PARAMETERS.get_thresholds("flame", "normal")
POLICY = ConfirmationPolicy(PARAMETERS, THRESHOLDS)
WINDOW_SECONDS, INTERVAL_SECONDS = 3.0, 0.25
STRONG = PARAMETERS.strong_margin + 1e-9
NEW_VERIFICATION = TrackStatus(VERIFYING, verification_start_t=0.0)


def create_summary(t, **changes):
    summary = TrackSummary(t, WINDOW_SECONDS, t >= WINDOW_SECONDS, t, t, 0.8, 0.3, 0.8)
    return replace(summary, **changes)


def create_score(margin, t):
    return TrackScore(THRESHOLDS.decision_logit + margin, TrackFeatures(t, 0.8, 0.3, 0.0))


def run_verification(get_margin, policy=POLICY, status=NEW_VERIFICATION):
    """Returns the state in which the verification ends, and its time."""
    for step in range(2, 1000):
        t = step * INTERVAL_SECONDS
        status = policy.compute_next_status(
            status, create_summary(t), create_score(get_margin(t), t)
        )
        if status.state is not VERIFYING:
            return status.state, t
    raise AssertionError("the verification did not end")


@pytest.mark.parametrize(
    ("margin", "expected_state", "expected_t"),
    [
        (100, CONFIRMED, WINDOW_SECONDS),
        (STRONG, CONFIRMED, WINDOW_SECONDS),
        (STRONG / 2, CONFIRMED, 2 * WINDOW_SECONDS),
        (STRONG / 4, CONFIRMED, 4 * WINDOW_SECONDS),
        (STRONG / 100, SUPPRESSED, PARAMETERS.max_verification_seconds),
        (-0.1, SUPPRESSED, PARAMETERS.timeout_factor * THRESHOLDS.duration_seconds),
        (-THRESHOLDS.reject_margin, SUPPRESSED, 2 * INTERVAL_SECONDS),
    ],
)
def test_constant_margin_sets_outcome_and_time(margin, expected_state, expected_t):
    state, t = run_verification(lambda t: margin)
    assert (state, t) == (expected_state, pytest.approx(expected_t, abs=INTERVAL_SECONDS))


@pytest.mark.parametrize(
    ("status", "changes", "expected_state"),
    [
        (TrackStatus(), {}, VERIFYING),
        (TrackStatus(), {"latest_confidence": 0.2}, SUPPRESSED),
        (TrackStatus(cooldown_end_t=101, rejected_confidence=0.8), {}, SUPPRESSED),
        (TrackStatus(cooldown_end_t=101, rejected_confidence=0.5), {}, VERIFYING),
        (TrackStatus(cooldown_end_t=90), {"latest_shape_change": 0.0}, SUPPRESSED),
        (TrackStatus(cooldown_end_t=60), {"latest_shape_change": 0.0}, VERIFYING),
        (TrackStatus(VERIFYING), {}, VERIFYING),
        (TrackStatus(CONFIRMED), {"last_matched_t": 96, "latest_confidence": 0}, CONFIRMED),
        (TrackStatus(CONFIRMED), {"last_matched_t": 94, "latest_confidence": 0}, SUPPRESSED),
    ],
)
def test_transitions_without_score(status, changes, expected_state):
    summary = create_summary(100, **changes)
    assert POLICY.compute_next_status(status, summary).state is expected_state


def test_one_extreme_score_does_not_confirm():
    assert run_verification(lambda t: 1000 if t == 3.5 else -0.2)[0] is SUPPRESSED


def test_prealarm_needs_a_positive_margin_and_part_of_the_window():
    def is_prealarm(margin, t):
        score = create_score(margin, t)
        status = POLICY.compute_next_status(NEW_VERIFICATION, create_summary(t), score)
        return status.prealarm_features is not None

    assert [is_prealarm(1, 2), is_prealarm(1, 0.5), is_prealarm(-0.1, 2)] == [True, False, False]


@given(st.integers(1, 1000), st.floats(0.1, 4))
def test_earlier_rejections_do_not_raise_the_required_evidence(rejection_count, margin):
    status = replace(NEW_VERIFICATION, rejection_count=rejection_count)
    assert run_verification(lambda t: margin, status=status) == run_verification(lambda t: margin)


@given(st.lists(st.floats(-4, 4), min_size=1, max_size=30))
def test_higher_sensitivity_never_confirms_later(margins):
    times = []
    for sensitivity in ("high", "normal", "low"):
        policy = ConfirmationPolicy(PARAMETERS, PARAMETERS.get_thresholds("flame", sensitivity))
        state, t = run_verification(lambda t: margins[int(t) % len(margins)], policy)
        times.append(t if state is CONFIRMED else float("inf"))
    assert times == sorted(times) and times[0] >= WINDOW_SECONDS
