"""An MQTT subscriber that prints what an alarm panel would receive."""

import json
import threading
import time
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

PRINTED_TOPICS = ("status", "alarm", "prealarm", "fault")
PRINTED_EVENT_TYPES = ("alarm", "escalation", "reset", "fault", "test")
PRINTED_EVENT_KEYS = ("type", "camera", "hazard", "confidence", "box", "zone", "reason", "detail")


class DemoSubscriber:
    """Prints each change of a flag, and the events that a person would act on."""

    def __init__(self, host: str, port: int, node: str) -> None:
        self.payload_by_topic: dict[str, str] = {}
        """The last payload of each printed topic, relative to the node."""
        self.alarm_received = threading.Event()
        """Set once both the node's alarm flag and an alarm event were received."""
        self._prefix = f"firewatchd/{node}/"
        self._has_alarm_event = False
        self._started_at = time.monotonic()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_connect = lambda client, *_: client.subscribe(self._prefix + "#", qos=1)
        self._client.on_message = self._handle_message
        self._client.connect(host, port)

    def __enter__(self) -> DemoSubscriber:
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _handle_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        topic = message.topic.removeprefix(self._prefix)
        text = message.payload.decode(errors="replace")
        if topic == "events" and (event := json.loads(text))["type"] in PRINTED_EVENT_TYPES:
            self._print_message(
                topic, json.dumps({key: event[key] for key in PRINTED_EVENT_KEYS if key in event})
            )
            self._has_alarm_event |= event["type"] == "alarm"
        elif (
            topic.rpartition("/")[2] in PRINTED_TOPICS and self.payload_by_topic.get(topic) != text
        ):
            self.payload_by_topic[topic] = text
            self._print_message(topic, text)
        if self._has_alarm_event and self.payload_by_topic.get("alarm") == "1":
            self.alarm_received.set()

    def _print_message(self, topic: str, text: str) -> None:
        seconds = time.monotonic() - self._started_at
        print(f"{seconds:5.1f} s  {self._prefix + topic:<32} {text}", flush=True)
