"""The journal's SQLite file. Any process or thread may use it while the daemon runs."""

import os
import sqlite3
from collections.abc import Generator, Iterable
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from firewatchd.alarms.payloads import Event
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import StatePaths

FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 10.0

MQTT_DESTINATION = "mqtt"
"""Its cursor is the `delivered` column. Every other cursor is a row of `notes`."""
CURSOR_NOTE_PREFIX = "cursor:"
"""Followed by a destination. The value is the id of its last delivered event, or empty."""
LOSS_NOTE = "loss"
REVISION_NOTE = "revision"
WRITTEN_NOTE = "written"

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    camera TEXT,
    ts TEXT NOT NULL,
    json TEXT NOT NULL,
    delivered INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS holds (camera TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS statistics (
    camera TEXT NOT NULL,
    hour TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (camera, hour, name)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

type EventRow = tuple[str, str, str | None, str, str, int]
"""The values of EVENT_COLUMNS."""
EVENT_COLUMNS = "id, type, camera, ts, json, delivered"


def get_journal_path(state_dir: Path) -> Path:
    return StatePaths(state_dir).journal


def _read_format_version(connection: sqlite3.Connection, path: Path) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UserError(f"{path}: written by a later firewatchd (format {version}). Upgrade")
    return version


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
    return connection.execute(query, (name,)).fetchone() is not None


def open_for_writing(state_dir: Path, lock_timeout_seconds: float) -> sqlite3.Connection:
    """Opens the journal, and creates it with mode 0600. A commit returns once it is on disk."""
    path = get_journal_path(state_dir)
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
        if os.geteuid() == 0:
            os.chown(path, state_dir.stat().st_uid, state_dir.stat().st_gid)
    connection = sqlite3.connect(path, timeout=lock_timeout_seconds)
    try:
        _read_format_version(connection, path)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        if not has_table(connection, "statistics"):
            connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection


def open_for_reading(state_dir: Path) -> sqlite3.Connection | None:
    """Opens the journal, also on a full or read-only disk. Returns None if missing or empty."""
    path = get_journal_path(state_dir).absolute()
    if not path.exists():
        return None

    def connect(options: str) -> sqlite3.Connection | None:
        uri = f"{path.as_uri()}?{options}"
        connection = sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS)
        version = 0
        try:
            version = _read_format_version(connection, path)
        finally:
            if not version:
                connection.close()
        return connection if version else None

    try:
        return connect("mode=ro")
    except sqlite3.OperationalError:
        # A reader must create the write-ahead log's index, unless there is no log to read.
        wal_path = Path(f"{path}-wal")
        if wal_path.exists() and wal_path.stat().st_size:
            raise
        return connect("immutable=1")


@contextmanager
def translate_errors(state_dir: Path) -> Generator[None]:
    """Raises an error of SQLite or of the file system as a UserError that names the journal."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        path = get_journal_path(state_dir)
        raise UserError(f"{path}: {cause}. Check the disk, and run as its owner") from None


def select_rows(state_dir: Path, table: str, query: str, *parameters: Any) -> list[Any]:
    """Returns the rows of `query`, or none if the journal or its `table` does not exist."""
    with translate_errors(state_dir):
        if not (connection := open_for_reading(state_dir)):
            return []
        with closing(connection):
            if not has_table(connection, table):
                return []
            return connection.execute(query, parameters).fetchall()


def to_event_row(event: Event) -> EventRow:
    return event.id, event.type, event.camera, event.ts, event.to_json(), 0


def insert_event_rows(connection: sqlite3.Connection, rows: Iterable[EventRow]) -> None:
    """Skips each row whose id is in the journal already."""
    query = f"INSERT OR IGNORE INTO events ({EVENT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
    connection.executemany(query, rows)


def append_event(state_dir: Path, type: str, camera: str | None = None, **fields: Any) -> Event:
    """Writes an event from outside the daemon, which publishes it now or when it next runs."""
    event = Event.create(type, camera, **fields)
    with (
        translate_errors(state_dir),
        closing(open_for_writing(state_dir, LOCK_TIMEOUT_SECONDS)) as connection,
        connection,
    ):
        insert_event_rows(connection, [to_event_row(event)])
    return event


def read_events(
    state_dir: Path,
    *,
    camera: str | None = None,
    types: Iterable[str] = (),
    since: str | None = None,
    until: str | None = None,
    id: str | None = None,
    limit: int | None = None,
) -> list[Event]:
    """Returns the newest `limit` matching events, oldest first.

    `since` (inclusive) and `until` (exclusive) are in the format of `format_timestamp`.
    """
    filters = {"camera = ?": camera, "ts >= ?": since, "ts < ?": until, "id = ?": id}
    conditions = [condition for condition, value in filters.items() if value is not None]
    values = [value for value in filters.values() if value is not None]
    if types := list(types):
        conditions.append(f"type IN ({', '.join('?' * len(types))})")
    where = " AND ".join(conditions) or "1"
    query = f"SELECT json FROM events WHERE {where} ORDER BY seq DESC LIMIT ?"
    rows = select_rows(state_dir, "events", query, *values, *types, limit or -1)
    return [Event.model_validate_json(text) for (text,) in reversed(rows)]


def read_camera_ids(state_dir: Path) -> list[str]:
    """Returns the id of each camera with an event, including removed and renamed cameras."""
    query = "SELECT DISTINCT camera FROM events WHERE camera IS NOT NULL ORDER BY camera"
    return [camera_id for (camera_id,) in select_rows(state_dir, "events", query)]
