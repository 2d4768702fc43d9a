"""The MQTT contract, between the real supervisor and a real mosquitto."""

import json
import resource
import stat
import time

import jsonschema

from firewatchd.alarms.journal.database import append_event, read_events
from firewatchd.outputs.mqtt import session
from tests.support.daemon import ROOT
from tests.support.ports import wait_until


def validate_payload(payload, schema_name):
    schema = json.loads((ROOT / f"schemas/{schema_name}.schema.json").read_text())
    jsonschema.validate(payload, schema)


def test_alarm_latches_the_retained_topics_until_reset(mqtt_node, broker, panel, raise_alarm):
    mqtt_node.set_scene("dock", "glow")
    panel.wait_for_payload("dock/prealarm", "1")
    alarm = raise_alarm(mqtt_node)

    assert (alarm["hazard"], alarm["box"], alarm["zone"]) == ("flame", [10, 20, 30, 40], "bay")
    assert alarm["replayed"] is False
    retained = broker.read_retained()
    set_topics = {topic for topic, payload in retained.items() if payload == "1"}
    assert set_topics == {"alarm", "dock/alarm", "dock/flame"}
    assert not {"events", "heartbeat"} & retained.keys()

    panel.send_command("reset 1234", "dock")
    panel.wait_for_event("ignored")
    panel.send_command(b"\xff\x00", "dock")
    panel.send_command("reset" + " " * 100_000, "dock")
    panel.send_command("reset", "absent")
    wait_until(lambda: len(panel.get_events("refused")) == 3)
    assert panel.latest["alarm"] == "1"
    panel.send_command(f"reset {alarm['id']}")
    panel.wait_for_payload("alarm", "0")
    assert panel.wait_for_event("reset", alarm_id=alarm["id"])["sender"] == "mqtt"

    appended = append_event(mqtt_node.state_dir, "adapted", "dock", detail="by another process")
    panel.wait_for_event("adapted", id=appended.id)
    validate_payload(panel.get_state(), "node-state")
    validate_payload(panel.get_state("dock"), "camera-state")
    heartbeat = wait_until(lambda: panel.get_history("heartbeat"))[0]
    validate_payload(json.loads(heartbeat), "heartbeat")
    for event in panel.get_events():
        validate_payload(event, "event")


def test_clean_stop_sets_every_fault_before_offline(mqtt_node, broker, panel):
    previous_count = len(panel.messages)
    mqtt_node.stop()
    panel.wait_for_payload("status", "offline")
    messages = [(topic, payload) for topic, payload, _ in panel.messages[previous_count:]]
    earlier_messages = messages[: messages.index(("status", "offline"))]
    assert {("fault", "1"), ("dock/fault", "1"), ("yard/fault", "1")} <= set(earlier_messages)
    assert broker.read_retained()["fault_count"] == "2"


def test_kill_sends_both_wills_and_loses_no_alarm_or_event(node, broker, panel):
    broker.kill()
    wait_until(lambda: "the broker at" in node.status)
    node.set_scene("dock", "smoke")
    [alarm] = wait_until(lambda: read_events(node.state_dir, types=["alarm"]))
    node.kill()
    node.set_scene("dock", "quiet")
    broker.start()
    panel.wait_until_subscribed()
    node.start()

    assert panel.wait_for_event("alarm", id=alarm.id)["replayed"] is True
    panel.wait_for_payload("dock/smoke", "1")
    panel.wait_for_payload("fault", "0")
    journaled_ids = [event.id for event in read_events(node.state_dir)]
    wait_until(lambda: {event["id"] for event in panel.get_events()} >= set(journaled_ids))
    received_ids = list(dict.fromkeys(event["id"] for event in panel.get_events()))
    assert received_ids[: len(journaled_ids)] == journaled_ids
    for path in (node.state_dir, *node.state_dir.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path

    node.kill()
    panel.wait_for_payload("status", "offline")
    panel.wait_for_payload("fault", "1")
    assert broker.read_retained().items() >= {("status", "offline"), ("fault", "1"), ("alarm", "1")}


def test_full_disk_is_a_fault_and_the_alarm_is_still_published(node, panel):
    original_limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (100, original_limits[1]))
    node.set_scene("dock", "flame")
    alarm = panel.wait_for_event("alarm")
    panel.wait_for_event("fault", reason="disk")
    assert (panel.latest["alarm"], panel.latest["fault"]) == ("1", "1")

    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, original_limits)
    panel.wait_for_event("restore", reason="disk")
    assert read_events(node.state_dir, types=["alarm"])[0].id == alarm["id"]


def test_lost_and_overwritten_topics_are_restored(mqtt_node, broker, panel, raise_alarm):
    raise_alarm(mqtt_node)
    panel.wait_for_payload("dock/snapshot", "a .jpg of dock")
    expected = broker.read_retained()
    del expected["state"]
    broker.kill()
    broker.start()
    wait_until(lambda: broker.read_retained().items() >= expected.items())

    panel.wait_until_subscribed()
    wrong_payloads = {"status": "offline", "fault": "1", "dock/alarm": "0", "alarm": ""}
    for topic, payload in wrong_payloads.items():
        panel.publish(topic, payload, retain=True)
    wait_until(lambda: broker.read_retained().items() >= expected.items())


