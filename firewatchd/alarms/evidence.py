"""The location and retention of snapshots, clips and adaptation samples."""

import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from firewatchd.alarms.journal.database import select_rows
from firewatchd.alarms.payloads import Event
from firewatchd.config.node import NodeConfig
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import CameraPaths, StatePaths

log = logging.getLogger(__name__)

EVENT_ID_PATTERN = r"[0-9a-f-]{1,64}"
MAX_SAMPLE_COUNT = 200
"""The limit of false alarms' samples for each camera."""
CLIP_TIMEOUT_SECONDS = 45.0
"""A clip that is still missing this long after its event will not be written."""

_RELATIVE_DIRECTORY = StatePaths(Path()).evidence_directory
_RETENTION_RANKS = {
    "monitor_candidate": 0,
    "monitor_prealarm": 0,
    "false_alarm": 1,
    "monitor_alarm": 1,
    "walk_test_alarm": 2,
    "alarm": 3,
    "escalation": 3,
}
"""By event type. Evidence with a lower rank is deleted first."""
_UNKNOWN_EVENT_RANK = 2


class _File(NamedTuple):
    modified_at: float
    size: int
    path: Path


def get_evidence_references(event_id: str) -> dict[str, str]:
    """Returns the `snapshot` and `clip` fields of an event: paths relative to `state_dir`."""
    if not re.fullmatch(EVENT_ID_PATTERN, event_id):
        raise ValueError("not an event id")
    stem = _RELATIVE_DIRECTORY / event_id
    return {"snapshot": f"{stem}.jpg", "clip": f"{stem}.mp4"}


@dataclass(frozen=True, slots=True)
class EvidenceStore:
    """The evidence of one node. A file may not be written yet, or be deleted already.

    Only the `get_*_path` methods do no I/O. Call the others outside the event loop.
    """

    config: NodeConfig

    @property
    def directory(self) -> Path:
        return self.config.state_dir / _RELATIVE_DIRECTORY

    def get_snapshot_path(self, event_id: str) -> Path:
        return self.config.state_dir / get_evidence_references(event_id)["snapshot"]

    def get_clip_path(self, event_id: str) -> Path:
        return self.config.state_dir / get_evidence_references(event_id)["clip"]

    def get_clip_status(self, event: Event) -> Literal["available", "pending", "missing"]:
        if not event.clip:
            return "missing"
        if self.get_clip_path(event.id).exists():
            return "available"
        age_seconds = time.time() - datetime.fromisoformat(event.ts).timestamp()
        return "pending" if 0 <= age_seconds < CLIP_TIMEOUT_SECONDS else "missing"

    def keep_sample(self, camera_id: str, alarm_id: str) -> None:
        """Copies a false alarm's sample to the directory that `adapt` reads."""
        source = self.get_snapshot_path(alarm_id).with_suffix(".sample.npz")
        directory = StatePaths(self.config.state_dir).get_camera_paths(camera_id).samples_directory
        try:
            if source.exists():
                write_file_atomically(copy := directory / f"{alarm_id}.npz", source.read_bytes())
                # `max_age` counts from the recording, not from the copy.
                os.utime(copy, (time.time(), source.stat().st_mtime))
                for path in sorted(directory.glob("*.npz"))[:-MAX_SAMPLE_COUNT]:
                    path.unlink()
        except OSError as error:
            log.error("%s: cannot keep the false alarm's sample: %s", camera_id, error)

    def prune_files(self, latched_alarm_ids: Collection[str]) -> None:
        """Enforces `evidence.max_age` and `max_size`. The files of one event are deleted together.

        The events in `latched_alarm_ids` keep their evidence.
        """
        limits = self.config.evidence
        oldest_time = time.time() - limits.max_age
        _delete_files(file for file in self._list_sample_files() if file.modified_at < oldest_time)

        files_by_event: dict[str, list[_File]] = defaultdict(list)
        for file in _stat_files(self.directory.glob("*")):
            files_by_event[file.path.name.lstrip(".").partition(".")[0]].append(file)
        total_size = sum(file.size for files in files_by_event.values() for file in files)
        modified_times = {}
        for event_id, files in files_by_event.items():
            if event_id not in latched_alarm_ids:
                modified_times[event_id] = max(files).modified_at
                if modified_times[event_id] < oldest_time:
                    total_size -= _delete_files(files)
        if total_size <= limits.max_size:
            return
        ranks = self._read_retention_ranks()
        for event_id in sorted(
            modified_times,
            key=lambda each: (ranks.get(each, _UNKNOWN_EVENT_RANK), modified_times[each]),
        ):
            if total_size > limits.max_size:
                total_size -= _delete_files(files_by_event[event_id])

    def _list_sample_files(self) -> Iterator[_File]:
        """Yields the pending samples and undone adaptations, of removed cameras too."""
        for directory in StatePaths(self.config.state_dir).cameras_directory.glob("*"):
            paths = CameraPaths(directory)
            yield from _stat_files(paths.samples_directory.glob("*"))
            yield from _stat_files(paths.adaptation_sets_directory.glob("*.undone.npz"))

    def _read_retention_ranks(self) -> dict[str, int]:
        """Returns the rank by event id. A false alarm's escalations share its rank."""
        query = (
            "SELECT id, type, json_extract(json, '$.alarm_id') FROM events "
            f"WHERE type IN ({', '.join('?' * len(_RETENTION_RANKS))})"
        )
        try:
            rows = select_rows(self.config.state_dir, "events", query, *_RETENTION_RANKS)
        except UserError:
            return {}
        false_ids = {alarm_id for _, event_type, alarm_id in rows if event_type == "false_alarm"}
        return {
            event_id: _RETENTION_RANKS[
                "false_alarm" if (alarm_id or event_id) in false_ids else event_type
            ]
            for event_id, event_type, alarm_id in rows
        }


def _stat_files(paths: Iterable[Path]) -> Iterator[_File]:
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            yield _File(status.st_mtime, status.st_size, path)


def _delete_files(files: Iterable[_File]) -> int:
    """Returns the number of bytes deleted."""
    deleted_size = 0
    for file in files:
        with suppress(OSError):
            file.path.unlink()
            deleted_size += file.size
    return deleted_size
