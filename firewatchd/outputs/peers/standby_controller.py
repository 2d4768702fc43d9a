"""Applies the standby policy to this node's `standby_for` cameras."""

from collections.abc import Callable

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.snapshot import CameraSnapshot
from firewatchd.core.health import Component, HealthStatus
from firewatchd.outputs.peers.peer_view import PeerCameraHealth, PeerView
from firewatchd.outputs.peers.standby_policy import (
    REFRESH_TIMEOUT_SECONDS,
    StandbyInputs,
    StandbyState,
    compute_next_state,
)

MIN_REFRESH_SECONDS = 5.0
"""A refresh stays open this long after its first good image, so that the view gets saved."""
ACCEPT_VIEW_SECONDS = 45.0
"""An active camera adopts the current view once its peer has been healthy on it for this long."""


class StandbyCamera:
    """`accept_view(camera_id)` makes the camera's current image its reference view."""

    def __init__(
        self, node_state: NodeState, camera_id: str, accept_view: Callable[[str], None]
    ) -> None:
        self._node_state, self._camera_id, self._accept_view = node_state, camera_id, accept_view
        self.state = StandbyState("pending", node_state.clock())
        self._checked_frame_count = 0
        self._image_ok_since: float | None = None
        self._has_accepted_view = False

    def update_mode(
        self, camera: CameraSnapshot, peer: PeerView, is_broker_lost: bool, may_refresh: bool
    ) -> None:
        now = self._node_state.clock()
        peer_health, reason = peer.get_camera_health(self._camera_id, now)
        if is_broker_lost:
            peer_health, reason = PeerCameraHealth.UNMONITORED, "the broker is unreachable"
        self._check_reference_view(camera, now)
        has_own_indication = camera.status.alarm or camera.status.prealarm
        image_ok_seconds = now - (self._image_ok_since or now)
        inputs = StandbyInputs(
            peer_health,
            has_fire_indication=has_own_indication or peer.has_fire_indication(self._camera_id),
            may_refresh=may_refresh,
            is_refresh_complete=image_ok_seconds >= MIN_REFRESH_SECONDS,
            has_latched_alarm=camera.status.alarm_id is not None,
        )
        previous_mode, self.state = self.state.mode, compute_next_state(self.state, inputs, now)
        if self.state.mode != previous_mode:
            self._record_transition(previous_mode, peer.node, reason)
            self._image_ok_since, self._has_accepted_view = None, False
        if self.state.mode != camera.standby_mode:
            self._node_state.set_standby_mode(self._camera_id, self.state.mode)

    def _check_reference_view(self, camera: CameraSnapshot, now: float) -> None:
        """Replaces a reference that disagrees with an image that the peer reports as healthy."""
        if not camera.frame_result or camera.analyzed_frame_count == self._checked_frame_count:
            return
        self._checked_frame_count = camera.analyzed_frame_count
        peer_healthy_seconds = now - (self.state.peer_healthy_since or now)
        if self.state.mode != "refresh" and peer_healthy_seconds < ACCEPT_VIEW_SECONDS:
            self._has_accepted_view = False
            return
        for report in camera.frame_result.health:
            if report.component is not Component.IMAGE_QUALITY:
                continue
            if report.status is HealthStatus.OK:
                self._image_ok_since = self._image_ok_since or now
            elif report.status is not HealthStatus.UNKNOWN and not self._has_accepted_view:
                self._image_ok_since, self._has_accepted_view = None, True
                self._accept_view(self._camera_id)

    def _record_transition(self, previous_mode: str, peer: str, reason: str) -> None:
        record_event = self._node_state.record_event
        if self.state.mode == "active":
            detail = f"{peer} is not known to monitor this camera: {reason}."
            if not reason:
                detail = "this node has a latched alarm on this camera."
            record_event("takeover", self._camera_id, peer=peer, detail=detail)
        elif previous_mode == "active":
            record_event("handback", self._camera_id, peer=peer)
        elif previous_mode == "refresh" and self._image_ok_since is None:
            detail = (
                f"this node got no usable image within {REFRESH_TIMEOUT_SECONDS:g} s, so a "
                f"takeover from {peer} would fail. Run firewatchd doctor."
            )
            record_event("standby_check_failed", self._camera_id, peer=peer, detail=detail)
