"""Reads the journal at start-up, and detects that it has lost data."""

import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from firewatchd.alarms.journal import database
from firewatchd.alarms.journal.reserve import read_reserve
from firewatchd.alarms.payloads import Event, generate_event_id
from firewatchd.alarms.persisted_state import PersistedCameraState
from firewatchd.core.state_paths import StatePaths

FSTAB_PATH = Path("/etc/fstab")

_CONDITION_QUERY = """
SELECT type, camera, ts,
    coalesce(json_extract(json, '$.mask'), json_extract(json, '$.profile'),
        json_extract(json, '$.reason'))
FROM events
WHERE type IN ('fault', 'restore') OR (
    type IN ('mask_start', 'mask_end', 'profile_start', 'profile_end')
    AND json_extract(json, '$.sender') = 'schedule')
ORDER BY seq
"""
_FAILURE_QUERY = """
SELECT type, coalesce(json_extract(json, '$.peer'), json_extract(json, '$.destination'))
FROM events
WHERE type IN ('peer_lost', 'peer_restored', 'notification_failed', 'notification_restored')
ORDER BY seq
"""


@dataclass(slots=True)
class OpenConditions:
    """The conditions of one camera, or of the node, that have a start event and no end event."""

    faults: dict[str, str] = field(default_factory=dict)
    """The start time by reason. A camera has at most one."""
    scheduled: set[tuple[str, str]] = field(default_factory=set)
    """("mask" or "profile", its name)."""


@dataclass(slots=True)
class JournalContents:
    """What the daemon needs from earlier runs."""

    states: dict[str, PersistedCameraState] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    pending_events: dict[str, list[Event]] = field(
        default_factory=lambda: {database.MQTT_DESTINATION: []}
    )
    """By destination."""
    unsaved_events: list[Event] = field(default_factory=list)
    """Recovered events that the database file does not hold."""
    alarm_cameras: dict[str, str] = field(default_factory=dict)
    """The camera of each alarm, by alarm id."""
    reset_alarm_ids: set[str] = field(default_factory=set)
    open_conditions: dict[str | None, OpenConditions] = field(default_factory=dict)
    lost_peers: set[str] = field(default_factory=set)
    failed_destinations: set[str] = field(default_factory=set)
    """Like `lost_peers`, the names whose last event reports a failure."""
    newest_seq: int = 0
    newest_event_id: str = ""
    revision: int = 0
    committed_revision: int = 0
    is_readable: bool = True
    loss_cause: str | None = None


def load_journal(state_dir: Path) -> JournalContents:
    """Reads the database and `journal.reserve`. Renames a damaged database.

    Raises UserError if a later release wrote the journal.
    """
    paths = StatePaths(state_dir)
    contents = JournalContents()
    reserve = read_reserve(paths.journal_reserve)
    try:
        if connection := database.open_for_reading(state_dir):
            with closing(connection):
                _read_database(connection, contents)
        elif not reserve or reserve.committed_revision:
            if paths.journal.exists():
                contents.loss_cause = f"{paths.journal} was empty"
            elif paths.journal_reserve.exists():
                contents.loss_cause = f"{paths.journal} was missing"
            elif mount_point := _find_missing_mount(state_dir):
                contents.loss_cause = f"{mount_point} is in {FSTAB_PATH} and was not mounted"
    except (OSError, sqlite3.OperationalError) as error:
        contents.is_readable = False
        contents.loss_cause = f"{paths.journal} could not be read ({error})"
    except sqlite3.Error, ValidationError:
        damaged_path = _rename_damaged_journal(paths.journal)
        contents.loss_cause = f"{paths.journal} was damaged, and is kept as {damaged_path.name}"
        contents.unsaved_events = list(contents.pending_events[database.MQTT_DESTINATION])
        contents.newest_seq, contents.newest_event_id, contents.committed_revision = 0, "", 0

    if reserve and reserve.committed_revision > contents.committed_revision:
        contents.loss_cause = contents.loss_cause or f"{paths.journal} lacks its latest changes"
    if reserve and reserve.revision > contents.revision:
        contents.states, contents.revision = dict(reserve.states), reserve.revision
        events = [Event.model_validate_json(text) for text in reserve.unsaved_events]
        contents.unsaved_events += events
        for pending_events in contents.pending_events.values():
            pending_events += events
        contents.reset_alarm_ids |= {str(each.alarm_id) for each in events if each.type == "reset"}
    return contents


