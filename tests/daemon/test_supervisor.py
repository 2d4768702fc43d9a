"""The supervisor and `firewatchd command`, with fake workers and no broker."""

import json
import socket
import threading

import pytest

from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.state_lock import lock_state_directory
from firewatchd.core.errors import UserError
from firewatchd.daemon import control_socket
from tests.support.daemon import DaemonProcess
from tests.support.in_process_node import InProcessNode
from tests.support.ports import find_free_port, wait_until

MASKS = {"weld": {"polygon": [[0, 0], [1, 0], [0, 1]], "schedule": "never"}}


@pytest.fixture
def settings():
    cameras = {
        "dock": {"url": "rtsp://127.0.0.1/dock", "masks": MASKS},
        "yard": {"url": "rtsp://127.0.0.1/yard", "mode": "monitor"},
    }
    return {"modbus": {"listen": f"127.0.0.1:{find_free_port()}"}, "cameras": cameras}


@pytest.fixture
def node(tmp_path, settings):
    # The socket's path is longer than the 108 bytes of a socket address.
    with InProcessNode(tmp_path / ("long" * 30), settings) as running_node:
        wait_until((running_node.state_dir / "control.sock").exists)
        wait_until(lambda: get_status(running_node).state == "normal")
        yield running_node


def get_status(node, camera_id="dock"):
    return node.get_snapshot().cameras[camera_id].status


def wait_for_event(node, event_type):
    return wait_until(lambda: read_events(node.state_dir, types=[event_type]))[0]


def test_command_acknowledges_and_resets_without_a_broker(node, run_cli, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "sam")
    node.set_scene("dock", "flame")
    wait_until(lambda: get_status(node).alarm)
    node.set_scene("dock", "quiet")
    wait_until(lambda: not node.get_snapshot().cameras["dock"].frame_result.detections)
    arguments = ("command", "-c", node.config_path, "--camera")
    run_cli(*arguments, "dock", "acknowledge")
    assert get_status(node).acknowledged_by == "cli sam"
    assert "no camera" in run_cli(*arguments, "gate", "reset", status=1).err
    assert "unknown command" in run_cli(*arguments, "dock", "rest", status=1).err
    assert "by cli sam" in run_cli(*arguments, "dock", "reset").out
    assert not get_status(node).alarm
    assert (node.state_dir / "control.sock").stat().st_mode & 0o777 == 0o600
    node.stop()
    assert "no daemon is running" in run_cli(*arguments, "dock", "reset", status=1).err


def test_command_and_backup_need_no_secret_of_the_configuration(node, run_cli, tmp_path):
    mqtt = {"url": "mqtt://127.0.0.1", "user": "n", "password": {"env": "UNSET_IN_THIS_SHELL"}}
    node.config_path.write_text(json.dumps(node.settings | {"mqtt": mqtt}))
    run_cli("command", "-c", node.config_path, "disable", "1h")
    assert get_status(node).disabled
    assert "Wrote" in run_cli("backup", "-c", node.config_path, tmp_path / "backup.tar.gz").out


def test_command_that_timed_out_does_not_act_later(node, monkeypatch):
    is_blocked, is_released = threading.Event(), threading.Event()
    blocker = threading.Thread(
        target=node.run_on_loop, args=[lambda: (is_blocked.set(), is_released.wait(30))]
    )
    blocker.start()
    is_blocked.wait(30)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="did not answer"):
        patch.setattr(control_socket, "CLIENT_TIMEOUT_SECONDS", 0.1)
        control_socket.send_command(node.state_dir, "dock", "disable 1h", "sam")
    is_released.set()
    blocker.join()
    control_socket.send_command(node.state_dir, "dock", "test", "sam")
    assert not get_status(node).disabled


def test_control_socket_survives_invalid_input_and_its_replacement(node, monkeypatch):
    monkeypatch.chdir(node.state_dir)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("control.sock")
        client.sendall(b"not json\n")
    (node.state_dir / "stale").touch()
    wait_until((node.state_dir / "stale").replace("control.sock").is_socket)
    [event] = control_socket.send_command(node.state_dir, "dock", "test", "sam")
    assert event.type == "test"


def test_permit_reaches_the_workers_and_ends(node):
    node.send_command("mask weld 2h", "dock")
    wait_until(lambda: node.workers.masks.get("dock") == ["weld"])
    node.send_command("unmask weld", "dock")
    wait_until(lambda: node.workers.masks["dock"] == [])


def test_second_fire_and_monitor_detections_save_their_own_evidence(node):
    node.set_scene("dock", "two_flames")
    node.set_scene("yard", "glow")
    prealarm = wait_for_event(node, "monitor_prealarm")
    node.set_scene("yard", "flame")
    events = [wait_for_event(node, each) for each in ("alarm", "escalation", "monitor_alarm")]
    for name in (prealarm.snapshot, *(each.clip for each in events)):
        wait_until((node.state_dir / name).exists)
    assert len(list(node.state_dir.glob("evidence/v1/*.mp4"))) == 3
    node.send_command(f"false_alarm {events[2].id}")
    wait_until((node.state_dir / f"cameras/yard/false_alarms/{events[2].id}.npz").exists)


def test_ending_a_walk_test_prints_its_record(node, run_cli):
    run_cli("command", "-c", node.config_path, "walk_test", "10m")
    node.set_scene("dock", "flame")
    event = wait_for_event(node, "walk_test_alarm")
    assert not node.get_snapshot().status.alarm
    output = run_cli("command", "-c", node.config_path, "walk_test end").out
    assert all(text in output for text in ("dock: detected", "yard: not detected", event.snapshot))
    wait_until(lambda: get_status(node).alarm)


def test_invalid_camera_file_is_a_fault_on_that_camera_alone(tmp_path, settings):
    (tmp_path / "cameras.d").mkdir()
    camera_path = tmp_path / "cameras.d/gate.yaml"
    camera_path.write_text("url: rtsp://127.0.0.1/gate\nsensitivty: high\n")
    with DaemonProcess(tmp_path, settings, use_fake_workers=True) as daemon:
        daemon.set_scene("dock", "flame")
        wait_for_event(daemon, "alarm")
        fault = wait_for_event(daemon, "fault")
        assert (fault.camera, fault.reason) == ("gate", "invalid_config")
        assert "gate.yaml:2" in fault.detail
        daemon.reload_config(log_level="debug")
        wait_for_event(daemon, "reload")
        camera_path.write_text(json.dumps({"url": "rtsp://127.0.0.1/gate"}))
        daemon.reload_config()
        assert wait_for_event(daemon, "restore").camera == "gate"


def test_second_daemon_cannot_share_a_state_dir(tmp_path, settings):
    daemon = DaemonProcess(tmp_path, settings, use_fake_workers=True)
    with lock_state_directory(daemon.state_dir, ""), daemon:
        assert daemon.process.wait(60) == 1
        wait_until(lambda: "another firewatchd uses this state_dir" in daemon.log)
    assert not list(daemon.state_dir.iterdir())
