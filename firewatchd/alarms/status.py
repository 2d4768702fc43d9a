"""Derives the published statuses from the cameras' alarm states."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from firewatchd.alarms.camera_state import CameraAlarmState
from firewatchd.alarms.payloads import CameraStatus, NodeStatus, State, format_timestamp
from firewatchd.alarms.snapshot import ActiveFault, CameraSnapshot
from firewatchd.config.secrets import redact_secrets

FAULTED_RESULT_MAX_AGE_SECONDS = 4.0
"""During a fault, a snapshot omits an older frame result: its boxes are no longer live."""
_STATE_PRIORITY = get_args(State)


class StatusTracker:
    """Holds the current statuses, and gives each change a timestamp and a sequence number."""

    def __init__(self, boot_id: str) -> None:
        self.cameras: dict[str, CameraStatus] = {}
        self.node: NodeStatus
        self.is_stopped = False
        self._boot_id = boot_id
        self._sequence_number = 0
        self._fields: dict[str | None, dict[str, Any]] = {}

    def update_camera(self, camera: CameraAlarmState) -> bool:
        """Returns whether the camera's status changed."""
        fields = _get_alarm_fields(camera) | _get_setting_fields(camera)
        fields |= _get_fault_fields(camera, self.cameras.get(camera.id), self.is_stopped)
        if self.is_stopped:
            fields |= {"alarm": bool(camera.latch), "prealarm": False, "test": False}
        fields["state"] = _get_state(fields)
        if fields == self._fields.get(camera.id):
            return False
        self.cameras[camera.id] = CameraStatus(**self._assign_sequence_number(camera.id, fields))
        return True

    def remove_camera(self, camera_id: str) -> bool:
        """Returns whether the camera had a status."""
        self._fields.pop(camera_id, None)
        return self.cameras.pop(camera_id, None) is not None

    def create_camera_snapshot(self, camera: CameraAlarmState, now: float) -> CameraSnapshot:
        status, address_source = self.cameras[camera.id], camera.config or camera.latch
        frame_age_seconds = now - camera.last_result_at
        max_age_seconds = FAULTED_RESULT_MAX_AGE_SECONDS if camera.faults.active_fault else math.inf
        return CameraSnapshot(
            status=status,
            config=camera.config,
            settings=camera.settings,
            modbus_address=address_source.modbus_address if address_source else None,
            standby_mode=camera.standby_mode,
            evidence_ids=camera.latch.event_ids if camera.latch else (),
            frame_result=camera.frame_result if frame_age_seconds < max_age_seconds else None,
            analyzed_frame_count=camera.analyzed_frame_count,
            frame_age_seconds=frame_age_seconds,
        )

    def update_node(self, faults: Mapping[str, ActiveFault], is_clock_synchronized: bool) -> None:
        fields = _get_node_fields(self.cameras, faults)
        fields["clock_synchronized"] = is_clock_synchronized
        if fields != self._fields.get(None):
            self.node = NodeStatus(**self._assign_sequence_number(None, fields))

    def _assign_sequence_number(self, key: str | None, fields: dict[str, Any]) -> dict[str, Any]:
        self._fields[key] = fields
        self._sequence_number += 1
        header = {"ts": format_timestamp(), "boot_id": self._boot_id, "seq": self._sequence_number}
        return fields | header


def _get_alarm_fields(camera: CameraAlarmState) -> dict[str, Any]:
    latch = camera.latch
    return {
        "alarm": bool(latch) or camera.is_test_active,
        "prealarm": camera.is_prealarm_active,
        "test": not latch and camera.is_test_active,
        "flame": bool(latch and "flame" in latch.hazards),
        "smoke": bool(latch and "smoke" in latch.hazards),
        "alarm_id": latch and latch.id,
        "alarm_since": latch and latch.since,
        "zone": latch and latch.zone,
        "acknowledged": bool(latch and latch.acknowledged_by),
        "acknowledged_by": latch and latch.acknowledged_by,
    }


