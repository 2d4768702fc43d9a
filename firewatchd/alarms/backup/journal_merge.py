"""Combines a backup's journal with the one in `state_dir`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from firewatchd.alarms.journal import database
from firewatchd.alarms.journal.loader import load_journal
from firewatchd.alarms.payloads import Event
from firewatchd.core.atomic_file import open_atomically
from firewatchd.core.errors import UserError
from firewatchd.core.state_paths import StatePaths


def merge_journals(backup_directory: Path, state_dir: Path, description: str) -> list[str]:
    """Replaces the journal in `state_dir` with one that has the events of both.

    The backup contributes history only: its latches, timers and undelivered events are out of
    date, and would sound the panel or suspend a camera. Those in `state_dir` are kept.
    Returns the ids of the cameras whose latch was dropped.
    """
    backup, current = load_journal(backup_directory), load_journal(state_dir)
    if backup.loss_cause:
        raise UserError("the journal in the archive is damaged. Use another backup")
    query = f"SELECT {database.EVENT_COLUMNS} FROM events ORDER BY seq"
    rows = database.select_rows(state_dir, "events", query)
    known_ids = {state.latch.id for state in current.states.values() if state.latch}
    known_ids |= current.reset_alarm_ids
    dropped_ids = {
        camera_id: state.latch.id
        for camera_id, state in backup.states.items()
        if state.latch and state.latch.id not in known_ids
    }
    event = Event.create(
        "backup_restored", detail=description, dropped_alarm_ids=list(dropped_ids.values())
    )
    rows += map(database.to_event_row, [*current.unsaved_events, event])
    notes = current.notes | {database.REVISION_NOTE: str(current.revision)}
    if not current.notes and database.WRITTEN_NOTE in backup.notes:
        notes[database.WRITTEN_NOTE] = backup.notes[database.WRITTEN_NOTE]
    states = [(camera_id, state.model_dump_json()) for camera_id, state in current.states.items()]

    with closing(database.open_for_writing(backup_directory, 0)) as connection, connection:
        connection.execute("UPDATE events SET delivered = 1")
        connection.executemany("DELETE FROM events WHERE id = ?", [row[:1] for row in rows])
        for (event_id,) in connection.execute("SELECT id FROM events ORDER BY seq DESC LIMIT 1"):
            # An empty cursor precedes every event, so it would send the backup's too.
            for name, value in notes.items():
                if name.startswith(database.CURSOR_NOTE_PREFIX) and not value:
                    notes[name] = event_id
        database.insert_event_rows(connection, rows)
        connection.execute("DELETE FROM holds")
        connection.executemany("INSERT INTO holds VALUES (?, ?)", states)
        connection.execute("DELETE FROM notes")
        connection.executemany("INSERT INTO notes VALUES (?, ?)", notes.items())
        statistics = database.select_rows(state_dir, "statistics", "SELECT * FROM statistics")
        connection.executemany("INSERT OR REPLACE INTO statistics VALUES (?, ?, ?, ?)", statistics)

    path = StatePaths(state_dir).journal
    if path.exists():
        _checkpoint_journal(path)
    with open_atomically(path) as temporary_path:
        shutil.copyfile(StatePaths(backup_directory).journal, temporary_path)
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    return list(dropped_ids)


def _checkpoint_journal(path: Path) -> None:
    """Empties the write-ahead log, so that deleting it loses nothing if the restore is cut off."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
