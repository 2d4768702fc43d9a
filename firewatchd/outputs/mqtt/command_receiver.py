"""Receives commands, and keeps a retained one from acting more than once.

A bridge delivers a retained message again, as a live one, each time it reconnects. Only MQTT 5
tells a subscriber that a live message was published with the retain flag.
"""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from firewatchd.alarms.commands import MAX_COMMAND_BYTES
from firewatchd.core.atomic_file import write_file_atomically
from firewatchd.outputs.daemon_thread import run_in_daemon_thread
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.topics import NodeTopics

log = logging.getLogger(__name__)

_MAX_REMEMBERED_TOPICS = 1024


def _decode_command(payload: bytes) -> str:
    """Keeps one byte over the limit, so that the parser still refuses a longer command."""
    return payload[: MAX_COMMAND_BYTES + 1].decode(errors="replace")


class CommandReceiver:
    """Passes commands to `execute(camera, text)`.

    `history_path` stores the last retained command of each topic, since a broker that restarts
    without persistence receives it from the bridge as if it were new.
    """

    def __init__(
        self, topics: NodeTopics, history_path: Path, execute: Callable[[str | None, str], None]
    ) -> None:
        self.refused_filters: list[str] = []
        self._topics, self._history_path, self._execute = topics, history_path, execute
        self._retained_commands: dict[str, str] = {}
        self._history_changed = asyncio.Event()

    async def subscribe_commands(self, connection: MqttConnection) -> None:
        """Marks the commands that the broker has stored as used, then subscribes."""
        topic_filters = self._topics.list_command_filters()

        def handle_message(message: MQTTMessage) -> None:
            text = _decode_command(bytes(message.payload))
            if not text:
                self._remember_command(message.topic, None)
            elif message.retain and self._is_replay(message.topic, text, connection.use_mqtt5):
                self._ignore_command(message.topic, text)
            else:
                self._execute(self._topics.parse_topic(message.topic)[1], text)

        for topic, payload in (await connection.read_retained(topic_filters)).items():
            self._ignore_command(topic, _decode_command(payload))
        connection.on_message = handle_message
        self.refused_filters = await connection.subscribe(topic_filters, 1, keep_retain_flag=True)

    async def persist_history(self) -> None:
        """Loads the history, then saves each change. Disk access stays off the event loop."""
        with suppress(OSError, ValueError, TypeError):
            stored = json.loads(await run_in_daemon_thread(self._history_path.read_bytes))
            self._retained_commands = stored | self._retained_commands
        while True:
            await self._history_changed.wait()
            self._history_changed.clear()
            with suppress(OSError):  # The journal reports a failing disk.
                content = json.dumps(self._retained_commands).encode()
                await run_in_daemon_thread(write_file_atomically, self._history_path, content)

    def _is_replay(self, topic: str, text: str, is_live: bool) -> bool:
        is_known = self._retained_commands.get(topic) == text
        self._remember_command(topic, text)
        return is_known or not is_live

    def _ignore_command(self, topic: str, text: str) -> None:
        self._remember_command(topic, text)
        log.warning("ignored a retained command on %r. Send it without retain", topic)

    def _remember_command(self, topic: str, text: str | None) -> None:
        previous_text = self._retained_commands.pop(topic, None)
        if text and len(self._retained_commands) < _MAX_REMEMBERED_TOPICS:
            self._retained_commands[topic] = text
        if previous_text != self._retained_commands.get(topic):
            self._history_changed.set()
