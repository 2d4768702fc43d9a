import pytest

from firewatchd.alarms.health_aggregator import CameraHealthAggregator, list_required_components
from firewatchd.core.health import Component, ComponentHealth

REQUIRED = list_required_components(has_substream=True)
COVERED = ComponentHealth.failed(Component.IMAGE_QUALITY, "covered", "covered.")
TOO_DARK = ComponentHealth.failed(Component.IMAGE_QUALITY, "too_dark", "too dark.")
STREAM_LOST = ComponentHealth.failed(Component.MAIN_STREAM, "no_frames", "lost.")


class Timeline:
    def __init__(self):
        self.now = 0.0
        self.aggregator = CameraHealthAggregator(REQUIRED, self.now)

    def run(self, seconds, *failures, silent=()):
        """Reports each second: `failures`, nothing for `silent`, else OK. Returns the reasons."""
        reports = {each: ComponentHealth.ok(each) for each in REQUIRED if each not in silent}
        reports |= {failure.component: failure for failure in failures}
        reasons = []
        for _ in range(seconds):
            self.now += 1
            self.aggregator.update(reports.values(), self.now)
            fault = self.aggregator.get_fault(self.now)
            reasons.append(fault and fault.reason)
        return reasons


@pytest.fixture
def healthy():
    timeline = Timeline()
    assert timeline.run(1) == [None]
    return timeline


@pytest.mark.parametrize("component", sorted(REQUIRED))
def test_component_that_never_reports_is_a_fault(component):
    reasons = Timeline().run(61, silent=[component])
    assert set(reasons[:59]) == {"starting"}
    assert reasons[-1] not in (None, "starting")


@pytest.mark.parametrize(
    ("component", "timeout_seconds", "expected_reason"),
    [
        (Component.MAIN_STREAM, 15, "no_frames"),
        (Component.SUBSTREAM, 15, "no_frames"),
        (Component.ANALYSIS_WORKER, 8, "worker_failed"),
        (Component.INFERENCE, 15, "overload"),
        (Component.IMAGE_QUALITY, 15, "overload"),
        (Component.SELF_TEST, 150, "model_failed"),
    ],
)
def test_stale_report_is_a_fault(healthy, component, timeout_seconds, expected_reason):
    reasons = healthy.run(timeout_seconds + 1, silent=[component])
    assert reasons == [None] * timeout_seconds + [expected_reason]


def test_image_fault_needs_30_seconds_and_recovery_needs_5(healthy):
    assert healthy.run(31, COVERED) == [None] * 30 + ["covered"]
    assert healthy.run(6) == ["covered"] * 5 + [None]


def test_brief_obstructions_are_no_fault_but_are_not_proven_monitoring(healthy):
    for _ in range(5):
        assert healthy.run(10, COVERED) == [None] * 10
        assert not healthy.aggregator.is_proven_healthy(healthy.now)
        assert healthy.run(20) == [None] * 20


def test_image_fault_from_the_start_is_immediate():
    assert Timeline().run(1, COVERED) == ["covered"]


def test_image_fault_after_a_pipeline_restart_is_immediate(healthy):
    assert healthy.run(1, ComponentHealth.unknown(Component.IMAGE_QUALITY)) == ["starting"]
    assert healthy.run(1, COVERED) == ["covered"]


@pytest.mark.parametrize("bad_seconds", [26, 20])
def test_intermittent_blackout_becomes_a_steady_fault(healthy, bad_seconds):
    reasons = []
    for _ in range(10):
        reasons += healthy.run(bad_seconds, TOO_DARK) + healthy.run(28 - bad_seconds)
    assert reasons.index("too_dark") < 40
    assert set(reasons[110:]) == {"too_dark"}


def test_alternating_image_reasons_are_one_fault():
    timeline = Timeline()
    reasons = [timeline.run(2, failure)[-1] for failure in (COVERED, TOO_DARK) * 10]
    assert set(reasons) == {"covered"}
    assert timeline.run(11, TOO_DARK)[-1] == "too_dark"


def test_accept_view_ends_an_image_fault_at_the_next_good_frame():
    timeline = Timeline()
    timeline.run(1, COVERED)
    timeline.aggregator.accept_view()
    assert timeline.run(1) == [None]


def test_cause_has_priority_and_no_report_overwrites_another(healthy):
    overload = ComponentHealth.failed(Component.SCHEDULING, "overload", "slow.")
    degraded = ComponentHealth.degraded(Component.MAIN_STREAM, "stream_delayed", "late.")
    assert healthy.run(1, overload, STREAM_LOST) == ["no_frames"]
    assert healthy.run(1, overload, degraded) == ["overload"]
    assert healthy.run(1, degraded) == ["stream_delayed"]


def test_unknown_does_not_end_a_failure(healthy):
    healthy.run(1, STREAM_LOST)
    assert healthy.run(1, ComponentHealth.unknown(Component.MAIN_STREAM)) == ["no_frames"]


def test_recovering_stream_causes_no_second_fault(healthy):
    pipeline_components = (Component.INFERENCE, Component.IMAGE_QUALITY)
    reasons = healthy.run(100, STREAM_LOST, silent=pipeline_components)
    reasons += healthy.run(5, silent=pipeline_components)
    assert (set(reasons), healthy.run(1)) == ({"no_frames"}, [None])
