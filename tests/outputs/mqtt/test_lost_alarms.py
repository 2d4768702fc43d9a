"""The broker as a second copy of the latch, and commands that must act only once."""

import shutil
import time

from firewatchd.outputs.mqtt import connection
from tests.support.mosquitto import Mosquitto
from tests.support.ports import wait_until
from tests.support.tcp_proxy import TcpProxy


def wait_for_command_barrier(panel):
    """Returns once the node has handled every command that the broker received before."""
    previous_count = len(panel.get_events("test"))
    panel.send_command("test", "yard")
    wait_until(lambda: len(panel.get_events("test")) > previous_count)


def restart_node(node, panel):
    panel.wait_for_payload("status", "offline")
    node.start()
    panel.wait_for_payload("status", "online")


def test_node_without_its_journal_adopts_the_brokers_alarm(mqtt_node, panel, raise_alarm):
    alarm = raise_alarm(mqtt_node)
    first_index = len(panel.messages)
    mqtt_node.stop()
    shutil.rmtree(mqtt_node.state_dir)
    restart_node(mqtt_node, panel)

    panel.wait_for_event("fault", reason="journal_lost")
    state = panel.get_state("dock")
    assert (state["alarm_id"], state["flame"], state["zone"]) == (alarm["id"], True, "bay")
    later_messages = {message[:2] for message in panel.messages[first_index:]}
    assert not {("alarm", "0"), ("dock/alarm", "0"), ("dock/flame", "0")} & later_messages
    panel.send_command("reset")
    panel.wait_for_payload("alarm", "0")
    panel.wait_for_payload("fault", "0")


def test_bare_retained_alarm_of_an_unknown_camera_is_adopted(broker, panel, start_node):
    panel.publish("old/alarm", "1", retain=True)
    panel.publish("old/state", "[", retain=True)
    start_node(mqtt={"url": broker.url})
    panel.wait_for_payload("status", "online")
    assert panel.get_history("alarm")[0] == "1"
    assert panel.get_state("old")["fault_reason"] == "removed"


def test_reset_alarm_and_live_test_are_not_adopted(mqtt_node, broker, panel, raise_alarm):
    raise_alarm(mqtt_node)
    panel.send_command("test live", "yard")
    panel.wait_for_payload("yard/alarm", "1")
    stale_payloads = broker.read_retained()
    panel.send_command("reset")
    panel.wait_for_payload("alarm", "0")
    mqtt_node.stop()
    for topic in ("alarm", "dock/alarm", "dock/state", "yard/alarm", "yard/state"):
        panel.publish(topic, stale_payloads[topic], retain=True)
    restart_node(mqtt_node, panel)

    panel.wait_for_payload("fault", "0")
    assert [panel.latest[topic] for topic in ("alarm", "dock/alarm", "yard/alarm")] == ["0"] * 3


def test_clear_after_waits_until_the_broker_has_the_alarm(broker, panel, start_node):
    cameras = {"dock": {"url": "rtsp://127.0.0.1/dock", "clear_after": "0.2s"}}
    broker.kill()
    node = start_node(mqtt={"url": broker.url}, cameras=cameras)
    node.set_scene("dock", "flame")
    wait_until(lambda: node.get_snapshot().status.alarm)
    node.set_scene("dock", "quiet")
    heartbeat_count = node.get_snapshot().heartbeat_count
    wait_until(lambda: node.get_snapshot().heartbeat_count > heartbeat_count + 15)
    broker.start()
    panel.wait_for_payload("alarm", "1")


def test_reset_sent_while_the_node_was_down_is_ignored(mqtt_node, panel, raise_alarm):
    raise_alarm(mqtt_node)
    mqtt_node.stop()
    panel.send_command("reset")
    panel.publish("dock/command", "reset", retain=True)
    restart_node(mqtt_node, panel)
    wait_for_command_barrier(panel)
    assert not panel.get_events("reset")

    panel.send_command("reset", "dock")
    panel.wait_for_payload("alarm", "0")


def test_reset_sent_while_the_node_was_frozen_is_ignored(
    monkeypatch, mqtt_node, panel, raise_alarm
):
    raise_alarm(mqtt_node)

    def send_reset_and_block_loop():
        panel.send_command("reset")
        monkeypatch.setattr(connection, "MAX_STALL_SECONDS", 1.0)
        time.sleep(1.1)

    mqtt_node.run_on_loop(send_reset_and_block_loop)
    panel.wait_for_event("restore", reason="broker")
    monkeypatch.undo()
    wait_for_command_barrier(panel)
    assert not panel.get_events("reset")


def test_retained_reset_behind_a_bridge_acts_once(tmp_path, start_node):
    with Mosquitto(tmp_path) as site_broker, TcpProxy(site_broker.port) as link:
        bridge = (
            f"connection site\naddress 127.0.0.1:{link.port}\nrestart_timeout 1\n"
            "cleansession true\ntopic firewatchd/+/+/command in 1"
        )
        with Mosquitto(tmp_path, bridge) as local_broker:
            sender, panel = site_broker.connect_panel(), local_broker.connect_panel()
            node = start_node(mqtt={"url": local_broker.url})
            panel.wait_for_payload("status", "online")

            def wait_for_bridged_reset(action):
                previous_count = len(panel.get_history("dock/command"))
                action()
                wait_until(lambda: len(panel.get_history("dock/command")) > previous_count)
                wait_for_command_barrier(panel)

            node.set_scene("dock", "flame")
            panel.wait_for_event("alarm")
            wait_for_bridged_reset(lambda: sender.publish("dock/command", "reset", retain=True))
            wait_until(lambda: len(panel.get_events("alarm")) == 2)
            wait_for_bridged_reset(link.close_connections)
            assert len(panel.get_events("reset")) == 1

            # A power cut: the local broker forgets the message, and the bridge returns last.
            link.is_partitioned = True
            node.stop()
            local_broker.kill()
            panel.latest.clear()
            local_broker.start()
            node.start()
            panel.wait_for_payload("status", "online")
            link.is_partitioned = False
            wait_for_bridged_reset(link.close_connections)
            assert len(panel.get_events("reset")) == 1

            wait_for_bridged_reset(lambda: sender.send_command("reset", "dock"))
            assert len(panel.get_events("reset")) == 2


def test_broker_without_mqtt5_takes_commands(broker, panel, start_node, raise_alarm):
    with TcpProxy(broker.port, lambda chunk: b"\0\4MQTT\5" in chunk) as proxy:
        panel.publish("dock/command", "disable 1h", retain=True)
        node = start_node(mqtt={"url": proxy.url, "snapshots": True})
        raise_alarm(node)
        panel.wait_for_payload("dock/snapshot", "a .jpg of dock")
        panel.send_command("reset")
        panel.wait_for_payload("alarm", "0")
        assert proxy.closed_count
        assert not panel.get_events("disable") + panel.get_events("fault")
        node.stop()
