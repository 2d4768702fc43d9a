"""The messages between the supervisor and an analysis worker."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from firewatchd.core.results import FrameResult
from firewatchd.core.state_paths import CameraPaths

if TYPE_CHECKING:
    from firewatchd.config.detection_settings import DetectionSettings

# To the worker.


class LoadModels(NamedTuple):
    """The first message. The worker sends no heartbeat before it has handled it."""

    model: str
    accelerator: str
    cache_directory: Path
    preloaded_settings: tuple[DetectionSettings, ...]
    """Of all configured cameras, so that any of them can start here without a delay."""
    shares_weights: bool = False
    """Whether other analysis workers load the same models."""


class StartPipeline(NamedTuple):
    camera_id: str
    settings: DetectionSettings
    paths: CameraPaths
    epoch: int
    is_migration: bool = False
    """The camera was healthy on another worker until now."""


class StopPipeline(NamedTuple):
    camera_id: str


class UpdateSettings(NamedTuple):
    camera_id: str
    settings: DetectionSettings


class ResetTracks(NamedTuple):
    camera_id: str
    epoch: int


class AcceptView(NamedTuple):
    camera_id: str


class SaveAlarmSample(NamedTuple):
    camera_id: str
    path: Path


CameraCommand = UpdateSettings | ResetTracks | AcceptView | SaveAlarmSample

# To the supervisor.


class CameraLoad(NamedTuple):
    busy_seconds: float
    """The time spent on the camera's frames since the previous heartbeat."""
    is_idle: bool
    """Whether it is healthy, with no candidate under verification and no detection."""


class WorkerHeartbeat(NamedTuple):
    """Sent once a second by the loop that processes frames."""

    provider: str
    loads: dict[str, CameraLoad]


class FrameAnalyzed(NamedTuple):
    camera_id: str
    epoch: int
    result: FrameResult