def _get_setting_fields(camera: CameraAlarmState) -> dict[str, Any]:
    config, result = camera.config, camera.frame_result
    disable_timer, walk_test_timer = (
        camera.overrides.disable_timer,
        camera.overrides.walk_test_timer,
    )
    return {
        "name": config and config.name,
        "group": config.group if config else camera.latch and camera.latch.group,
        "mode": config.mode if config else "protect",
        "standby": camera.is_standby,
        "standby_for": config and config.standby_for,
        "disabled": bool(disable_timer),
        "disabled_until": disable_timer and format_timestamp(disable_timer.until),
        "disabled_reason": disable_timer and disable_timer.reason,
        "walk_test_until": walk_test_timer and format_timestamp(walk_test_timer.until),
        "permits": camera.overrides.list_permits(),
        "active_masks": camera.schedule.active_masks,
        "active_profiles": camera.schedule.active_profiles,
        "provider": camera.provider,
        "engine": result and result.engine,
        "engine_reason": redact_secrets(result.engine_reason) or None if result else None,
        "infrared": bool(result and result.infrared),
        "hazards": tuple(result.monitored_hazards) if result else (),
    }


def _get_fault_fields(
    camera: CameraAlarmState, previous_status: CameraStatus | None, is_stopped: bool
) -> dict[str, Any]:
    """A camera that cannot raise an alarm shows a fault, even if its health is good."""
    fault, since = camera.faults.active_fault, None
    if timer := camera.overrides.disable_timer:
        reason, detail = "disabled", f"disabled until {format_timestamp(timer.until)}."
    elif not (camera.config or camera.config_error):
        reason, detail = "removed", "no longer configured. Its alarm stays until it is reset."
    elif is_stopped:
        reason, detail = "stopped", "the daemon was stopped."
    elif fault:
        reason, detail, since = fault.reason, fault.detail, fault.since
    elif timer := camera.overrides.walk_test_timer:
        reason = "walk_test"
        detail = f"in a walk test until {format_timestamp(timer.until)}. A fire raises no alarm."
    elif camera.is_monitor_only:
        reason, detail = "monitor_only", "not protecting: with mode: monitor, no alarm is raised."
    else:
        return {"fault": False, "fault_reason": None, "fault_detail": None, "fault_since": None}
    if not since and previous_status and previous_status.fault_reason == reason:
        since = previous_status.fault_since
    since = since or format_timestamp()
    return {"fault": True, "fault_reason": reason, "fault_detail": detail, "fault_since": since}


def _get_state(fields: Mapping[str, Any]) -> str:
    if fields["alarm"]:
        return "alarm"
    match fields["fault_reason"]:
        case "disabled" | "starting" | "walk_test" as reason:
            return reason
        case "monitor_only":
            return "monitor"
        case None:
            return (
                "standby" if fields["standby"] else "prealarm" if fields["prealarm"] else "normal"
            )
    return "fault"


def _get_node_fields(
    cameras: Mapping[str, CameraStatus], faults: Mapping[str, ActiveFault]
) -> dict[str, Any]:
    statuses = cameras.values()
    camera_faults = [
        ActiveFault(str(each.fault_reason), f"{camera_id}: {each.fault_detail}", each.fault_since)
        for camera_id, each in cameras.items()
        if each.fault_since
    ]
    # A monitor-only camera is a permanent fault, which must not hide the reason of another.
    camera_faults.sort(key=lambda fault: fault.reason == "monitor_only")
    first_fault = next(iter([*faults.values(), *camera_faults]), None)
    states = {status.state for status in statuses} - {"standby"}
    states.add("fault" if faults else "normal")
    latched_statuses = [status for status in statuses if status.alarm_id]
    flags = ("alarm", "prealarm", "flame", "smoke")
    return {
        "state": min(states, key=_STATE_PRIORITY.index),
        **{flag: any(getattr(status, flag) for status in statuses) for flag in flags},
        "acknowledged": bool(latched_statuses)
        and all(status.acknowledged for status in latched_statuses),
        "fault": bool(first_fault),
        "fault_reason": first_fault and first_fault.reason,
        "fault_detail": first_fault and first_fault.detail,
        "fault_since": first_fault and first_fault.since,
        "provider": next((status.provider for status in statuses if status.provider), None),
        "cameras": len(statuses),
        "alarm_count": sum(status.alarm for status in statuses),
        "fault_count": len(camera_faults),
        "disabled_count": sum(status.disabled for status in statuses),
    }
