"""Follows the peers on a broker connection of its own, and reports those that are lost."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.payloads import format_timestamp
from firewatchd.config.node import NodeConfig
from firewatchd.config.outputs import MqttConfig
from firewatchd.core.output_status import PeerState, PeerStatus
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.reconnect import run_with_reconnect
from firewatchd.outputs.mqtt.topics import NodeTopics
from firewatchd.outputs.peers.peer_view import PeerView
from firewatchd.outputs.peers.standby_controller import StandbyCamera

log = logging.getLogger(__name__)

UPDATE_INTERVAL_SECONDS = 0.25


def list_peer_filters(config: NodeConfig) -> dict[str, list[str]]:
    """Returns the topic filters of each node in `peers` or named by a `standby_for`."""
    standby_peers = [camera.standby_for for camera in config.cameras.values() if camera.standby_for]
    filters = {}
    for peer in dict.fromkeys([*config.peers, *standby_peers]):
        topics = NodeTopics(peer)
        filters[peer] = [
            topics.get_camera_filter("state"),
            # Exact topics too, since some brokers send no retained message to a wildcard filter.
            *(
                topics.get_topic("state", camera_id)
                for camera_id, camera in config.cameras.items()
                if camera.standby_for == peer
            ),
            topics.get_topic("status"),
            topics.get_topic("heartbeat"),
        ]
    return filters


class PeerSupervisor:
    """`accept_view(camera_id)` makes a camera's current image its reference view."""

    def __init__(self, node_state: NodeState, accept_view: Callable[[str], None]) -> None:
        self._node_state, self._accept_view = node_state, accept_view
        self._subscription: tuple[MqttConfig | None, dict[str, list[str]]] | None = None
        self._views: dict[str, PeerView] = {}
        self._statuses: dict[str, PeerStatus] = {}
        self._standby_cameras: dict[str, StandbyCamera] = {}
        self._is_broker_lost = False
        self._is_subscribing = False
        self._tasks: list[asyncio.Task[None]] = []

    def apply_config(self) -> None:
        """Reconnects if the broker or the peers changed. Peers and cameras keep their state."""
        config = self._node_state.config
        mqtt, filters = config.mqtt, list_peer_filters(config)
        if self._subscription == (mqtt, filters):
            return
        self.stop()
        self._subscription = mqtt, filters
        now = self._node_state.clock()
        self._views = {peer: self._views.get(peer) or PeerView(peer, now) for peer in filters}
        self._statuses = {
            peer: self._statuses.get(peer) or PeerStatus(peer, "unknown", format_timestamp(), {})
            for peer in filters
        }
        self._standby_cameras = {
            camera_id: self._standby_cameras.get(camera_id)
            or StandbyCamera(self._node_state, camera_id, self._accept_view)
            for camera_id, camera in config.cameras.items()
            if camera.standby_for
        }
        self._tasks = [asyncio.create_task(self._run_update_loop())] if filters else []
        if mqtt and filters:
            connection_loop = run_with_reconnect(
                lambda: self._run_session(mqtt, filters), self._handle_disconnect
            )
            self._tasks.append(asyncio.create_task(connection_loop))
        elif filters:
            self._handle_disconnect("the configuration has no mqtt section.")

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    def get_statuses(self) -> tuple[PeerStatus, ...]:
        return tuple(
            replace(status, cameras=self._views[peer].get_camera_states())
            for peer, status in self._statuses.items()
        )

    async def _run_session(self, mqtt: MqttConfig, filters: dict[str, list[str]]) -> str:
        async with MqttConnection(mqtt, f"fwpeers{self._node_state.boot_id}") as connection:
            connection.on_message = self._handle_message
            for view in self._views.values():
                view.forget_retained_state()
            self._is_subscribing = True
            all_filters = [each for peer_filters in filters.values() for each in peer_filters]
            for refused_filter in await connection.subscribe(all_filters):
                log.warning("the broker's ACL must let this node read %s", refused_filter)
            self._is_broker_lost = self._is_subscribing = False
            return await asyncio.shield(connection.closed)

    def _handle_disconnect(self, reason: str) -> None:
        if not self._is_broker_lost:
            log.warning("cannot follow the peers: %s", reason)
        self._is_broker_lost, self._is_subscribing = True, False

    def _handle_message(self, message: MQTTMessage) -> None:
        peer = message.topic.split("/")[1]
        if view := self._views.get(peer):
            leaf, camera = NodeTopics(peer).parse_topic(message.topic)
            now = self._node_state.clock()
            view.handle_message(leaf, camera, bytes(message.payload), bool(message.retain), now)

    async def _run_update_loop(self) -> None:
        while True:
            await asyncio.sleep(UPDATE_INTERVAL_SECONDS)
            # A reload must not cause a takeover while the retained states are being read again.
            if self._is_subscribing:
                continue
            try:
                for view in self._views.values():
                    self._update_peer_state(view)
                self._update_standby_cameras()
            except Exception:
                log.exception("peer supervision failed, and continues")

    def _update_peer_state(self, view: PeerView) -> None:
        now = self._node_state.clock()
        previous_state = self._statuses[view.node].state
        loss_reason = view.get_loss_reason(now)
        state: PeerState = previous_state
        if loss_reason:
            state = "lost"
        elif view.is_online(now):
            state = "online"
        if state == previous_state:
            return
        self._statuses[view.node] = PeerStatus(view.node, state, format_timestamp(), {})
        if state == "lost":
            reason = "this node cannot reach the broker" if self._is_broker_lost else loss_reason
            detail = f"{view.node}: {reason}."
            self._node_state.lost_peers.add(view.node)
            self._node_state.record_event("peer_lost", peer=view.node, detail=detail)
        elif view.node in self._node_state.lost_peers:
            self._node_state.lost_peers.remove(view.node)
            detail = f"{view.node} is online."
            self._node_state.record_event("peer_restored", peer=view.node, detail=detail)

    def _update_standby_cameras(self) -> None:
        cameras = self._node_state.get_snapshot().cameras
        standby_cameras = self._standby_cameras
        is_refreshing = any(each.state.mode == "refresh" for each in standby_cameras.values())
        for camera_id, standby_camera in standby_cameras.items():
            camera = cameras.get(camera_id)
            # Between a reload and `apply_config`, the camera or its peer may be gone.
            if camera and camera.config and camera.config.standby_for in self._views:
                peer = self._views[camera.config.standby_for]
                standby_camera.update_mode(camera, peer, self._is_broker_lost, not is_refreshing)
                is_refreshing |= standby_camera.state.mode == "refresh"
