"""The immutable view of the node that outputs and the console read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from firewatchd.alarms.payloads import CameraStatus, Event, NodeStatus
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.results import FrameResult

StandbyMode = Literal["pending", "standby", "refresh", "active"]
"""Who monitors a camera.

pending: undecided; the stream is closed. standby: the peer; the stream is closed. refresh: the
peer; the stream is open to renew the reference view. active: this node.
"""


@dataclass(frozen=True, slots=True)
class ActiveFault:
    """A fault of a camera or of the node."""

    reason: str
    detail: str
    since: str
    """RFC 3339."""


@dataclass(frozen=True, slots=True)
class CameraSnapshot:
    status: CameraStatus
    config: CameraConfig | None
    """None if the camera was removed while latched, or if its file is invalid."""
    settings: CameraConfig | None
    """`config` after profiles, schedules and permits. None while the stream is to be closed."""
    modbus_address: int | None
    standby_mode: StandbyMode
    evidence_ids: tuple[str, ...]
    """The events of the latched alarm that have evidence, oldest first."""
    frame_result: FrameResult | None
    """The latest result. None while no frames are analyzed."""
    analyzed_frame_count: int
    frame_age_seconds: float


@dataclass(frozen=True, slots=True)
class NodeSnapshot:
    config: NodeConfig
    boot_id: str
    status: NodeStatus
    cameras: Mapping[str, CameraSnapshot]
    faults: Mapping[str, ActiveFault]
    """The faults of the node itself, by reason."""
    is_progressing: bool
    """Whether the analysis workers have sent a heartbeat recently."""
    heartbeat_count: int

    @property
    def is_journal_lost(self) -> bool:
        return "journal_lost" in self.faults


@dataclass(frozen=True, slots=True)
class StateChange:
    """The argument of a subscriber's callback."""

    snapshot: NodeSnapshot
    camera_ids: tuple[str, ...]
    """The cameras whose status changed. One that `snapshot` lacks was removed."""
    events: tuple[Event, ...]
