"""The published events and statuses. The JSON Schemas are generated from these models."""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from firewatchd.core.results import FrameResult, Hazard, HazardDetection

State = Literal[
    "alarm",
    "disabled",
    "standby",
    "starting",
    "fault",
    "walk_test",
    "monitor",
    "prealarm",
    "normal",
]


def format_timestamp(seconds: float | None = None) -> str:
    """Returns the Unix time `seconds` (None: now) in RFC 3339, in UTC."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def generate_event_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(6)}"


def get_detection_fields(detection: HazardDetection, result: FrameResult) -> dict[str, Any]:
    """Returns the fields of an event that describe `detection`, which is part of `result`."""
    return {
        "hazard": detection.hazard,
        "confidence": round(float(detection.confidence), 3),
        "box": [int(coordinate) for coordinate in detection.box],
        "resolution": [int(size) for size in result.resolution_wh],
        "zone": detection.zone,
        "description": detection.description,
        "reasons": {name: round(float(value), 3) for name, value in detection.reasons.items()},
    }


class Event(BaseModel):
    """One entry of the journal. Later releases may add types and keys."""

    model_config = ConfigDict(frozen=True, extra="allow")

    id: str = Field(description="The same in every repeat of this event.")
    type: str
    camera: str | None = Field(description="null for the node itself.")
    ts: str = Field(description="When it happened, in RFC 3339 and UTC.")
    replayed: bool = Field(description="It was not sent when it happened, or is sent again.")
    hazard: Hazard | None = None
    confidence: float | None = None
    box: tuple[int, int, int, int] | None = Field(
        default=None, description="x1, y1, x2, y2 in pixels."
    )
    resolution: tuple[int, int] | None = Field(
        default=None, description="Width and height of the image that `box` refers to."
    )
    zone: str | None = None
    reasons: dict[str, float | None] | None = Field(
        default=None, description="The measurements behind the decision."
    )
    snapshot: str | None = Field(default=None, description="A JPEG, relative to state_dir.")
    clip: str | None = Field(default=None, description="An MP4, relative to state_dir.")
    alarm_id: str | None = Field(default=None, description="The alarm that this event refers to.")
    reason: str | None = Field(
        default=None, description="The kind of fault, or the reason given with a command."
    )
    detail: str | None = Field(default=None, description="A human-readable description.")
    sender: str | None = Field(default=None, description="Who sent the command.")
    until: str | None = Field(default=None, description="When a time-limited command expires.")
    test: bool | None = None
    live: bool | None = Field(default=None, description="The test also set the alarm topics.")
    camera_name: str | None = Field(default=None, description="The camera's display name.")
    mask: str | None = None
    profile: str | None = None
    peer: str | None = Field(default=None, description="The other node's name.")
    last_seen: str | None = Field(
        default=None, description="In `started`: when the previous run last wrote the journal."
    )
    description: str | None = Field(
        default=None, description="What the semantic verifier saw, such as `a burning vehicle`."
    )

    @classmethod
    def create(cls, type: str, camera: str | None = None, **fields: Any) -> Event:
        """Returns an event with a new id and the current time. Omits `fields` that are None."""
        defaults = {"id": generate_event_id(), "ts": format_timestamp(), "replayed": False}
        fields = {key: value for key, value in fields.items() if value is not None}
        return cls.model_validate({"type": type, "camera": camera, **defaults, **fields})

    def to_json(self, replayed: bool = False) -> str:
        return self.model_copy(update={"replayed": replayed}).model_dump_json(exclude_unset=True)


class Status(BaseModel):
    """The fields that a camera's status and the node's have in common."""

    model_config = ConfigDict(frozen=True)

    state: State = Field(description="The first of these that applies.")
    alarm: bool
    prealarm: bool
    flame: bool
    smoke: bool
    fault: bool = Field(description="Not protecting: `alarm` may be false during a fire.")
    fault_reason: str | None
    fault_detail: str | None
    provider: str | None = Field(description="The ONNX Runtime provider in use.")
    ts: str = Field(description="When this status last changed.")
    boot_id: str = Field(description="New with each start of the daemon.")
    seq: int = Field(description="Increases with each change within one boot_id.")
    fault_since: str | None = None
    acknowledged: bool = Field(
        default=False, description="An alarm is latched, and each latched alarm is acknowledged."
    )


class Permit(BaseModel):
    """A mask that the `mask` command has activated."""

    model_config = ConfigDict(frozen=True)

    mask: str
    until: str
    reason: str | None
    sender: str | None


class CameraStatus(Status):
    """The status of one camera."""

    alarm_id: str | None = Field(description="The event that raised the latched alarm.")
    zone: str | None
    test: bool = Field(description="Only a live test sets the alarm flag.")
    disabled: bool
    disabled_until: str | None
    engine: str | None
    engine_reason: str | None
    infrared: bool
    name: str | None = Field(default=None, description="The display name.")
    group: str | None = None
    mode: Literal["protect", "monitor"] = "protect"
    hazards: tuple[Hazard, ...] = Field(
        default=(), description="The hazards that the engine in use detects on this camera."
    )
    standby: bool = Field(default=False, description="The node `standby_for` monitors it.")
    standby_for: str | None = None
    alarm_since: str | None = None
    acknowledged_by: str | None = None
    disabled_reason: str | None = None
    walk_test_until: str | None = None
    permits: tuple[Permit, ...] = ()
    active_masks: tuple[str, ...] = Field(
        default=(), description="The masks that a schedule or a permit has activated."
    )
    active_profiles: tuple[str, ...] = ()


class NodeStatus(Status):
    """The status of the node. A will cannot change it, so it is valid only while online."""

    cameras: int
    alarm_count: int
    fault_count: int
    disabled_count: int
    clock_synchronized: bool = Field(
        default=False, description="Scheduled masks are ignored while this is false."
    )


class Heartbeat(BaseModel):
    """Shows that the analysis loop makes progress."""

    ts: str
    boot_id: str
    seq: int = Field(description="Counts the heartbeats of one boot_id.")
    alarm: bool
    fault: bool