def _find_missing_mount(directory: Path) -> Path | None:
    """Returns a mount point above `directory` that fstab lists and that is not mounted."""
    with suppress(OSError, UnicodeError):
        for field_text in re.findall(r"(?m)^[ \t]*[^#\s]\S*[ \t]+(/\S*)", FSTAB_PATH.read_text()):
            mount_point = Path(field_text.replace(r"\040", " "))
            is_above = directory.resolve().is_relative_to(mount_point)
            if is_above and str(mount_point) not in _list_mount_points():
                return mount_point
    return None


def _list_mount_points() -> set[str]:
    """Unlike `Path.is_mount`, this includes bind mounts."""
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return {line.split()[1].replace(r"\040", " ") for line in lines} | {"/"}


def _rename_damaged_journal(path: Path) -> Path:
    damaged_path = path.with_name(f"journal-damaged-{generate_event_id()}.sqlite")
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{suffix}").rename(f"{damaged_path}{suffix}")
    return damaged_path


def _read_database(connection: sqlite3.Connection, contents: JournalContents) -> None:
    """Fills `contents`, most important parts first, so that a damaged file still yields some."""
    connection.execute("BEGIN")
    for camera_id, text in connection.execute("SELECT camera, json FROM holds"):
        contents.states[camera_id] = PersistedCameraState.model_validate_json(text)
    contents.notes = dict(connection.execute("SELECT name, value FROM notes"))
    contents.committed_revision = int(contents.notes.get(database.REVISION_NOTE, 0))
    contents.revision = contents.committed_revision
    _read_pending_events(connection, contents)
    for seq, event_id in connection.execute("SELECT seq, id FROM events ORDER BY seq DESC LIMIT 1"):
        contents.newest_seq, contents.newest_event_id = seq, event_id
    query = (
        "SELECT type, coalesce(json_extract(json, '$.alarm_id'), id), camera FROM events "
        "WHERE type IN ('alarm', 'alarm_adopted', 'monitor_alarm', 'reset')"
    )
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("the integrity check failed")
    for event_type, alarm_id, camera_id in connection.execute(query):
        if event_type == "reset":
            contents.reset_alarm_ids.add(alarm_id)
        else:
            contents.alarm_cameras[alarm_id] = camera_id
    _read_open_conditions(connection, contents)
    for event_type, name in connection.execute(_FAILURE_QUERY):
        is_peer = event_type.startswith("peer")
        names = contents.lost_peers if is_peer else contents.failed_destinations
        if event_type.endswith("restored"):
            names.discard(name)
        else:
            names.add(name)


def _read_pending_events(connection: sqlite3.Connection, contents: JournalContents) -> None:
    positions = {}
    for name, event_id in contents.notes.items():
        if name.startswith(database.CURSOR_NOTE_PREFIX):
            row = connection.execute("SELECT seq FROM events WHERE id = ?", (event_id,)).fetchone()
            if row or not event_id:
                destination = name.removeprefix(database.CURSOR_NOTE_PREFIX)
                positions[destination] = row[0] if row else 0
                contents.pending_events[destination] = []
    query = "SELECT seq, delivered, json FROM events WHERE NOT delivered OR seq > ? ORDER BY seq"
    oldest_position = min(positions.values(), default=None)
    for seq, is_delivered, text in connection.execute(query, (oldest_position,)):
        event = Event.model_validate_json(text)
        if not is_delivered:
            contents.pending_events[database.MQTT_DESTINATION].append(event)
        for destination, position in positions.items():
            if seq > position:
                contents.pending_events[destination].append(event)


def _read_open_conditions(connection: sqlite3.Connection, contents: JournalContents) -> None:
    for event_type, camera_id, timestamp, name in connection.execute(_CONDITION_QUERY):
        conditions = contents.open_conditions.setdefault(camera_id, OpenConditions())
        kind, _, edge = event_type.partition("_")
        if edge == "start":
            conditions.scheduled.add((kind, name))
        elif edge == "end":
            conditions.scheduled.discard((kind, name))
        else:
            since = conditions.faults.pop(name, timestamp)
            if camera_id is not None:
                conditions.faults.clear()
            if event_type == "fault":
                conditions.faults[name] = since
