"""All of the daemon's journal I/O after start-up. Only the writer thread uses this module."""

import math
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from firewatchd.alarms.journal import database
from firewatchd.alarms.journal.loader import JournalContents, load_journal
from firewatchd.alarms.journal.reserve import ReserveRecord, write_reserve
from firewatchd.alarms.payloads import Event, format_timestamp
from firewatchd.alarms.persisted_state import Latch, PersistedCameraState
from firewatchd.alarms.retention import ALARM_TYPES, EventSummary, select_events_to_drop
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import StatePaths

PROBE_INTERVAL_SECONDS = 10.0
"""An idle journal is written this often, so that a bad disk shows before the next alarm."""
MIN_FREE_BYTES = 1 << 20
STATISTICS_MAX_AGE_SECONDS = 90 * 86400
_LOCK_TIMEOUT_SECONDS = 1.0
_MAX_RESERVE_EVENT_COUNT = 200

type FileIdentity = tuple[int, int, bool] | None


@dataclass(slots=True)
class WriteBatch:
    """The changes of one transaction."""

    events: list[Event] = field(default_factory=list)
    states: dict[str, PersistedCameraState] = field(default_factory=dict)
    delivered_ids: list[str] = field(default_factory=list)
    notes: dict[str, str | None] = field(default_factory=dict)
    """None deletes the note."""
    statistics: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Increments by (camera, hour, name)."""

    def __bool__(self) -> bool:
        return any((self.events, self.states, self.delivered_ids, self.notes, self.statistics))

    def merge(self, later_batch: WriteBatch) -> None:
        self.events += later_batch.events
        self.states |= later_batch.states
        self.delivered_ids += later_batch.delivered_ids
        self.notes |= later_batch.notes
        self.statistics.update(later_batch.statistics)


@dataclass(slots=True)
class ExternalChanges:
    """What happened to the journal file outside this daemon."""

    events: list[Event] = field(default_factory=list)
    """Appended by another process, such as `firewatchd adapt`."""
    latches: dict[str, Latch] = field(default_factory=dict)
    """Found in a journal that replaced ours, as when `state_dir` is mounted late."""
    loss_cause: str | None = None


def _get_file_identity(path: Path) -> FileIdentity:
    """Returns (device, inode, is not empty), or None if `path` does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size > 0 or path.name.endswith("-wal")


