"""What a camera's pipeline reports to the alarm path."""

from dataclasses import dataclass, field
from typing import Literal

from firewatchd.core.health import ComponentHealth

Hazard = Literal["flame", "smoke"]
HAZARDS: tuple[Hazard, ...] = ("flame", "smoke")

Stage = Literal["prealarm", "alarm"]
EngineName = Literal["detector", "asvm"]


@dataclass(frozen=True, slots=True)
class HazardDetection:
    """One candidate or confirmed fire."""

    hazard: Hazard
    stage: Stage
    confidence: float
    box: tuple[int, int, int, int]
    """xyxy, in pixels of `FrameResult.resolution_wh`."""
    zone: str | None = None
    reasons: dict[str, float] = field(default_factory=dict)
    """The measurements behind the decision, by name."""
    description: str | None = None
    """What the semantic verifier saw, such as "a burning vehicle"."""


@dataclass(frozen=True, slots=True)
class FrameResult:
    """A camera's whole state after one frame."""

    t: float
    """The stream time of the newest frame so far, in seconds."""
    resolution_wh: tuple[int, int]
    detections: tuple[HazardDetection, ...] = ()
    """One for each fire and zone, repeated for as long as it lasts."""
    infrared: bool = False
    engine: EngineName = "detector"
    engine_reason: str = ""
    health: tuple[ComponentHealth, ...] = ()
    new_candidates: tuple[HazardDetection, ...] = ()
    """The tracks whose first verification starts with this frame."""
    monitored_hazards: tuple[Hazard, ...] = HAZARDS
    """The hazards that the engine detects, and that are not masked in the whole image."""
