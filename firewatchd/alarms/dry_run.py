"""Records detections that must not reach the alarm outputs: `mode: monitor` and walk tests."""

import math
from collections import defaultdict
from collections.abc import Callable

from firewatchd.alarms.evidence import get_evidence_references
from firewatchd.alarms.payloads import generate_event_id, get_detection_fields
from firewatchd.core.results import FrameResult, HazardDetection

EPISODE_GAP_SECONDS = {"monitor_prealarm": 5.0, "monitor_alarm": 30.0, "walk_test_alarm": 10.0}
"""By event type: a detection counts as new after this long without one."""
IMAGE_INTERVAL_SECONDS = 60.0
"""Every candidate and pre-alarm is counted, but only one of each in this time has an event."""


class DryRunRecorder:
    """Calls `emit_event(type, **fields)` in place of latching an alarm. `now` is monotonic."""

    def __init__(self, emit_event: Callable[..., None]) -> None:
        self._counters: dict[str, float] = defaultdict(float)
        self._emit_event = emit_event
        self._last_detected_at: dict[tuple[str | None, ...], float] = {}
        self._last_event_at: dict[str, float] = {}

    def add_monitored_time(self, seconds: float) -> None:
        self._counters["seconds"] += seconds

    def take_counters(self) -> dict[str, float]:
        """Returns the increments of the monitor statistics since the last call, by name."""
        counters, self._counters = self._counters, defaultdict(float)
        return counters

    def record_walk_test_result(self, result: FrameResult, now: float) -> None:
        """Emits one event for each test fire, by hazard and zone."""
        for detection in result.detections:
            key = (detection.hazard, detection.zone)
            if detection.stage == "alarm" and self._starts_episode("walk_test_alarm", now, *key):
                self._emit_detection("walk_test_alarm", detection, result, has_clip=True)

    def record_monitor_result(self, result: FrameResult, now: float) -> None:
        for candidate in result.new_candidates:
            self._counters["candidates"] += 1
            self._emit_rate_limited("monitor_candidate", candidate, result, now)
        if not result.detections:
            return
        detection = max(
            result.detections, key=lambda each: (each.stage == "alarm", each.confidence)
        )
        is_new = self._starts_episode("monitor_prealarm", now)
        if detection.stage == "prealarm" and is_new:
            self._counters["prealarms"] += 1
            self._emit_rate_limited("monitor_prealarm", detection, result, now)
        elif detection.stage == "alarm" and self._starts_episode("monitor_alarm", now):
            self._counters["alarms"] += 1
            self._emit_detection("monitor_alarm", detection, result, has_clip=True)

    def _starts_episode(self, event_type: str, now: float, *key: str | None) -> bool:
        """Records a detection, and returns whether it is the first of its episode."""
        previous_at = self._last_detected_at.get((event_type, *key), -math.inf)
        self._last_detected_at[event_type, *key] = now
        return now - previous_at > EPISODE_GAP_SECONDS[event_type]

    def _emit_rate_limited(
        self, event_type: str, detection: HazardDetection, result: FrameResult, now: float
    ) -> None:
        if now - self._last_event_at.get(event_type, -math.inf) >= IMAGE_INTERVAL_SECONDS:
            self._last_event_at[event_type] = now
            self._emit_detection(event_type, detection, result, has_clip=False)

    def _emit_detection(
        self, event_type: str, detection: HazardDetection, result: FrameResult, has_clip: bool
    ) -> None:
        event_id = generate_event_id()
        references = get_evidence_references(event_id)
        if not has_clip:
            del references["clip"]
        fields = get_detection_fields(detection, result)
        self._emit_event(event_type, id=event_id, **fields, **references)