def test_node_alarm_and_fault_repeat_with_each_heartbeat(
    monkeypatch, broker, panel, start_node, raise_alarm
):
    monkeypatch.setattr(session, "HEARTBEAT_INTERVAL_SECONDS", 0.3)
    raise_alarm(start_node(mqtt={"url": broker.url}))
    late_panel = broker.connect_panel()
    expected_live_messages = {("alarm", "1", False), ("fault", "0", False)}
    wait_until(lambda: expected_live_messages <= set(late_panel.messages))


def test_stalled_analysis_stops_the_heartbeat_and_the_watchdog(node, panel):
    wait_until(lambda: panel.get_history("heartbeat"))
    assert "READY=1" in node.notifications
    node.set_scene("dock", "hang")
    panel.wait_for_payload("yard/fault", "1")
    assert panel.get_state("yard")["fault_reason"] == "worker_failed"
    heartbeat_count = len(panel.get_history("heartbeat"))
    watchdog_count = node.notifications.count("WATCHDOG=1")
    time.sleep(3)
    assert len(panel.get_history("heartbeat")) == heartbeat_count
    assert node.notifications.count("WATCHDOG=1") == watchdog_count
    node.set_scene("dock", "quiet")
    wait_until(lambda: len(panel.get_history("heartbeat")) > heartbeat_count)


def test_removed_camera_keeps_its_topics_until_reset(broker, panel, start_node, raise_alarm):
    for topic in ("old/fault", "old/state", "old/snapshot", "group/old/fault", "old/note"):
        panel.publish(topic, "0", retain=True)
    node = start_node(mqtt={"url": broker.url})
    raise_alarm(node)
    node.reload_config(cameras={"gate": {"url": "rtsp://127.0.0.1/gate"}})
    panel.wait_for_payload("yard/state", "")
    panel.wait_for_payload("gate/fault", "0")
    assert panel.latest["dock/alarm"] == "1"
    assert panel.get_state("dock")["fault_reason"] == "removed"

    panel.send_command("reset", "dock")
    panel.wait_for_payload("alarm", "0")

    def list_other_topics():
        return [t for t in broker.read_retained() if "/" in t and not t.startswith("gate/")]

    wait_until(lambda: list_other_topics() == ["old/note"])


def test_group_topics_follow_any_camera_of_the_group(broker, panel, start_node, raise_alarm):
    groups = {"dock": "hall#a", "yard": "hall#a", "gate": "outside"}
    cameras = {name: {"url": f"rtsp://127.0.0.1/{name}", "group": groups[name]} for name in groups}
    node = start_node(mqtt={"url": broker.url}, cameras=cameras)
    panel.wait_for_payload("group/hall%23a/fault", "0")
    node.set_scene("yard", "blind")
    raise_alarm(node)
    panel.wait_for_payload("group/hall%23a/fault", "1")
    assert broker.read_retained().items() >= {
        ("group/hall%23a/alarm", "1"),
        ("group/outside/alarm", "0"),
        ("group/outside/fault", "0"),
    }

    node.reload_config(cameras={"yard": cameras["yard"]})
    panel.wait_for_payload("group/outside/alarm", "")
    assert panel.latest["group/hall%23a/alarm"] == "1"


def test_alarm_topic_returns_to_0_before_it_is_deleted(broker, panel, start_node, raise_alarm):
    cameras = {"dock": {"url": "rtsp://127.0.0.1/dock", "group": "hall"}}
    node = start_node(mqtt={"url": broker.url}, cameras=cameras)
    raise_alarm(node)
    node.reload_config(cameras={"gate": {"url": "rtsp://127.0.0.1/gate"}})
    panel.wait_for_event("reload")
    panel.send_command("reset", "dock")
    for topic in ("dock/alarm", "dock/flame", "group/hall/alarm"):
        panel.wait_for_payload(topic, "")
        assert panel.get_history(topic)[-3:] == ["1", "0", ""]


def test_duplicate_nodes_report_a_fault_and_keep_the_alarm(
    mqtt_node, broker, panel, start_node, raise_alarm
):
    nodes = [mqtt_node, start_node("duplicate", mqtt={"url": broker.url})]
    wait_until(lambda: all("also named" in n.get_fault_detail("duplicate_node") for n in nodes))
    raise_alarm(mqtt_node)
    panel.publish("dock/alarm", "0", retain=True)
    expected = {("alarm", "1"), ("dock/alarm", "1"), ("fault", "1")}
    wait_until(lambda: broker.read_retained().items() >= expected)
    previous_count = len(panel.messages)
    time.sleep(1)
    assert len(panel.messages) - previous_count < 30
    assert "offline" not in panel.get_history("status")


def test_invalid_reload_changes_nothing(mqtt_node, panel):
    mqtt_node.reload_config(cameras={"gate": {"url": "rtsp://127.0.0.1/a", "sensitivty": "high"}})
    assert 'did you mean "sensitivity"' in panel.wait_for_event("reload_failed")["detail"]
    mqtt_node.set_scene("yard", "flame")
    panel.wait_for_payload("yard/alarm", "1")
    fault_history = panel.get_history("fault")
    assert set(fault_history[fault_history.index("0") :]) == {"0"}
    assert "gate/state" not in panel.latest


def test_node_with_the_most_cameras_has_no_fault(broker, panel, start_node):
    cameras = {f"c{index}": {"url": f"rtsp://127.0.0.1/{index}"} for index in range(256)}
    node = start_node(mqtt={"url": broker.url}, cameras=cameras)
    panel.wait_for_payload("fault", "0", timeout=90)
    node.set_scene("c255", "flame")
    panel.wait_for_event("alarm", camera="c255")
    assert not panel.get_events("fault", camera=None)
