"""The layout of `state_dir`. The names are part of the stored formats."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class CameraPaths:
    """The files of one camera, which need not exist yet."""

    directory: Path

    @property
    def reference_view(self) -> Path:
        return self.directory / "view.npz"

    @property
    def adaptation(self) -> Path:
        return self.directory / "adaptation.npz"

    @property
    def adaptation_sets_directory(self) -> Path:
        return self.directory / "lessons"

    @property
    def samples_directory(self) -> Path:
        """Holds the samples of false alarms until they are approved or discarded."""
        return self.directory / "false_alarms"


@dataclass(frozen=True, slots=True)
class StatePaths:
    """The files of one node, which need not exist yet."""

    directory: Path

    @property
    def journal(self) -> Path:
        return self.directory / "journal.sqlite"

    @property
    def journal_reserve(self) -> Path:
        return self.directory / "journal.reserve"

    @property
    def evidence_directory(self) -> Path:
        return self.directory / "evidence" / "v1"

    @property
    def cache_directory(self) -> Path:
        return self.directory / "cache"

    @property
    def mqtt_directory(self) -> Path:
        return self.directory / "mqtt"

    @property
    def console_sessions(self) -> Path:
        return self.directory / "console-sessions.json"

    @property
    def control_socket(self) -> Path:
        return self.directory / "control.sock"

    @property
    def cameras_directory(self) -> Path:
        return self.directory / "cameras"

    def get_camera_paths(self, camera_id: str) -> CameraPaths:
        """Percent-encodes `camera_id`, so that an id such as `..` stays inside the directory."""
        return CameraPaths(self.cameras_directory / quote(camera_id, safe="").replace(".", "%2E"))
