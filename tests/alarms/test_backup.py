import io
import os
import tarfile

import pytest

from firewatchd.alarms.incidents import read_incidents
from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.outbox import MQTT_DESTINATION
from firewatchd.alarms.state_lock import lock_state_directory
from firewatchd.config.loader import load_config

MAIN_FILE = "node: n  # the plant\nstate_dir: state\nmqtt: {url: 'mqtt://127.0.0.1'}\n"
FILES = {
    "firewatchd.yaml": MAIN_FILE,
    "cameras.d/dock.yaml": "url: rtsp://127.0.0.1/a\nuser: u\npassword: {file: secrets/dock}\n",
    "secrets/dock": "hunter2",
    "state/cameras/dock/view.npz": "a view",
    "state/evidence/v1/a1.jpg": "an image",
}


@pytest.fixture
def config_path(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (1e9, 1e9))
    (tmp_path / "secrets/dock").chmod(0o640)
    return tmp_path / "firewatchd.yaml"


@pytest.fixture
def archive_path(config_path, harness, run_cli, tmp_path):
    """A backup of a running node, with an alarm on dock, and with yard disabled."""
    harness.process_scene("flame")
    harness.send_command("disable 1h", "yard")
    run_cli("backup", "-c", config_path, tmp_path / "backup.tar.gz")
    return tmp_path / "backup.tar.gz"


def test_restore_on_a_new_node_has_every_file_and_the_history_but_no_latch(
    archive_path, harness, run_cli, tmp_path
):
    directory = tmp_path / "new"
    output = run_cli("restore", "-c", directory / "firewatchd.yaml", archive_path).out
    assert {name: (directory / name).read_text() for name in FILES} == FILES
    assert (directory / "secrets/dock").stat().st_mode & 0o777 == 0o640
    assert (directory / "state/evidence/v1/a1.jpg").stat().st_mtime == 1e9
    assert archive_path.stat().st_mode & 0o777 == 0o600
    assert "dock: its alarm" in output

    alarm_id, harness.state_dir = harness.dock.alarm_id, directory / "state"
    harness.restart()
    assert not (harness.node.alarm or harness.node.disabled_count)
    assert not harness.node_state.get_snapshot().faults
    pending_events = harness.node_state.outbox.open_cursor(MQTT_DESTINATION).peek()
    assert [event.type for event in pending_events] == ["backup_restored"]
    [incident] = read_incidents(harness.state_dir, kinds=["alarm"])
    assert (incident.id, incident.ended_by) == (alarm_id, "restore")
    # The broker may know that the alarm was never reset.
    assert harness.node_state.adopt_alarm("dock", alarm_id)


def test_restore_in_place_keeps_the_current_latch_and_the_replaced_files(
    archive_path, config_path, harness, run_cli, tmp_path
):
    harness.send_command("reset")
    harness.send_command("enable", "yard")
    harness.process_scene("smoke", "yard")
    harness.close()
    config_path.write_text(MAIN_FILE + "log_level: debug\n")
    (tmp_path / "cameras.d/added.yaml").write_text("url: rtsp://127.0.0.1/b\n")
    run_cli("restore", "-c", config_path, archive_path)
    assert (config_path.read_text(), list(load_config(config_path).cameras)) == (
        MAIN_FILE,
        ["dock"],
    )
    [displaced_directory] = tmp_path.glob("before-restore-*")
    assert len(list(displaced_directory.rglob("*.yaml"))) == 2
    harness.restart()
    assert (harness.dock.alarm, harness.get_status("yard").alarm) == (False, True)
    assert not harness.node_state.get_snapshot().faults
    assert [event.camera for event in read_events(harness.state_dir, types=["alarm"])] == [
        "dock",
        "yard",
    ]


def test_restore_sends_no_old_event_to_a_destination_that_has_received_none(
    archive_path, harness, run_cli, tmp_path
):
    harness.state_dir = tmp_path / "new/state"
    harness.restart()
    harness.node_state.outbox.open_cursor("phone")
    harness.send_command("test")
    harness.close()
    run_cli("restore", "-c", tmp_path / "new/firewatchd.yaml", archive_path)
    harness.restart()
    pending_events = harness.node_state.outbox.open_cursor("phone").peek()
    assert [event.type for event in pending_events] == ["test", "backup_restored"]


def test_restore_keeps_the_state_dir_of_an_existing_configuration(archive_path, run_cli, tmp_path):
    config_path = tmp_path / "other" / "node.yaml"
    config_path.parent.mkdir()
    config_path.write_text(f"state_dir: {tmp_path}/volume\n")
    run_cli("restore", "-c", config_path, archive_path)
    assert load_config(config_path).state_dir == tmp_path / "volume"
    assert read_events(tmp_path / "volume", types=["alarm"])


def test_restore_is_refused_while_the_daemon_runs(archive_path, config_path, run_cli, state_dir):
    with lock_state_directory(state_dir, ""):
        assert "Stop it" in run_cli("restore", "-c", config_path, archive_path, status=1).err


def truncate_archive(path):
    path.write_bytes(path.read_bytes()[:-6])


def replace_with_text(path):
    path.write_text("not an archive")


def add_member_with_parent_path(path):
    with (
        tarfile.open(fileobj=io.BytesIO(path.read_bytes())) as source,
        tarfile.open(path, "w:gz") as copy,
    ):
        for member in source:
            copy.addfile(member, source.extractfile(member))
        copy.addfile(tarfile.TarInfo("state/cameras/../../outside"), io.BytesIO())


@pytest.mark.parametrize(
    "damage", [truncate_archive, replace_with_text, add_member_with_parent_path]
)
def test_invalid_archive_changes_nothing(archive_path, run_cli, tmp_path, damage):
    damage(archive_path)
    error = run_cli("restore", "-c", tmp_path / "new" / "a.yaml", archive_path, status=1).err
    assert "is damaged" in error
    assert not (tmp_path / "new").exists()


def test_backup_does_not_overwrite_another_file(config_path, run_cli):
    run_cli("backup", "-c", config_path, config_path, status=2)
    assert config_path.read_text() == MAIN_FILE
