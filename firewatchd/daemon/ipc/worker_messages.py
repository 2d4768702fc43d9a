"""The messages that every kind of worker shares with the supervisor."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from firewatchd.core.health import ComponentHealth


class WorkerKind(StrEnum):
    """The values are the process names that `ps` shows."""

    CAPTURE = "fw-capture"
    ANALYSIS = "fw-analysis"
    INFERENCE = "fw-inference"


class ForkWorker(NamedTuple):
    """To the fork server, with the new worker's end of its channel."""

    kind: WorkerKind


class StopWorker(NamedTuple):
    """The worker finishes its file writes and exits."""


class ConnectChannel(NamedTuple):
    """Carries one end of a new channel between a capture worker and an analysis worker."""

    camera_id: str


# From a worker to the supervisor. Any message but `LogMessage` restarts the hang timeout.


class WorkerStarted(NamedTuple):
    pid: int


class ModelsLoading(NamedTuple):
    """The worker may send nothing for `timeout_seconds`."""

    timeout_seconds: int


class LogMessage(NamedTuple):
    level: int
    text: str


class HealthReport(NamedTuple):
    camera_id: str
    reports: tuple[ComponentHealth, ...]


class FileSaved(NamedTuple):
    camera_id: str
    path: Path
