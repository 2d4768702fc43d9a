"""What this node knows of one peer, from the peer's MQTT messages."""

import math
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from firewatchd.config.node import MAX_CAMERAS

HEARTBEAT_TIMEOUT_SECONDS = 13.0
"""One heartbeat interval, and 3 s for jitter."""
_MAX_PAYLOAD_BYTES = 16384


class PeerCameraHealth(Enum):
    MONITORED = auto()
    UNMONITORED = auto()
    UNKNOWN = auto()
    """No evidence either way yet, as while either node starts."""


class _Heartbeat(BaseModel):
    boot_id: str


class _CameraState(BaseModel):
    """The keys that the standby policy needs. The others are kept for the console."""

    model_config = ConfigDict(extra="allow")

    state: str
    alarm: bool
    prealarm: bool
    fault: bool
    fault_reason: str | None
    boot_id: str
    standby: bool = False


class PeerView:
    """Times are monotonic seconds. `started_at` begins the wait for the first heartbeat."""

    def __init__(self, node: str, started_at: float) -> None:
        self.node = node
        self._started_at = started_at
        self._heartbeat_at = -math.inf
        self._boot_id: str | None = None
        self._status: bytes | None = None
        self._cameras: dict[str, _CameraState] = {}

    def handle_message(
        self, leaf: str | None, camera: str | None, payload: bytes, is_retained: bool, now: float
    ) -> None:
        """Takes a message from one of the peer's topics. A malformed one proves nothing."""
        payload = payload[:_MAX_PAYLOAD_BYTES]
        if leaf == "status" and camera is None:
            self._status = payload
        elif leaf == "heartbeat" and camera is None and not is_retained:
            with suppress(ValidationError):
                self._boot_id = _Heartbeat.model_validate_json(payload).boot_id
                self._heartbeat_at = now
        elif leaf == "state" and camera is not None:
            self._cameras.pop(camera, None)
            if len(self._cameras) < 2 * MAX_CAMERAS:
                with suppress(ValidationError):
                    self._cameras[camera] = _CameraState.model_validate_json(payload)

    def forget_retained_state(self) -> None:
        """Call it on reconnecting: a topic may have been deleted meanwhile."""
        self._status, self._cameras = None, {}

    def get_loss_reason(self, now: float) -> str | None:
        """Returns why the peer counts as lost, or None."""
        if self._status not in (None, b"online"):
            return "it is offline"
        if now - max(self._heartbeat_at, self._started_at) <= HEARTBEAT_TIMEOUT_SECONDS:
            return None
        if self._boot_id is None:
            return "no heartbeat has arrived from it. Check its name and the broker's ACL"
        return f"it sent no heartbeat for {HEARTBEAT_TIMEOUT_SECONDS:g} s"

    def is_online(self, now: float) -> bool:
        has_fresh_heartbeat = now - self._heartbeat_at <= HEARTBEAT_TIMEOUT_SECONDS
        return self._status == b"online" and has_fresh_heartbeat

    def get_camera_health(self, camera: str, now: float) -> tuple[PeerCameraHealth, str]:
        """Returns whether the peer monitors `camera`, and the reason if it is not proven."""
        if loss_reason := self.get_loss_reason(now):
            return PeerCameraHealth.UNMONITORED, loss_reason
        state = self._cameras.get(camera)
        if state and state.fault and state.fault_reason != "starting":
            return PeerCameraHealth.UNMONITORED, f"its camera has a fault ({state.fault_reason})"
        if state and state.standby:
            return PeerCameraHealth.UNMONITORED, "its camera is on standby too"
        # A retained state from an earlier run says nothing about the process that is running.
        if not self.is_online(now) or not state or state.boot_id != self._boot_id:
            return PeerCameraHealth.UNKNOWN, "it reports no current state of this camera"
        if state.fault:
            return PeerCameraHealth.UNKNOWN, "its camera is starting"
        return PeerCameraHealth.MONITORED, ""

    def has_fire_indication(self, camera: str) -> bool:
        state = self._cameras.get(camera)
        return bool(state and (state.alarm or state.prealarm))

    def get_camera_states(self) -> dict[str, dict[str, Any]]:
        return {camera: state.model_dump() for camera, state in self._cameras.items()}
