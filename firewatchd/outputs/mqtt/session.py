"""Publishes the node's state, events and heartbeat on one connection, and checks the read-back."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.outbox import MQTT_DESTINATION
from firewatchd.alarms.payloads import Heartbeat, format_timestamp
from firewatchd.alarms.snapshot import NodeSnapshot, StateChange
from firewatchd.outputs.groups import compute_group_flags
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.event_publisher import EventPublisher
from firewatchd.outputs.mqtt.retained_state import RetainedStateSynchronizer
from firewatchd.outputs.mqtt.state_payloads import build_alarm_payloads, build_state_payloads
from firewatchd.outputs.mqtt.topics import CAMERA_FLAGS, GROUP_FLAGS, NodeTopics

HEARTBEAT_INTERVAL_SECONDS = 10.0
READ_BACK_TIMEOUT_SECONDS = 6.0
DUPLICATE_TIMEOUT_SECONDS = 25.0
"""Another node with this name counts as gone after this long without a message from it."""
STALE_TOPIC_SECONDS = 2.0
"""Unexpected topics are cleared after this long, in which a duplicate node would show itself."""
_MAX_JSON_BYTES = 65536


def _read_json_field(payload: bytes, key: str) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        return str(json.loads(payload[:_MAX_JSON_BYTES]).get(key) or "")
    return ""


class MqttSession:
    """Publishes raised alarms from its creation, and everything else from `start_publishing`.

    In between, the caller reads the broker's retained alarms, which a 0 must not overwrite.
    `heartbeat_numbers` continues across the sessions of one process.
    """

    def __init__(
        self, node_state: NodeState, connection: MqttConnection, heartbeat_numbers: Iterator[int]
    ) -> None:
        self.is_started = False
        self._node_state, self._connection = node_state, connection
        self._heartbeat_numbers = heartbeat_numbers
        self._topics = topics = NodeTopics(node_state.config.node)
        self._retained = RetainedStateSynchronizer(
            lambda topic, payload: connection.publish(topic, payload, retain=True), node_state.clock
        )
        self._cursor = node_state.outbox.open_cursor(MQTT_DESTINATION)
        self._events = EventPublisher(
            self._cursor,
            lambda text: connection.publish(topics.get_topic("events"), text),
            node_state.clock,
        )
        self._groups: set[str] = set()
        self._stale_topics: dict[str, float] = {}
        self._heartbeat_due_at = -math.inf
        self._heartbeat_unconfirmed_since: float | None = None
        self._duplicate_seen_at: float | None = None
        snapshot = node_state.get_snapshot()
        self._publish_state(snapshot, snapshot.cameras)

    @property
    def is_synchronized(self) -> bool:
        """Whether every retained topic and event has been read back."""
        return not self._retained.unconfirmed_since and not len(self._cursor)

    def start_publishing(self) -> None:
        """Call it once the connection is subscribed to the node's state filters."""
        self.is_started = True
        self._retained.resend_all()
        snapshot = self._node_state.get_snapshot()
        self._publish_state(snapshot, snapshot.cameras)
        # Last, so that a panel never trusts what an earlier run left behind.
        self._retained.update_payloads({self._topics.get_topic("status"): b"online"})
        self._events.publish_pending()

    def handle_state_change(self, change: StateChange) -> None:
        self._publish_state(change.snapshot, change.camera_ids)
        if self.is_started:
            self._events.publish_pending()

    def publish_offline(self) -> None:
        self._retained.update_payloads({self._topics.get_topic("status"): b"offline"})

    def run_timers(self, refused_filters: list[str]) -> None:
        """Retries, sends the heartbeat and updates the node's faults. Call it every 0.25 s."""
        now, snapshot = self._node_state.clock(), self._node_state.get_snapshot()
        self._retained.retry_unconfirmed()
        self._events.retry_oldest()
        if now >= self._heartbeat_due_at and snapshot.is_progressing:
            self._publish_heartbeat(snapshot, now)
        if self._duplicate_seen_at and now - self._duplicate_seen_at > DUPLICATE_TIMEOUT_SECONDS:
            self._duplicate_seen_at = None
            self._retained.resend_all()
        if not self._duplicate_seen_at and not snapshot.is_journal_lost:
            self._clear_stale_topics(now)
        self._update_duplicate_fault()
        self._node_state.set_fault("no_echo", self._describe_acl_fault(refused_filters, now))

    def handle_message(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        expected_payload = self._retained.expected_payloads.get(topic)
        if expected_payload is None and self._topics.is_state_topic(topic):
            if payload:
                self._stale_topics.setdefault(topic, self._node_state.clock())
            return
        if message.retain:
            return
        leaf, camera = self._topics.parse_topic(topic)
        if camera is None and leaf in ("state", "heartbeat"):
            self._check_boot_id(leaf, _read_json_field(payload, "boot_id"))
        if camera is None and leaf == "events":
            self._events.handle_read_back(_read_json_field(payload, "id"))
        elif expected_payload:
            self._retained.handle_message(topic, payload, self._may_overwrite(topic))

    def _may_overwrite(self, topic: str) -> bool:
        """Between duplicate nodes a 1 wins, so that neither clears the other's alarm or fault."""
        is_flag = topic.rpartition("/")[2] in (*CAMERA_FLAGS, "status")
        is_set = self._retained.expected_payloads[topic] in (b"1", b"online")
        return not self._duplicate_seen_at or (is_flag and is_set)

    def _publish_state(self, snapshot: NodeSnapshot, camera_ids: Iterable[str]) -> None:
        present_ids = [camera_id for camera_id in camera_ids if camera_id in snapshot.cameras]
        self._retained.update_payloads(build_alarm_payloads(snapshot, present_ids))
        if not self.is_started:
            return
        self._retained.update_payloads(build_state_payloads(snapshot, present_ids))
        for camera_id in set(camera_ids).difference(present_ids):
            for leaf in (*CAMERA_FLAGS, "state"):
                self._retained.clear_topic(self._topics.get_topic(leaf, camera_id))
        previous_groups, self._groups = self._groups, set(compute_group_flags(snapshot))
        for group in previous_groups - self._groups:
            for flag in GROUP_FLAGS:
                self._retained.clear_topic(self._topics.get_group_topic(flag, group))

    def _publish_heartbeat(self, snapshot: NodeSnapshot, now: float) -> None:
        self._heartbeat_due_at = now + HEARTBEAT_INTERVAL_SECONDS - 0.1
        self._heartbeat_unconfirmed_since = self._heartbeat_unconfirmed_since or now
        # A wildcard subscriber may get no retained message: RabbitMQ sends none, and mosquitto
        # drops those beyond its queue limit.
        for topic in map(self._topics.get_topic, ("alarm", "fault")):
            if self._may_overwrite(topic):
                self._retained.send_topic(topic)
        heartbeat = Heartbeat(
            ts=format_timestamp(),
            boot_id=snapshot.boot_id,
            seq=next(self._heartbeat_numbers),
            alarm=snapshot.status.alarm,
            fault=snapshot.status.fault,
        )
        self._connection.publish(self._topics.get_topic("heartbeat"), heartbeat.model_dump_json())

    def _check_boot_id(self, leaf: str, boot_id: str) -> None:
        if boot_id == self._node_state.boot_id:
            if leaf == "heartbeat":
                self._heartbeat_unconfirmed_since = None
        elif boot_id:
            self._duplicate_seen_at = self._node_state.clock()
            self._update_duplicate_fault()

    def _update_duplicate_fault(self) -> None:
        detail = f'another daemon on this broker is also named "{self._topics.node}". Rename one.'
        self._node_state.set_fault("duplicate_node", detail if self._duplicate_seen_at else None)

    def _clear_stale_topics(self, now: float) -> None:
        for topic, first_seen_at in list(self._stale_topics.items()):
            if now - first_seen_at > STALE_TOPIC_SECONDS:
                del self._stale_topics[topic]
                if topic not in self._retained.expected_payloads:
                    self._retained.clear_topic(topic)

    def _describe_acl_fault(self, refused_filters: list[str], now: float) -> str | None:
        if refused_filters:
            return (
                f"the broker refuses the subscription to {refused_filters[0]}. Its ACL must let "
                f"this node's user read {self._topics.get_topic('#')}."
            )
        unconfirmed_since = {
            **self._retained.unconfirmed_since,
            self._topics.get_topic("events"): self._events.unconfirmed_since,
            self._topics.get_topic("heartbeat"): self._heartbeat_unconfirmed_since,
        }
        overdue_topics = [
            topic
            for topic, since in unconfirmed_since.items()
            if since and now - since > READ_BACK_TIMEOUT_SECONDS
        ]
        if not overdue_topics:
            return None
        return (
            f"the broker does not echo what is published to {min(overdue_topics, key=len)}. "
            "Its ACL must let this node's user both write and read that topic."
        )
