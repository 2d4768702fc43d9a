import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from firewatchd.alarms.journal import database, loader, store
from firewatchd.alarms.journal.database import append_event, get_journal_path, read_events
from firewatchd.alarms.journal.reserve import SLOT_BYTES, read_reserve
from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.outbox import MQTT_DESTINATION, Outbox
from firewatchd.alarms.payloads import Event
from firewatchd.core.errors import UserError
from tests.support.ports import wait_until

FORMAT_1 = """
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL, camera TEXT, ts TEXT NOT NULL, json TEXT NOT NULL,
    delivered INTEGER NOT NULL DEFAULT 0);
CREATE TABLE holds (camera TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO events VALUES (1, 'a1', 'alarm', 'dock', '2027-01-01T00:00:00Z',
    '{"id":"a1","type":"alarm","camera":"dock","ts":"2027-01-01T00:00:00Z","replayed":false}', 0);
INSERT INTO holds VALUES ('dock', '{"latch":{"id":"a1","hazards":["smoke"]}}');
INSERT INTO holds VALUES ('yard', '{"disabled_until":9e9,"disabled_seconds":60}');
"""


def write_journal(state_dir, version):
    state_dir.mkdir()
    with closing(sqlite3.connect(get_journal_path(state_dir))) as connection:
        connection.executescript(f"{FORMAT_1} PRAGMA user_version = {version};")


def get_pending_types(harness, destination=MQTT_DESTINATION):
    return [event.type for event in harness.node_state.outbox.open_cursor(destination).peek()]


def poll_journal(harness):
    harness.flush_journal()
    harness.advance_clock(0)
    harness.flush_journal()


def test_journal_without_the_later_fields_opens_whole(state_dir, create_harness):
    write_journal(state_dir, 1)
    (state_dir / "journal.reserve").write_bytes(b"\x5a" * 2 * SLOT_BYTES)
    harness = create_harness()
    assert (harness.dock.smoke, harness.get_status("yard").disabled) == (True, True)
    assert (get_pending_types(harness), dict(harness.node_state.get_snapshot().faults)) == (
        ["alarm"],
        {},
    )


def test_later_format_is_rejected_and_left_unchanged(state_dir):
    write_journal(state_dir, 2)
    content = get_journal_path(state_dir).read_bytes()
    with pytest.raises(UserError, match="later firewatchd"):
        Journal(state_dir)
    assert get_journal_path(state_dir).read_bytes() == content


@pytest.mark.parametrize(
    "content", [None, b"", b"not a database" * 500], ids=["deleted", "empty", "damaged"]
)
def test_latch_survives_a_lost_journal_with_a_fault_until_the_node_is_reset(harness, content):
    harness.process_scene("flame")
    alarm_id, path = harness.dock.alarm_id, get_journal_path(harness.state_dir)
    harness.close()
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    for _ in range(2):
        harness.restart()
        assert (harness.node.fault_reason, harness.dock.alarm_id) == ("journal_lost", alarm_id)
    assert len(list(harness.state_dir.glob("journal-damaged-*.sqlite"))) == bool(content)
    harness.send_command("reset", None)
    harness.restart()
    assert not (harness.node.alarm or harness.node_state.get_snapshot().faults)


def test_latch_survives_a_damaged_write_ahead_log(harness, tmp_path):
    harness.restart()
    harness.process_scene("flame")
    harness.state_dir = shutil.copytree(harness.state_dir, tmp_path / "after_power_failure")
    with (harness.state_dir / "journal.sqlite-wal").open("r+b") as file:
        file.seek(100)
        file.write(b"\xff" * 100)
    harness.restart()
    assert not read_events(harness.state_dir, types=["alarm"])
    assert (harness.dock.alarm, harness.node.fault_reason) == (True, "journal_lost")


