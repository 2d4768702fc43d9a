from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.capture.timestamps import (
    LIVE_TOLERANCE_SECONDS,
    MAX_FILE_GAP_SECONDS,
    TimestampNormalizer,
)
from firewatchd.core.backoff import Backoff

TIMESTAMPS = st.lists(st.none() | st.floats(-1e6, 1e6) | st.floats(0, 3), min_size=1, max_size=40)


@settings(derandomize=True, database=None, deadline=None)
@given(TIMESTAMPS, st.none() | st.floats(0, 2))
def test_keyframe_times_start_at_zero_and_increase_for_any_timestamps(timestamps, interval):
    normalizer = TimestampNormalizer()
    times = [
        normalizer.normalize_timestamp(timestamp, True, interval and index * interval)
        for index, timestamp in enumerate(timestamps)
    ]
    assert times[0] == 0
    assert all(0 < later - earlier <= MAX_FILE_GAP_SECONDS for earlier, later in pairwise(times))


def test_b_frames_keep_their_presentation_times():
    normalizer, expected = TimestampNormalizer(), [0, 0.3, 0.1, 0.2, 0.6, 0.4]
    times = [normalizer.normalize_timestamp(50 + t, t == 0, i / 10) for i, t in enumerate(expected)]
    assert times == pytest.approx(expected)


@pytest.mark.parametrize("step", [0, 0.01, -5, 3600])
def test_live_time_follows_arrival_time_when_the_timestamps_do_not(step):
    normalizer = TimestampNormalizer()
    for index in range(301):
        normalizer.normalize_timestamp(index * step, index % 10 == 0, arrival_time=0.2 * index)
    assert normalizer.latest_time == pytest.approx(60, abs=LIVE_TOLERANCE_SECONDS + 0.1)


@pytest.mark.parametrize(("speed", "expected_lag"), [(0.5, 50), (0.9999, 0), (1.1, 0)])
def test_lag_counts_a_slow_stream_and_not_clock_drift(speed, expected_lag):
    normalizer = TimestampNormalizer()
    for index in range(1001):
        normalizer.normalize_timestamp(speed * index / 10, True, arrival_time=index / 10)
    assert normalizer.lag_seconds == pytest.approx(expected_lag, rel=0.01, abs=1e-6)
    normalizer.start_connection()
    normalizer.normalize_timestamp(0, True, arrival_time=200)
    assert normalizer.lag_seconds < 0.2


def test_backoff_doubles_up_to_its_limit_and_resets():
    backoff = Backoff(1, 5)
    assert [backoff.next_delay() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.next_delay() == 1
