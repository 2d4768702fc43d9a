"""Home Assistant's MQTT discovery. The node and each camera are a device."""

import json
import re
import secrets
from typing import Any

from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import MqttConfig
from firewatchd.core.atomic_file import make_directory
from firewatchd.outputs.daemon_thread import run_in_daemon_thread
from firewatchd.outputs.mqtt.connection import BrokerError, MqttConnection
from firewatchd.outputs.mqtt.topics import NodeTopics

EXPIRE_AFTER_SECONDS = 30
"""Three heartbeat intervals."""


def _encode_id(name: str) -> str:
    """Maps a name one-to-one onto the letters, digits, `_` and `-` that discovery ids allow."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{match[0].encode().hex()}", name)


def get_discovery_topic(node: str, component: str = "+", entity: str = "+") -> str:
    """Returns an entity's topic or, by default, the filter for all entities of `node`."""
    return f"homeassistant/{component}/firewatchd_{_encode_id(node)}/{entity}/config"


def build_discovery_messages(config: NodeConfig, camera: str | None) -> dict[str, bytes]:
    """Returns the retained payloads by topic for `camera`, or for the node if it is None."""
    topics = NodeTopics(config.node)
    entity_prefix = "" if camera is None else f"{_encode_id(camera)}__"
    device_id = f"firewatchd_{_encode_id(config.node)}__{entity_prefix}"
    availability = {"availability_topic": topics.get_topic("status")}

    def describe_sensor(leaf: str, device_class: str) -> dict[str, Any]:
        return {
            "state_topic": topics.get_topic(leaf, camera),
            "device_class": device_class,
            "payload_on": "1",
            "payload_off": "0",
        }

    fault_sensor = describe_sensor("fault", "problem") | availability
    reset_button = {"command_topic": topics.get_topic("command", camera), "payload_press": "reset"}
    entities: dict[tuple[str, str], dict[str, Any]] = {
        # No availability topic: an alarm must hold when the fire destroys the node.
        ("binary_sensor", "fire"): describe_sensor("alarm", "smoke"),
        ("binary_sensor", "fault"): fault_sensor,
        ("button", "reset"): reset_button | availability,
    }
    if camera is None:
        # No will is sent when the broker loses power too, so these two must expire.
        expiry = {"expire_after": EXPIRE_AFTER_SECONDS}
        fault_sensor |= expiry
        heartbeat_sensor = describe_sensor("heartbeat", "connectivity") | {"value_template": "1"}
        entities["binary_sensor", "heartbeat"] = heartbeat_sensor | expiry
    elif config.mqtt and config.mqtt.publishes_snapshots:
        entities["image", "snapshot"] = {"image_topic": topics.get_topic("snapshot", camera)}
    camera_config = config.cameras.get(camera or "")
    display_name = (camera_config.name if camera_config else None) or camera or ""
    device = {
        "identifiers": [device_id],
        "name": f"{config.node} {display_name}".strip(),
        "model": "firewatchd",
    }
    return {
        get_discovery_topic(config.node, component, entity_prefix + name): json.dumps(
            {"name": name.capitalize(), "unique_id": device_id + name, "device": device, "qos": 1}
            | fields
        ).encode()
        for (component, name), fields in entities.items()
    }


async def synchronize_discovery(config: NodeConfig, mqtt: MqttConfig, cameras: list[str]) -> None:
    """Publishes the entities of the node and `cameras`, and deletes the node's other entities.

    It uses its own connection, which a broker may close without affecting the alarm path. With
    `home_assistant` off, it connects only if a marker file shows that entities were published.
    """
    marker_path = config.state_paths.mqtt_directory / "home_assistant_announced"
    expected_payloads: dict[str, bytes] = {}
    if mqtt.home_assistant:
        for camera in (None, *cameras):
            expected_payloads |= build_discovery_messages(config, camera)
    elif not await run_in_daemon_thread(marker_path.exists):
        return

    topic_filter = get_discovery_topic(config.node)
    async with MqttConnection(mqtt, f"fwha{secrets.token_hex(8)}") as connection:
        stored_payloads = await connection.read_retained([topic_filter])
        for topic, payload in (dict.fromkeys(stored_payloads, b"") | expected_payloads).items():
            if stored_payloads.get(topic) != payload:
                await connection.publish_retained(topic, payload)
        # An exact topic, since some brokers send no retained message to a wildcard filter.
        probe_topics = list(expected_payloads)[:1]
        if probe_topics and not await connection.read_retained(probe_topics):
            raise BrokerError(f"the broker's ACL must let this user read and write {topic_filter}.")

    if mqtt.home_assistant:
        await run_in_daemon_thread(make_directory, marker_path.parent)
        await run_in_daemon_thread(marker_path.touch)
    else:
        await run_in_daemon_thread(marker_path.unlink)
