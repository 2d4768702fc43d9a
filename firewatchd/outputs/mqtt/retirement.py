"""Deletes the retained topics of a node that will never return."""

import asyncio
import secrets
from contextlib import suppress

from firewatchd.config.outputs import MqttConfig
from firewatchd.core.errors import UserError
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.home_assistant import get_discovery_topic
from firewatchd.outputs.mqtt.topics import CAMERA_FLAGS, NODE_VALUES, NodeTopics
from firewatchd.outputs.peers.peer_view import HEARTBEAT_TIMEOUT_SECONDS


async def retire_node(mqtt: MqttConfig, node: str, clear_alarm: bool) -> int:
    """Returns the number of topics deleted. Raises UserError if the node runs or has an alarm."""
    topics = NodeTopics(node)
    alarm_topic, status_topic = topics.get_topic("alarm"), topics.get_topic("status")
    topic_filters = [
        *map(topics.get_topic, (*NODE_VALUES, "status", "state", "group/+/+")),
        *map(topics.get_camera_filter, (*CAMERA_FLAGS, "state", "snapshot")),
        *([get_discovery_topic(node)] if mqtt.home_assistant else []),
    ]
    async with MqttConnection(mqtt, f"fwretire{secrets.token_hex(6)}") as connection:
        payloads = await _read_each_filter(connection, topic_filters)
        if not payloads:
            raise UserError(f'the broker retains nothing of "{node}" that this user may read.')
        # After a power cut that included the broker, a dead node's status is still online.
        if payloads.get(status_topic) == b"online" and await _receive_heartbeat(connection, topics):
            raise UserError(f'"{node}" is running. Stop it first.')
        if payloads.get(alarm_topic) == b"1" and not clear_alarm:
            raise UserError(f'"{node}" has a latched alarm. Check the site, then add --force.')
        for topic, payload in payloads.items():
            if topic.endswith("/alarm") and payload == b"1":
                # A panel may ignore the empty payload that deletes a topic.
                await connection.publish_retained(topic, b"0")
            await connection.publish_retained(topic, b"")
        if remaining_payloads := await _read_each_filter(connection, topic_filters):
            raise UserError(
                f"the broker's ACL does not let this user write {min(remaining_payloads)}. "
                f"Give that node's own login with --user {node}."
            )
    return len(payloads)


async def _read_each_filter(connection: MqttConnection, filters: list[str]) -> dict[str, bytes]:
    """One filter at a time, which keeps a large node below the broker's queue limit."""
    payloads: dict[str, bytes] = {}
    for topic_filter in filters:
        payloads |= await connection.read_retained([topic_filter])
    return payloads


async def _receive_heartbeat(connection: MqttConnection, topics: NodeTopics) -> bool:
    received = asyncio.Event()
    connection.on_message = lambda message: received.set()
    await connection.subscribe([topics.get_topic("heartbeat")])
    with suppress(TimeoutError):
        await asyncio.wait_for(received.wait(), HEARTBEAT_TIMEOUT_SECONDS)
    return received.is_set()
