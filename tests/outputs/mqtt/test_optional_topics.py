"""Home Assistant discovery and snapshots, neither of which may affect the alarm path."""

import json

from tests.support.mosquitto import Mosquitto
from tests.support.ports import wait_until
from tests.support.tcp_proxy import TcpProxy


def read_entities(broker):
    retained = broker.read_retained().items()
    return [json.loads(payload) for topic, payload in retained if topic.startswith("homeassistant")]


def test_home_assistant_discovers_each_camera(broker, panel, start_node, raise_alarm):
    cameras = {"=1+1": {"url": "rtsp://127.0.0.1/a"}, "<script>": {"url": "rtsp://127.0.0.1/b"}}
    node = start_node(mqtt={"url": broker.url, "home_assistant": True}, cameras=cameras)
    wait_until(lambda: len({entity["unique_id"] for entity in read_entities(broker)}) == 3 * 4)
    entities = {(each["device"]["name"], each["name"]): each for each in read_entities(broker)}

    fire = entities["plant-a =1+1", "Fire"]
    assert fire["state_topic"] == "firewatchd/plant-a/=1%2B1/alarm"
    assert not {"availability_topic", "expire_after"} & fire.keys()
    heartbeat = entities["plant-a", "Heartbeat"]
    assert heartbeat["state_topic"] == "firewatchd/plant-a/heartbeat"
    assert (heartbeat["expire_after"], heartbeat["value_template"]) == (30, heartbeat["payload_on"])

    raise_alarm(node, "=1+1")
    panel.wait_for_payload("=1%2B1/snapshot", "a .jpg of =1+1")
    reset_button = entities["plant-a =1+1", "Reset"]
    panel.send_command(reset_button["payload_press"], reset_button["command_topic"].split("/")[2])
    panel.wait_for_payload("alarm", "0")

    node.reload_config(cameras={"=1+1": cameras["=1+1"]})
    wait_until(lambda: len(read_entities(broker)) == 2 * 4)
    node.reload_config(mqtt={"url": broker.url})
    wait_until(
        lambda: not read_entities(broker) and "=1%2B1/snapshot" not in broker.read_retained()
    )


def test_broker_that_closes_on_home_assistant_topics_still_carries_alarms(
    broker, panel, start_node, raise_alarm
):
    with TcpProxy(broker.port, lambda chunk: b"homeassistant/" in chunk) as proxy:
        node = start_node(mqtt={"url": proxy.url, "snapshots": True})
        raise_alarm(node)
        panel.wait_for_payload("dock/snapshot", "a .jpg of dock")
        assert proxy.closed_count == 0

        node.reload_config(mqtt={"url": proxy.url, "home_assistant": True})
        wait_until(lambda: proxy.closed_count)
        first_index = len(panel.messages)
        wait_until(lambda: proxy.closed_count > 1)
        panel.send_command("reset")
        panel.wait_for_payload("alarm", "0")
        assert ("status", "offline", False) not in panel.messages[first_index:]
        assert not panel.get_events("fault")
        node.stop()


def test_oversized_snapshot_is_reduced_and_causes_no_reconnect(tmp_path, camera_image, start_node):
    assert len(camera_image) > 131072
    with Mosquitto(tmp_path, "max_packet_size 131072") as broker:
        panel = broker.connect_panel()
        node = start_node(mqtt={"url": broker.url, "snapshots": True})
        panel.wait_for_payload("status", "online")
        node.set_scene("dock", "flame")
        assert "JFIF" in wait_until(lambda: panel.latest.get("dock/snapshot"))
        assert panel.get_history("status") == ["online"]
        assert not panel.get_events("fault")


def test_snapshot_expires_with_the_evidence(mqtt_node, broker, panel, raise_alarm):
    raise_alarm(mqtt_node)
    panel.wait_for_payload("dock/snapshot", "a .jpg of dock")
    mqtt_node.stop()
    mqtt_node.settings["evidence"] = {"max_age": "2s"}
    mqtt_node.start()
    panel.wait_for_payload("dock/snapshot", "")

    mqtt_node.set_scene("yard", "flame")
    panel.wait_for_payload("yard/snapshot", "a .jpg of yard")
    mqtt_node.stop()
    wait_until(lambda: "yard/snapshot" not in broker.read_retained())