class JournalWriter:
    """Commits batches, retries those that fail, and rebuilds a file that is lost while open."""

    def __init__(self, state_dir: Path, contents: JournalContents, max_event_count: int) -> None:
        self.failure: str | None = None
        """Why the last commit failed."""
        self._paths = StatePaths(state_dir)
        self._wal_path = Path(f"{self._paths.journal}-wal")
        self._max_event_count = max_event_count
        self._connection: sqlite3.Connection | None = None
        self._identities: tuple[FileIdentity, FileIdentity] = (None, None)
        self._states = dict(contents.states)
        self._notes: dict[str, str | None] = dict(contents.notes)
        self._unsaved = WriteBatch(list(contents.unsaved_events), dict(contents.states))
        self._unsaved.notes = dict(self._notes)
        self._salvaged_rows: list[database.EventRow] = []
        self._newest_seq = contents.newest_seq
        self._revision = contents.revision
        self._committed_revision = contents.committed_revision
        self._needs_reload = not contents.is_readable
        self._is_reserve_stale = True
        self._probe_due_at = -math.inf

    def commit_batch(self, batch: WriteBatch) -> ExternalChanges:
        """Writes `batch` and all earlier unsaved changes. A failure sets `failure`."""
        changes = ExternalChanges()
        self._queue_batch(batch)
        try:
            connection = self._connect(changes)
            if self._unsaved or self.failure or time.monotonic() >= self._probe_due_at:
                self._commit_unsaved(connection, changes)
            else:
                changes.events += self._read_external_events(connection)
            self.failure = None
        except (OSError, sqlite3.Error, UserError, ValueError) as error:
            self.failure = (
                f"cannot write {self._paths.journal} ({error}). Alarms are still published. "
                "Check the disk's space and permissions."
            )
            if type(error) is sqlite3.DatabaseError:
                self._detach_file("was damaged", changes)
            self.close()
            if self._is_reserve_stale:
                with suppress(OSError):
                    self._write_reserve(self._revision + 1)
        return changes

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _queue_batch(self, batch: WriteBatch) -> None:
        self._unsaved.merge(batch)
        self._states |= batch.states
        self._notes |= batch.notes
        self._is_reserve_stale |= bool(batch.states)
        events = self._unsaved.events
        if len(events) > self._max_event_count:
            summaries = [EventSummary(each.id, each.type, each.alarm_id, False) for each in events]
            dropped_ids = set(select_events_to_drop(summaries, self._max_event_count))
            events[:] = [event for event in events if event.id not in dropped_ids]
        del self._unsaved.delivered_ids[: -self._max_event_count]

    def _get_identities(self) -> tuple[FileIdentity, FileIdentity]:
        return _get_file_identity(self._paths.journal), _get_file_identity(self._wal_path)

    def _connect(self, changes: ExternalChanges) -> sqlite3.Connection:
        """Returns a connection to the file that is at the journal's path now."""
        if self._connection and self._get_identities() != self._identities:
            self._detach_file("was deleted or replaced", changes)
        while not self._connection:
            if self._needs_reload:
                self._reload_file(changes)
            self._connection = database.open_for_writing(
                self._paths.directory, _LOCK_TIMEOUT_SECONDS
            )
            query = "SELECT value FROM notes WHERE name = ?"
            row = self._connection.execute(query, (database.REVISION_NOTE,)).fetchone()
            self._identities = self._get_identities()
            if (int(row[0]) if row else 0) != self._committed_revision:
                self._detach_file("was deleted or replaced", changes)
        return self._connection

    def _detach_file(self, cause: str, changes: ExternalChanges) -> None:
        """Copies the events from the open file, which stays readable when unlinked; closes it."""
        changes.loss_cause = f"{self._paths.journal} {cause} while the daemon was running"
        self._needs_reload = True
        if not self._connection:
            return
        query = f"SELECT {database.EVENT_COLUMNS} FROM events ORDER BY seq"
        with suppress(sqlite3.Error):
            self._salvaged_rows.extend(self._connection.execute(query))
        self.close()
        if self._identities[1] and _get_file_identity(self._wal_path) == self._identities[1]:
            # SQLite would apply this log to whichever database now has the journal's path.
            for suffix in ("-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{self._paths.journal}{suffix}").unlink()

    def _reload_file(self, changes: ExternalChanges) -> None:
        """Prepares to write all of this run's state into the file at the journal's path."""
        contents = load_journal(self._paths.directory)
        if not contents.is_readable:
            raise OSError("it is unreadable")
        changes.latches |= {
            camera_id: state.latch for camera_id, state in contents.states.items() if state.latch
        }
        self._newest_seq = contents.newest_seq
        self._revision = max(self._revision, contents.revision)
        self._committed_revision = contents.committed_revision
        self._unsaved.states = dict(self._states)
        self._unsaved.notes = dict(self._notes)
        self._needs_reload, self._is_reserve_stale = False, True

    def _commit_unsaved(self, connection: sqlite3.Connection, changes: ExternalChanges) -> None:
        self._is_reserve_stale |= not self._paths.journal_reserve.exists()
        is_new_revision = self._is_reserve_stale or self._revision != self._committed_revision
        revision = self._revision + is_new_revision
        self._unsaved.notes[database.REVISION_NOTE] = str(revision)
        self._unsaved.notes[database.WRITTEN_NOTE] = format_timestamp()
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            changes.events += self._read_external_events(connection)
            database.insert_event_rows(connection, self._salvaged_rows)
            _write_batch(connection, self._unsaved)
            if self._unsaved.events:
                self._trim_events(connection)
            (newest_seq,) = connection.execute("SELECT max(seq) FROM events").fetchone()
        self._unsaved, self._salvaged_rows = WriteBatch(), []
        self._newest_seq = newest_seq or 0
        self._revision = self._committed_revision = revision
        self._probe_due_at = time.monotonic() + PROBE_INTERVAL_SECONDS
        if is_new_revision:
            self._write_reserve(revision)
        # SQLite reuses its log, so commits can succeed on a disk that takes no evidence.
        if shutil.disk_usage(self._paths.directory).free < MIN_FREE_BYTES:
            raise OSError("the disk is full")

    def _write_reserve(self, revision: int) -> None:
        alarm_events = [event for event in self._unsaved.events if event.type in ALARM_TYPES]
        record = ReserveRecord(
            revision=revision,
            committed_revision=self._committed_revision,
            states=self._states,
            unsaved_events=[event.to_json() for event in alarm_events[-_MAX_RESERVE_EVENT_COUNT:]],
        )
        self._is_reserve_stale = True
        write_reserve(self._paths.journal_reserve, record)
        self._revision, self._is_reserve_stale = revision, False

    def _read_external_events(self, connection: sqlite3.Connection) -> list[Event]:
        query = "SELECT seq, json FROM events WHERE seq > ? ORDER BY seq"
        rows = connection.execute(query, (self._newest_seq,)).fetchall()
        if rows:
            self._newest_seq = rows[-1][0]
        return [Event.model_validate_json(text) for _, text in rows]

    def _trim_events(self, connection: sqlite3.Connection) -> None:
        (event_count,) = connection.execute("SELECT count(*) FROM events").fetchone()
        if event_count <= self._max_event_count:
            return
        query = "SELECT id, type, json_extract(json, '$.alarm_id'), delivered FROM events"
        summaries = [EventSummary(*row) for row in connection.execute(f"{query} ORDER BY seq")]
        cursor_ids = {value for value in self._notes.values() if value}
        dropped_ids = select_events_to_drop(summaries, self._max_event_count, cursor_ids)
        connection.executemany("DELETE FROM events WHERE id = ?", zip(dropped_ids))


def _write_batch(connection: sqlite3.Connection, batch: WriteBatch) -> None:
    database.insert_event_rows(connection, map(database.to_event_row, batch.events))
    connection.executemany(
        "INSERT OR REPLACE INTO holds VALUES (?, ?)",
        [(camera_id, state.model_dump_json()) for camera_id, state in batch.states.items()],
    )
    connection.executemany("UPDATE events SET delivered = 1 WHERE id = ?", zip(batch.delivered_ids))
    for name, value in batch.notes.items():
        if value is None:
            connection.execute("DELETE FROM notes WHERE name = ?", (name,))
        else:
            connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))
    connection.executemany(
        "INSERT INTO statistics VALUES (?, ?, ?, ?) "
        "ON CONFLICT (camera, hour, name) DO UPDATE SET value = value + excluded.value",
        [(*key, value) for key, value in batch.statistics.items()],
    )
    oldest_hour = format_timestamp(time.time() - STATISTICS_MAX_AGE_SECONDS)
    connection.executemany(
        "DELETE FROM statistics WHERE camera = ? AND hour < ?",
        {(camera_id, oldest_hour) for camera_id, _, _ in batch.statistics},
    )
