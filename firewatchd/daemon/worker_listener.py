"""What the workers report to the supervisor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from firewatchd.core.health import ComponentHealth
from firewatchd.core.results import FrameResult


class WorkerListener(Protocol):
    """Its methods are called on the event loop, and only for cameras that are open."""

    def handle_frame_result(self, camera_id: str, result: FrameResult) -> None: ...

    def handle_health(self, camera_id: str, reports: Sequence[ComponentHealth]) -> None: ...

    def handle_file_saved(self, camera_id: str, path: Path) -> None:
        """An evidence file is complete. This one may follow the camera's closing."""

    def record_heartbeat(self) -> None:
        """Every analysis worker has iterated since the last call: about once a second."""

    def set_provider(self, name: str, camera_ids: Sequence[str] | None = None) -> None:
        """The detector of `camera_ids` runs on the execution provider `name`."""
