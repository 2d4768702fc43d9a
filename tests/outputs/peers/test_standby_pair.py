"""Two real supervisors on one mosquitto, with shortened timers."""

from dataclasses import replace

import pytest

from firewatchd.core.health import Component, ComponentHealth
from firewatchd.outputs.mqtt import session
from firewatchd.outputs.peers import peer_view, standby_controller, standby_policy
from tests.support import fake_workers
from tests.support.ports import wait_until
from tests.support.tcp_proxy import TcpProxy

CAMERA = {"url": "rtsp://127.0.0.1/dock"}
STANDBY_CAMERAS = {"dock": CAMERA | {"standby_for": "plant-a"}}


@pytest.fixture(autouse=True)
def shorten_timers(monkeypatch):
    monkeypatch.setattr(session, "HEARTBEAT_INTERVAL_SECONDS", 0.3)
    monkeypatch.setattr(standby_policy, "HANDBACK_SECONDS", 0.5)
    monkeypatch.setattr(standby_controller, "MIN_REFRESH_SECONDS", 0.1)


@pytest.fixture
def standby_panel(broker):
    return broker.connect_panel("plant-b")


@pytest.fixture
def start_standby(broker, start_node, standby_panel):
    def start_standby(**settings):
        settings = {"mqtt": {"url": broker.url}, "cameras": STANDBY_CAMERAS} | settings
        node = start_node("standby", node="plant-b", **settings)
        wait_until(lambda: standby_panel.get_state("dock").get("state") == "standby")
        return node

    return start_standby


def wait_until_closed(node):
    wait_until(lambda: node.get_snapshot().cameras["dock"].settings is None)


def test_standby_covers_a_camera_fault_and_keeps_its_alarm(mqtt_node, standby_panel, start_standby):
    standby = start_standby()
    wait_until(lambda: standby.get_snapshot().cameras["dock"].analyzed_frame_count)
    wait_until_closed(standby)
    standby_panel.wait_for_payload("fault", "0")
    assert [event["type"] for event in standby_panel.get_events()] == ["started"]

    mqtt_node.set_scene("dock", "blind")
    assert "no_frames" in standby_panel.wait_for_event("takeover", peer="plant-a")["detail"]
    standby.set_scene("dock", "flame")
    standby_panel.wait_for_payload("alarm", "1")
    standby.set_scene("dock", "quiet")
    mqtt_node.set_scene("dock", "quiet")
    wait_until(lambda: not mqtt_node.get_snapshot().status.fault)
    heartbeat_count = standby.get_snapshot().heartbeat_count
    wait_until(lambda: standby.get_snapshot().heartbeat_count > heartbeat_count + 12)
    assert not standby_panel.get_events("handback")

    standby_panel.send_command("reset")
    standby_panel.wait_for_event("handback", camera="dock", peer="plant-a")
    wait_until_closed(standby)
    assert not standby_panel.get_events("peer_lost")


def test_partition_of_the_peer_is_notified_and_covered(
    monkeypatch, broker, receiver, start_node, standby_panel, start_standby
):
    with TcpProxy(broker.port) as link:
        primary = start_node(mqtt={"url": link.url})
        standby = start_standby(webhooks=[{"url": receiver.url, "events": ["fault", "restore"]}])
        link.is_partitioned = True
        monkeypatch.setattr(peer_view, "HEARTBEAT_TIMEOUT_SECONDS", 1.0)
        assert receiver.wait_for_request("peer_lost").json["peer"] == "plant-a"
        wait_until(lambda: standby_panel.get_state("dock")["state"] == "normal")

        link.is_partitioned = False
        link.close_connections()
        receiver.wait_for_request("peer_restored")
        standby_panel.wait_for_event("handback")
        standby.stop()
        primary.stop()


def test_standby_monitors_while_the_broker_is_unreachable(mqtt_node, broker, start_standby):
    standby = start_standby()
    broker.kill()
    wait_until(lambda: standby.get_snapshot().cameras["dock"].status.state == "normal")


def test_standby_adopts_the_view_that_its_healthy_peer_accepts(
    monkeypatch, mqtt_node, standby_panel, start_standby
):
    accepted_cameras = []
    turned = ComponentHealth.failed(Component.IMAGE_QUALITY, "turned", "the view changed.")
    create_frame_result = fake_workers.create_frame_result

    def create_turned_result(scene, **more):
        result = create_frame_result(scene, **more)
        is_turned = scene == "glow" and not accepted_cameras
        return replace(result, detections=(), health=(turned,) if is_turned else result.health)

    monkeypatch.setattr(fake_workers, "create_frame_result", create_turned_result)
    monkeypatch.setattr(
        fake_workers.FakeWorkers, "accept_view", lambda _, camera: accepted_cameras.append(camera)
    )
    (mqtt_node.directory.parent / "standby").mkdir()
    (mqtt_node.directory.parent / "standby/dock.scene").write_text("glow")
    standby = start_standby()
    wait_until(lambda: accepted_cameras)
    wait_until_closed(standby)
    assert accepted_cameras == ["dock"]
    assert not standby_panel.get_events("standby_check_failed")


def test_standby_that_cannot_open_the_camera_reports_it(
    monkeypatch, tmp_path, mqtt_node, standby_panel, start_standby
):
    monkeypatch.setattr(standby_policy, "REFRESH_TIMEOUT_SECONDS", 0.5)
    (tmp_path / "standby").mkdir()
    (tmp_path / "standby/dock.scene").write_text("blind")
    start_standby()
    standby_panel.wait_for_event("standby_check_failed", camera="dock")


def test_peer_that_returns_during_a_restart_is_reported_restored(
    mqtt_node, panel, standby_panel, start_standby
):
    standby = start_standby()
    mqtt_node.stop()
    standby_panel.wait_for_event("peer_lost")
    standby.stop()
    mqtt_node.start()
    panel.wait_for_payload("status", "online")
    standby.start()
    standby_panel.wait_for_event("peer_restored", peer="plant-a")


def test_standby_that_restarts_with_an_alarm_keeps_monitoring(
    mqtt_node, standby_panel, start_standby
):
    standby = start_standby()
    standby.run_on_loop(standby.node_state.adopt_alarm, "dock", None)
    standby.stop()
    standby.start()
    wait_until(lambda: standby.get_snapshot().cameras["dock"].standby_mode != "pending")
    assert standby.get_snapshot().cameras["dock"].standby_mode == "active"


def test_standby_without_a_broker_monitors_and_reports_its_peer_lost(
    monkeypatch, receiver, run_cli, start_node
):
    monkeypatch.setattr(peer_view, "HEARTBEAT_TIMEOUT_SECONDS", 0.1)
    webhooks = [{"url": receiver.url, "events": ["alarm", "fault"]}]
    standby = start_node(node="plant-b", cameras=STANDBY_CAMERAS, webhooks=webhooks)
    receiver.wait_for_request("peer_lost")
    wait_until(lambda: standby.get_snapshot().cameras["dock"].status.state == "normal")
    assert "need `mqtt`" in run_cli("check", "-c", standby.config_path).err
