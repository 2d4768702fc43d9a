"""Retains each camera's last alarm image on the broker, for no longer than `evidence.max_age`."""

import io
import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firewatchd.alarms.journal.database import read_events
from firewatchd.alarms.node_state import NodeState
from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import MqttConfig
from firewatchd.core.errors import UserError
from firewatchd.outputs.daemon_thread import run_in_daemon_thread
from firewatchd.outputs.mqtt.connection import BrokerError, MqttConnection
from firewatchd.outputs.mqtt.reconnect import connect_preferring_mqtt5
from firewatchd.outputs.mqtt.topics import NodeTopics

REDUCED_IMAGE_BYTES = 120_000
"""The size after a broker has refused an image. It fits the common limit of 128 KB."""
_MAX_CHECK_INTERVAL_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class _ImageFile:
    path: Path
    expires_at: float
    """Unix seconds."""


def shrink_jpeg(jpeg: bytes, max_bytes: int) -> bytes:
    """Returns `jpeg`, scaled down until it has at most `max_bytes`."""
    from PIL import Image

    scale = 1.0
    result = jpeg
    while len(result) > max_bytes:
        image = Image.open(io.BytesIO(jpeg))
        image.thumbnail((image.width * scale, image.height * scale))
        image.save(buffer := io.BytesIO(), "JPEG", quality=70)
        result, scale = buffer.getvalue(), scale * 0.7
    return result


class SnapshotPublisher:
    """Uses short-lived connections of its own, which a broker may close for an oversized image."""

    def __init__(self, node_state: NodeState, mqtt: MqttConfig) -> None:
        self._node_state, self._mqtt = node_state, mqtt
        self._topics = NodeTopics(node_state.config.node)
        self._latest_paths: dict[str, Path | None] = {}
        self._published_images: dict[str, _ImageFile | None] = {}
        """What the broker retains, by topic. None is an image from before this connection."""
        self._must_read_broker = True
        self._must_shrink = False

    def set_latest_image(self, camera: str, path: Path) -> None:
        self._latest_paths[camera] = path

    def invalidate_broker_state(self) -> None:
        """Call it after a reconnect, since the broker may have lost its retained messages."""
        self._must_read_broker = True

    async def synchronize_images(self) -> float:
        """Publishes new images and deletes expired ones. Returns the seconds to the next run."""
        snapshot = self._node_state.get_snapshot()
        cameras = list(snapshot.cameras) if self._mqtt.publishes_snapshots else []
        expected_images = await run_in_daemon_thread(
            self._find_current_images, snapshot.config, cameras
        )
        if self._must_read_broker or expected_images != self._published_images:
            client_id = f"fwimage{secrets.token_hex(8)}"
            connection = await connect_preferring_mqtt5(self._mqtt, client_id)
            try:
                await self._update_broker(connection, expected_images)
            finally:
                connection.disconnect()
        lifetimes = [image.expires_at - time.time() for image in expected_images.values()]
        return min([_MAX_CHECK_INTERVAL_SECONDS, *lifetimes])

    def _find_current_images(self, config: NodeConfig, cameras: list[str]) -> dict[str, _ImageFile]:
        """Returns the unexpired images by topic. It reads the disk."""
        if unknown_cameras := set(cameras) - set(self._latest_paths):
            journaled_paths = {}
            with suppress(UserError):
                for event in read_events(config.state_dir, types=["alarm", "escalation"]):
                    if event.snapshot:
                        journaled_paths[event.camera] = config.state_dir / event.snapshot
            for camera in unknown_cameras:
                self._latest_paths.setdefault(camera, journaled_paths.get(camera))
        images = {}
        for camera in cameras:
            if path := self._latest_paths[camera]:
                with suppress(OSError):
                    expires_at = path.stat().st_mtime + config.evidence.max_age
                    if expires_at > time.time():
                        topic = self._topics.get_topic("snapshot", camera)
                        images[topic] = _ImageFile(path, expires_at)
        return images

    async def _update_broker(
        self, connection: MqttConnection, expected_images: dict[str, _ImageFile]
    ) -> None:
        stored_payloads = {}
        if self._must_read_broker:
            topic_filter = self._topics.get_camera_filter("snapshot")
            stored_payloads = await connection.read_retained([topic_filter])
            self._published_images = dict.fromkeys(stored_payloads)
            self._must_read_broker = False
        for topic in self._published_images.keys() - expected_images.keys():
            await connection.publish_retained(topic, b"")
            del self._published_images[topic]
        for topic, image in expected_images.items():
            if self._published_images.get(topic) != image:
                await self._publish_image(connection, topic, image, stored_payloads.get(topic))
                self._published_images[topic] = image

    async def _publish_image(
        self, connection: MqttConnection, topic: str, image: _ImageFile, stored_jpeg: bytes | None
    ) -> None:
        def read_jpeg() -> bytes:
            jpeg = image.path.read_bytes()
            return shrink_jpeg(jpeg, REDUCED_IMAGE_BYTES) if self._must_shrink else jpeg

        jpeg = await run_in_daemon_thread(read_jpeg)
        if jpeg == stored_jpeg:  # Subscribers would take a repeat for a new alarm.
            return
        try:
            # With an expiry interval, the broker deletes it even if the daemon never returns.
            expiry_seconds = max(1, math.ceil(image.expires_at - time.time()))
            await connection.publish_retained(topic, jpeg, expiry_seconds)
        except BrokerError:
            self._must_shrink |= len(jpeg) > REDUCED_IMAGE_BYTES
            raise
