"""The MQTT output: keeps the two connections of the alarm path, each with its will."""

import asyncio
import itertools
import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.snapshot import StateChange
from firewatchd.config.outputs import MqttConfig
from firewatchd.core.errors import UserError
from firewatchd.outputs.mqtt.alarm_read_back import read_retained_alarms
from firewatchd.outputs.mqtt.command_receiver import CommandReceiver
from firewatchd.outputs.mqtt.connection import MqttConnection
from firewatchd.outputs.mqtt.home_assistant import synchronize_discovery
from firewatchd.outputs.mqtt.reconnect import (
    RetriedJob,
    connect_preferring_mqtt5,
    run_with_reconnect,
)
from firewatchd.outputs.mqtt.session import MqttSession
from firewatchd.outputs.mqtt.snapshot_publisher import SnapshotPublisher
from firewatchd.outputs.mqtt.topics import NodeTopics

log = logging.getLogger(__name__)

FAULT_REASONS = ("broker", "no_echo", "duplicate_node")
STOP_TIMEOUT_SECONDS = 2.0
_TIMER_INTERVAL_SECONDS = 0.25


class MqttOutput:
    """The state connection has the `status` will, and the command connection the `fault` will."""

    def __init__(self, node_state: NodeState, config: MqttConfig) -> None:
        self._node_state, self._config = node_state, config
        self._topics = NodeTopics(node_state.config.node)
        history_path = node_state.config.state_paths.mqtt_directory / "retained_commands.json"
        self._commands = CommandReceiver(self._topics, history_path, self._execute_command)
        self._snapshots = SnapshotPublisher(node_state, config)
        self._snapshot_job = RetriedJob("snapshots", self._snapshots.synchronize_images)
        self._discovery_job = RetriedJob("Home Assistant discovery", self._synchronize_discovery)
        self._session: MqttSession | None = None
        self._connections: list[MqttConnection] = []
        self._heartbeat_numbers = itertools.count(1)
        self._has_read_retained_alarms = False
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        coroutines = (
            self._commands.persist_history(),
            run_with_reconnect(self._run_session, self._report_disconnect),
            self._snapshot_job.run_forever(),
            self._discovery_job.run_forever(),
        )
        self._tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]

    async def stop(self) -> None:
        """Publishes `offline`. The wills are discarded only if that and a fault were read back."""
        if (session := self._session) and session.is_started:
            session.publish_offline()
            deadline = self._node_state.clock() + STOP_TIMEOUT_SECONDS
            while not session.is_synchronized and self._node_state.clock() < deadline:
                await asyncio.sleep(0.02)
            if session.is_synchronized and self._node_state.get_snapshot().status.fault:
                for connection in self._connections:
                    connection.disconnect()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def publish_snapshot(self, camera: str, path: Path) -> None:
        self._snapshots.set_latest_image(camera, path)
        self._snapshot_job.request_run()

    async def _run_session(self) -> str:
        """Returns why the session ended."""
        node_state, config, topics = self._node_state, self._config, self._topics
        with ExitStack() as cleanup:
            # The client ids are unique to this process, so that a duplicate node evicts no one.
            state_connection = MqttConnection(
                config, f"fwstate{node_state.boot_id}", topics.get_status_will()
            )
            started_at = node_state.clock()
            await state_connection.connect()
            connect_seconds = node_state.clock() - started_at
            cleanup.callback(state_connection.abort_connection)
            session = self._session = MqttSession(
                node_state, state_connection, self._heartbeat_numbers
            )
            cleanup.callback(setattr, self, "_session", None)
            cleanup.callback(node_state.subscribe(self._handle_state_change))

            command_connection = await connect_preferring_mqtt5(
                config,
                f"fwfault{node_state.boot_id}",
                topics.get_fault_will(),
                self._commands.subscribe_commands,
                mqtt5_timeout_seconds=1 + 10 * connect_seconds,
            )
            cleanup.callback(command_connection.abort_connection)
            self._connections = [state_connection, command_connection]
            await self._adopt_retained_alarms(state_connection)
            state_connection.on_message = session.handle_message
            refused_filters = await state_connection.subscribe(topics.list_state_filters())
            refused_filters += self._commands.refused_filters

            log.info("connected to the broker at %s:%d", config.host, config.port)
            node_state.set_fault("broker", None)
            session.start_publishing()
            self._snapshots.invalidate_broker_state()
            self._request_optional_jobs()
            closed_futures = [connection.closed for connection in self._connections]
            while True:
                closed, _ = await asyncio.wait(
                    closed_futures,
                    timeout=_TIMER_INTERVAL_SECONDS,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if closed:
                    return closed.pop().result()
                session.run_timers(refused_filters)

    async def _adopt_retained_alarms(self, connection: MqttConnection) -> None:
        """Runs once. After that the node's state is newer than anything that the broker holds."""
        if self._has_read_retained_alarms:
            return
        cameras = self._node_state.config.cameras
        for alarm in await read_retained_alarms(connection, self._topics, cameras):
            self._node_state.adopt_alarm(
                alarm.camera, alarm.alarm_id, alarm.hazards, alarm.zone, alarm.since
            )
        self._has_read_retained_alarms = True

    def _report_disconnect(self, reason: str) -> None:
        self._node_state.set_fault("broker", reason)

    def _handle_state_change(self, change: StateChange) -> None:
        if self._session:
            self._session.handle_state_change(change)
            has_removed_camera = not change.snapshot.cameras.keys() >= set(change.camera_ids)
            has_reloaded = any(event.type == "reload" for event in change.events)
            if self._session.is_started and (has_removed_camera or has_reloaded):
                self._request_optional_jobs()

    def _request_optional_jobs(self) -> None:
        self._snapshot_job.request_run()
        self._discovery_job.request_run()

    async def _synchronize_discovery(self) -> None:
        snapshot = self._node_state.get_snapshot()
        await synchronize_discovery(snapshot.config, self._config, list(snapshot.cameras))

    def _execute_command(self, camera: str | None, text: str) -> None:
        with suppress(UserError):  # The rejection is published as an event.
            self._node_state.submit_command(camera, text, "mqtt")