def test_torn_reserve_write_leaves_the_previous_record(harness):
    harness.process_scene("flame")
    harness.process_scene("flame", "yard")
    path = harness.state_dir / "journal.reserve"
    with path.open("r+b") as file:
        file.seek(read_reserve(path).revision % 2 * SLOT_BYTES + 20)
        file.write(b"torn")
    assert list(read_reserve(path).states) == ["dock"]


@pytest.mark.parametrize("pattern", ["journal.sqlite", "journal.sqlite-wal", "*"])
def test_journal_deleted_under_the_daemon_is_rebuilt_with_its_history(harness, pattern):
    harness.process_scene("flame")
    for path in list(harness.state_dir.glob(pattern)):
        path.unlink()
    poll_journal(harness)
    assert harness.node.fault_reason == "journal_lost"
    harness.close()
    (harness.state_dir / "journal.reserve").unlink()
    harness.restart()
    assert (harness.dock.alarm, harness.node.fault_reason) == (True, "journal_lost")
    assert get_pending_types(harness)[0] == "alarm"


def test_journal_truncated_under_the_daemon_keeps_the_latch(harness):
    harness.process_scene("flame")
    harness.restart()
    get_journal_path(harness.state_dir).write_bytes(b"")
    poll_journal(harness)
    poll_journal(harness)
    harness.restart()
    assert harness.dock.alarm
    assert list(harness.node_state.get_snapshot().faults) == ["journal_lost"]


def test_state_directory_that_is_mounted_late_restores_its_latch(harness, tmp_path):
    harness.process_scene("flame")
    alarm_id, state_dir = harness.dock.alarm_id, harness.state_dir
    harness.close()
    state_dir.rename(tmp_path / "volume")
    harness.state_dir = tmp_path / "mount"
    harness.state_dir.symlink_to(state_dir)
    state_dir.mkdir()
    harness.restart()
    harness.process_scene("smoke", "yard")
    (tmp_path / "link").symlink_to(tmp_path / "volume")
    (tmp_path / "link").replace(harness.state_dir)
    poll_journal(harness)
    harness.restart()
    assert (harness.dock.alarm_id, harness.node.alarm_count) == (alarm_id, 2)
    assert len(read_events(harness.state_dir, types=["alarm"])) == 2


def test_unmounted_volume_of_fstab_is_a_fault(create_harness, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "FSTAB_PATH", tmp_path / "fstab")
    loader.FSTAB_PATH.write_text(f"# /dev/a /tmp\n/dev/b / ext4\nLABEL=c\t{tmp_path} ext4 nofail\n")
    node = create_harness().node
    assert node.fault_reason == "journal_lost"
    assert node.fault_detail.startswith(f"{tmp_path} is in")


def test_unusable_state_directory_is_a_fault_and_is_written_later(state_dir, create_harness):
    state_dir.touch()
    harness = create_harness()
    harness.process_scene("flame")
    assert (harness.node.alarm, harness.node.fault_reason) == (True, "disk")
    state_dir.unlink()
    poll_journal(harness)
    harness.restart()
    assert harness.dock.alarm
    assert not harness.node_state.get_snapshot().faults


def test_latches_and_their_events_survive_a_restart_on_a_full_disk(harness, monkeypatch):
    def raise_disk_full(connection, rows):
        raise sqlite3.OperationalError("database or disk is full")

    harness.restart(["dock", "yard", "gate"])
    with monkeypatch.context() as patch:
        patch.setattr(database, "insert_event_rows", raise_disk_full)
        harness.send_command("disable 1h", "gate")
        harness.process_scene("flame")
        harness.restart(["dock", "yard", "gate"])
        harness.process_scene("smoke", "yard")
        harness.restart(["dock", "yard", "gate"])
        assert (harness.node.alarm_count, harness.node.disabled_count) == (2, 1)
        assert list(harness.node_state.get_snapshot().faults) == ["disk"]
        assert get_pending_types(harness).count("alarm") == 2
    poll_journal(harness)
    assert len(read_events(harness.state_dir, types=["alarm"])) == 2
    assert not harness.node_state.get_snapshot().faults


