"""The alarm state of one camera."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from firewatchd.alarms.dry_run import DryRunRecorder
from firewatchd.alarms.evidence import get_evidence_references
from firewatchd.alarms.faults import CameraFaultTracker
from firewatchd.alarms.health_aggregator import (
    CameraFault,
    CameraHealthAggregator,
    list_required_components,
)
from firewatchd.alarms.journal.loader import OpenConditions
from firewatchd.alarms.overrides import CameraOverrides
from firewatchd.alarms.payloads import (
    Event,
    format_timestamp,
    generate_event_id,
    get_detection_fields,
)
from firewatchd.alarms.persisted_state import Latch, PersistedCameraState
from firewatchd.alarms.schedules import CameraSchedule
from firewatchd.alarms.snapshot import StandbyMode
from firewatchd.alarms.timers import Clocks
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import FrameResult, HazardDetection

LIVE_TEST_SECONDS = 10.0
PREALARM_HOLD_SECONDS = 3.0
"""A pre-alarm outlasts its detection by this long, so that an intermittent one is one event."""
MIN_DELIVERED_SECONDS = 10.0
"""`clear_after` leaves an alarm on the broker for at least this long, or for its own duration."""
STANDBY_DECISION_TIMEOUT_SECONDS = 30.0
"""A camera whose standby mode is still `pending` after this long is monitored."""

_KEYS_WITHOUT_RESTART = {
    *("name", "group", "mode", "clear_after", "modbus_address", "standby_for"),
    *("sensitivity", "hazards", "zones", "masks", "profiles"),
}


class CameraAlarmState:
    """Turns frame results, health reports, commands and elapsed time into events."""

    def __init__(
        self,
        camera_id: str,
        saved_state: PersistedCameraState,
        open_conditions: OpenConditions,
        clocks: Clocks,
        emit_event: Callable[[Event], None],
    ) -> None:
        self.id = camera_id
        self.config: CameraConfig | None = None
        """None if the camera was removed, or if `config_error` is set."""
        self.config_error: str | None = None
        self.latch = saved_state.latch
        self.standby_mode: StandbyMode = "active"
        self.frame_result: FrameResult | None = None
        self.analyzed_frame_count = 0
        self.last_result_at = clocks.get_monotonic_time()
        self.provider: str | None = None
        self.overrides = CameraOverrides(saved_state.get_timers(), clocks, self.emit_event)
        self.schedule = CameraSchedule(open_conditions.scheduled, self.emit_event)
        self.faults = CameraFaultTracker(open_conditions.faults, self.emit_event)
        self.dry_run = DryRunRecorder(self.emit_event)
        self._get_time = clocks.get_monotonic_time
        self._get_unix_time = clocks.get_unix_time
        self._emit_event = emit_event
        self._health = CameraHealthAggregator((), self._get_time())
        self._prealarm_ends_at = self._test_ends_at = self._pending_ends_at = -math.inf
        self._fire_free_since: float | None = None
        self._delivered_since: float | None = None

    @property
    def is_open(self) -> bool:
        """Whether the workers should analyze this camera."""
        return bool(self.config) and self.standby_mode in ("active", "refresh")

    @property
    def settings(self) -> CameraConfig | None:
        """`config` after profiles, schedules and permits. None unless the camera is open."""
        return self.schedule.settings if self.is_open else None

    @property
    def is_standby(self) -> bool:
        return self.standby_mode in ("standby", "refresh")

    @property
    def is_monitor_only(self) -> bool:
        return bool(self.config and self.config.mode == "monitor")

    @property
    def is_test_active(self) -> bool:
        return self._get_time() < self._test_ends_at

    @property
    def is_prealarm_active(self) -> bool:
        return self._get_time() < self._prealarm_ends_at and not self.overrides.suspends_alarms

    def get_persisted_state(self) -> PersistedCameraState:
        return PersistedCameraState.from_timers(self.latch, self.overrides.timers)

    def emit_event(self, event_type: str, **fields: Any) -> None:
        name = self.config.name if self.config else None
        self._emit_event(Event.create(event_type, self.id, camera_name=name, **fields))

    def apply_config(self, config: CameraConfig | None, config_error: str | None) -> None:
        previous_config = self.config
        self.config, self.config_error = config, config_error
        peer = config.standby_for if config else None
        if peer != (previous_config.standby_for if previous_config else None):
            self.set_standby_mode("pending" if peer else "active")
        if _get_restart_key(config) != _get_restart_key(previous_config):
            self._restart_health()
        if config:
            self._update_latch(modbus_address=config.modbus_address, group=config.group)
            for permit in self.overrides.list_permits():
                if permit.mask not in config.masks:
                    self.overrides.end_permit(permit.mask, "reload")
        self._update_fault()

    def apply_schedule(self, node_config: NodeConfig, is_clock_synchronized: bool) -> None:
        masks = frozenset(permit.mask for permit in self.overrides.list_permits())
        unix_time = self._get_unix_time()
        self.schedule.update(node_config, self.config, masks, unix_time, is_clock_synchronized)

    def set_standby_mode(self, mode: StandbyMode) -> None:
        was_open, self.standby_mode = self.is_open, mode
        self._pending_ends_at = self._get_time() + STANDBY_DECISION_TIMEOUT_SECONDS
        if not (was_open and self.is_open):
            self._restart_health()
        self._update_fault()

    def handle_health(self, reports: Iterable[ComponentHealth]) -> bool:
        """Returns whether the camera's fault changed."""
        now, previous_fault = self._get_time(), self.faults.active_fault
        self._health.update(reports, now)
        if not self._health.is_proven_healthy(now):
            self._fire_free_since = None
        self._update_fault()
        return self.faults.active_fault != previous_fault

    def handle_frame_result(self, result: FrameResult) -> None:
        """Handles the detections in `result` whatever the camera's health, then its reports."""
        now = self._get_time()
        self.frame_result, self.last_result_at = result, now
        self.analyzed_frame_count += 1
        is_suspended = self.overrides.suspends_alarms
        if self.overrides.walk_test_timer:
            self.dry_run.record_walk_test_result(result, now)
        elif not is_suspended and self.is_monitor_only:
            self.dry_run.record_monitor_result(result, now)
        elif not is_suspended:
            self._handle_detections(result, now)
        self.handle_health([ComponentHealth.ok(Component.ANALYSIS_WORKER), *result.health])
        if is_suspended or not self._is_proven_fire_free(result, now):
            self._fire_free_since = None
        elif self._fire_free_since is None:
            self._fire_free_since = now
        else:
            self._apply_clear_after(now - self._fire_free_since, now)

    def handle_tick(self, elapsed_seconds: float, is_alarm_delivered: bool) -> None:
        """Applies timeouts. `is_alarm_delivered`: whether the broker has the latched alarm."""
        now = self._get_time()
        self.overrides.end_expired()
        if self.standby_mode == "pending" and now >= self._pending_ends_at:
            self.set_standby_mode("active")
        self._update_fault()
        if not (self.latch and is_alarm_delivered):
            self._delivered_since = None
        elif self._delivered_since is None:
            self._delivered_since = now
        if self._health.get_fault(now) or self.overrides.suspends_alarms:
            self._fire_free_since = None
        elif self.is_monitor_only:
            self.dry_run.add_monitored_time(elapsed_seconds)

    def reset_alarm(self, sender: str) -> None:
        if self.latch:
            self.emit_event("reset", alarm_id=self.latch.id, sender=sender)
        elif self.is_test_active:
            self.emit_event("reset", test=True, sender=sender)
        self.latch, self._test_ends_at = None, -math.inf

    def acknowledge_alarm(self, sender: str) -> None:
        if self.latch and not self.latch.acknowledged_by:
            self._update_latch(acknowledged_by=sender)
            self.emit_event("acknowledge", alarm_id=self.latch.id, sender=sender)

    def start_test(self, is_live: bool, sender: str) -> None:
        if is_live:
            self._test_ends_at = self._get_time() + LIVE_TEST_SECONDS
        self.emit_event("test", test=True, live=is_live, sender=sender)

    def accept_view(self, sender: str) -> None:
        self._health.accept_view()
        self.emit_event("accept_view", sender=sender)

    def adopt_latch(self, latch: Latch, detail: str) -> None:
        self._set_latch(latch)
        hazard = latch.hazards[0] if latch.hazards else None
        self.emit_event(
            "alarm_adopted", alarm_id=latch.id, hazard=hazard, zone=latch.zone, detail=detail
        )

    def _set_latch(self, latch: Latch) -> None:
        self.latch, self._prealarm_ends_at = latch, -math.inf
        self._update_latch(active_masks=self.schedule.active_masks)
        self._fire_free_since = self._delivered_since = None
        if self.config:
            self._update_latch(modbus_address=self.config.modbus_address, group=self.config.group)

    def _update_latch(self, **fields: Any) -> None:
        if self.latch:
            self.latch = self.latch.model_copy(update=fields)

    def _restart_health(self) -> None:
        has_substream = bool(self.config and self.config.substream)
        self._health.restart(list_required_components(has_substream), self._get_time())
        self.frame_result = self._fire_free_since = None

    def _update_fault(self) -> None:
        fault = None
        if self.config_error:
            fault = CameraFault("invalid_config", self.config_error)
        elif self.config and not self.is_standby:
            fault = self._health.get_fault(self._get_time())
        self.faults.set_fault(fault, self._get_time())

    def _handle_detections(self, result: FrameResult, now: float) -> None:
        detections = sorted(
            result.detections, key=lambda each: (each.hazard != "flame", -each.confidence)
        )
        for detection in detections:
            if detection.stage == "alarm":
                self._raise_alarm(detection, result)
        if detections and not self.latch:
            if not self.is_prealarm_active:
                self.emit_event("prealarm", **get_detection_fields(detections[0], result))
            self._prealarm_ends_at = now + PREALARM_HOLD_SECONDS

    def _raise_alarm(self, detection: HazardDetection, result: FrameResult) -> None:
        """Latches an alarm, or escalates the latched one for a new hazard or a new zone."""
        latch, hazard, zone = self.latch, detection.hazard, detection.zone
        is_new_zone = not latch or zone not in (latch.zone, *latch.other_zones)
        if latch and hazard in latch.hazards and not is_new_zone:
            return
        event_id, timestamp = generate_event_id(), format_timestamp()
        fields = get_detection_fields(detection, result) | get_evidence_references(event_id)
        if not latch:
            self._set_latch(Latch(id=event_id, hazards=(hazard,), zone=zone, since=timestamp))
            self.emit_event("alarm", id=event_id, ts=timestamp, **fields)
            return
        self._update_latch(
            hazards=tuple(dict.fromkeys((*latch.hazards, hazard))),
            other_zones=(*latch.other_zones, zone) if is_new_zone else latch.other_zones,
            escalation_ids=(*latch.escalation_ids, event_id),
            acknowledged_by=None,
        )
        self._delivered_since = None
        self.emit_event("escalation", id=event_id, alarm_id=latch.id, **fields)

    def _is_proven_fire_free(self, result: FrameResult, now: float) -> bool:
        """Whether `result` would show the latched fire if it still burned, and does not."""
        return bool(
            self.latch
            and not result.detections
            and set(self.latch.hazards) <= set(result.monitored_hazards)
            and set(self.schedule.active_masks) <= set(self.latch.active_masks)
            and self._health.is_proven_healthy(now)
        )

    def _apply_clear_after(self, fire_free_seconds: float, now: float) -> None:
        clear_after = self.config.clear_after if self.config else None
        if not (self.latch and clear_after) or self._delivered_since is None:
            return
        is_delivered = now - self._delivered_since >= min(clear_after, MIN_DELIVERED_SECONDS)
        if is_delivered and fire_free_seconds >= clear_after:
            self.reset_alarm("clear_after")


def _get_restart_key(config: CameraConfig | None) -> dict[str, Any] | None:
    """Returns the settings whose change restarts the camera's streams or pipeline."""
    if config is None:
        return None
    return {key: value for key, value in config if key not in _KEYS_WITHOUT_RESTART}
