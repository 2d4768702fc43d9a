"""Decides when a standby camera is open. In doubt it monitors: two monitors do no harm."""

from dataclasses import dataclass, replace
from typing import Literal

from firewatchd.outputs.peers.peer_view import HEARTBEAT_TIMEOUT_SECONDS, PeerCameraHealth

HANDBACK_SECONDS = 60.0
REFRESH_INTERVAL_SECONDS = 3600.0
REFRESH_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class StandbyState:
    """Times are monotonic seconds."""

    mode: Literal["pending", "standby", "refresh", "active"]
    entered_at: float
    peer_healthy_since: float | None = None
    refresh_due_at: float = 0.0


@dataclass(frozen=True, slots=True)
class StandbyInputs:
    peer_health: PeerCameraHealth
    has_fire_indication: bool = False
    """Either node has an alarm or a pre-alarm on this camera."""
    may_refresh: bool = False
    """No other camera of this node is refreshing its reference view."""
    is_refresh_complete: bool = False
    has_latched_alarm: bool = False
    """This node has an alarm on this camera. `clear_after` can end it only while monitoring."""


def compute_next_state(state: StandbyState, inputs: StandbyInputs, now: float) -> StandbyState:
    """Returns the state that follows `state` at `now`."""
    elapsed_seconds = now - state.entered_at
    if inputs.peer_health is not PeerCameraHealth.MONITORED:
        is_unknown = inputs.peer_health is PeerCameraHealth.UNKNOWN
        if state.mode == "pending" and is_unknown and elapsed_seconds <= HEARTBEAT_TIMEOUT_SECONDS:
            return state
        if state.mode == "active":
            return replace(state, peer_healthy_since=None)
        return StandbyState("active", now)

    match state.mode:
        case "pending" if inputs.has_latched_alarm:
            return StandbyState("active", now)
        case "pending":
            return StandbyState("standby", now, refresh_due_at=now)
        case "active" if state.peer_healthy_since is None:
            return replace(state, peer_healthy_since=now)
        case "active" if not inputs.has_fire_indication:
            if now - (state.peer_healthy_since or 0.0) >= HANDBACK_SECONDS:
                return StandbyState("standby", now, refresh_due_at=now + REFRESH_INTERVAL_SECONDS)
        case "standby" if inputs.may_refresh and not inputs.has_fire_indication:
            if now >= state.refresh_due_at:
                return StandbyState("refresh", now)
        case "refresh" if not inputs.has_fire_indication:
            if inputs.is_refresh_complete or elapsed_seconds > REFRESH_TIMEOUT_SECONDS:
                return StandbyState("standby", now, refresh_due_at=now + REFRESH_INTERVAL_SECONDS)
    return state
