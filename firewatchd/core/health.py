"""Health reports, which each component of a camera sends to `CameraHealthAggregator`."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal, Self

FaultReason = Literal[
    "no_frames",
    "login_refused",
    "stream_delayed",
    "stream_mismatch",
    "frozen",
    "covered",
    "too_dark",
    "dazzled",
    "defocused",
    "turned",
    "masked",
    "hazard_unsupported",
    "overload",
    "model_failed",
    "worker_failed",
    "disk",
]


class Component(StrEnum):
    """A part of one camera's monitoring. Each has one reporter, so no report overwrites another."""

    MAIN_STREAM = auto()
    SUBSTREAM = auto()
    ANALYSIS_WORKER = auto()
    INFERENCE = auto()
    """The models loaded, ran on this camera's frame and returned finite values."""
    SELF_TEST = auto()
    """The models detected a rendered flame."""
    IMAGE_QUALITY = auto()
    COVERAGE = auto()
    """An engine detects each configured hazard, and no mask covers the whole image."""
    SCHEDULING = auto()
    """The analysis worker processes this camera's frames in time."""
    PIPELINE_LOAD = auto()
    """The pipeline's compute limits do not keep deferring candidates."""
    STORAGE = auto()
    """The camera's reference view can be read and written."""


class HealthStatus(StrEnum):
    OK = auto()
    UNKNOWN = auto()
    """There is no evidence yet. This cancels an earlier OK, but not an earlier failure."""
    DEGRADED = auto()
    """Monitoring continues in part. It is a fault, with lower priority than FAILED."""
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class ComponentHealth:
    """One observation of one component, without any debounce."""

    component: Component
    status: HealthStatus
    reason: FaultReason | None = None
    """Set if `status` is DEGRADED or FAILED."""
    detail: str = ""
    """One sentence that gives the cause and the fix."""
    observed_at: float | None = None
    """Seconds on the aggregator's clock (`time.monotonic` in the daemon). None: on receipt."""

    @classmethod
    def ok(cls, component: Component) -> Self:
        return cls(component, HealthStatus.OK)

    @classmethod
    def unknown(cls, component: Component) -> Self:
        return cls(component, HealthStatus.UNKNOWN)

    @classmethod
    def degraded(cls, component: Component, reason: FaultReason, detail: str) -> Self:
        return cls(component, HealthStatus.DEGRADED, reason, detail)

    @classmethod
    def failed(cls, component: Component, reason: FaultReason, detail: str) -> Self:
        return cls(component, HealthStatus.FAILED, reason, detail)