def test_alarm_is_published_while_the_disk_is_stalled(harness, monkeypatch):
    harness.max_wait_seconds = store.MAX_WAIT_SECONDS
    harness.restart()
    is_released, timeouts = threading.Event(), []
    insert_event_rows, flush = database.insert_event_rows, harness.journal.flush

    def insert_after_stall(connection, rows):
        is_released.wait(60)
        insert_event_rows(connection, rows)

    def record_timeout(timeout_seconds):
        timeouts.append(timeout_seconds)
        return flush(timeout_seconds)

    monkeypatch.setattr(database, "insert_event_rows", insert_after_stall)
    with monkeypatch.context() as patch:
        patch.setattr(harness.journal, "flush", record_timeout)
        patch.setattr(store, "STALL_TIMEOUT_SECONDS", 0.2)
        started_at = time.monotonic()
        harness.process_scene("flame")
        harness.process_scene("flame", "yard")
        assert sum(timeouts) <= 0.1 * (1 + time.monotonic() - started_at)
        assert (harness.event_types.count("alarm"), read_events(harness.state_dir)) == (2, [])
        wait_until(lambda: harness.advance_clock(0) or harness.node.fault_reason == "disk")
    is_released.set()
    poll_journal(harness)
    assert len(read_events(harness.state_dir, types=["alarm"])) == 2
    assert not harness.node_state.get_snapshot().faults


def test_lock_held_by_another_process_loses_no_alarm(harness):
    with closing(sqlite3.connect(get_journal_path(harness.state_dir))) as connection:
        connection.execute("BEGIN IMMEDIATE")
        harness.process_scene("flame")
        assert harness.dock.alarm
    poll_journal(harness)
    assert len(read_events(harness.state_dir, types=["alarm"])) == 1


def test_event_from_another_process_reaches_the_outbox_once(harness):
    append_event(harness.state_dir, "adapted", "dock")
    harness.process_scene("flame")
    poll_journal(harness)
    poll_journal(harness)
    assert sorted(get_pending_types(harness)) == ["adapted", "alarm"]


def test_each_destination_has_its_own_durable_cursor(harness):
    harness.node_state.record_event("started")
    outbox = harness.node_state.outbox
    outbox.retain_destinations(["phone", "vms", "obsolete"])
    harness.process_scene("flame")
    harness.send_command("reset")
    harness.deliver_events()
    outbox.open_cursor("phone").acknowledge(harness.events[1].id)
    outbox.retain_destinations(["phone", "vms", "added"])
    harness.restart()
    names = (MQTT_DESTINATION, "phone", "vms", "added", "obsolete")
    assert [get_pending_types(harness, name) for name in names] == [
        [],
        ["reset"],
        ["started", "alarm", "reset"],
        [],
        [],
    ]


def test_trimming_drops_routine_events_then_false_alarms_and_keeps_real_alarms(state_dir):
    with closing(Journal(state_dir, max_event_count=100, max_wait_seconds=60)) as journal:
        outbox = Outbox(journal)

        def write_events(events):
            journal.write(events, {})
            outbox.append_events(events)

        real_alarm, false_alarm = Event.create("alarm"), Event.create("alarm")
        write_events(
            [real_alarm, false_alarm, Event.create("false_alarm", alarm_id=false_alarm.id)]
        )
        journal.advance_cursor(MQTT_DESTINATION, [real_alarm.id])
        for _ in range(10):
            write_events(faults := [Event.create("fault") for _ in range(30)])
        for events in (read_events(state_dir), outbox.open_cursor(MQTT_DESTINATION).peek()):
            assert 90 <= len(events) <= 100
            assert [events[0], events[1], events[-1]] == [real_alarm, false_alarm, faults[-1]]
        write_events([Event.create("alarm") for _ in range(98)])
        events = read_events(state_dir)
        assert (events[0], {event.type for event in events}) == (real_alarm, {"alarm"})
        assert false_alarm not in events
