"""A NodeState with a real journal, and clocks that the test advances."""

import time

from firewatchd.alarms.journal.store import Journal
from firewatchd.alarms.node_state import NodeState
from firewatchd.alarms.outbox import MQTT_DESTINATION
from firewatchd.alarms.timers import Clocks
from firewatchd.config.node import NodeConfig
from tests.support.fake_workers import create_frame_result

DISK_TIMEOUT_SECONDS = 60


class NodeStateHarness:
    """`camera_settings` apply to each of `cameras`, and `node_settings` to the node."""

    def __init__(self, state_dir, cameras=("dock", "yard"), node_settings=None, **camera_settings):
        self.state_dir = state_dir
        self.node_settings, self.camera_settings = node_settings or {}, camera_settings
        self.now = 1000.0
        self.unix_time_offset = time.time() - self.now
        self.is_clock_synchronized = True
        self.max_wait_seconds = DISK_TIMEOUT_SECONDS
        self.events = []
        self.journal = self.node_state = None
        self.restart(cameras)

    def create_config(self, cameras=("dock", "yard")):
        camera_configs = {
            camera_id: {"url": f"rtsp://127.0.0.1/{index}", **self.camera_settings}
            for index, camera_id in enumerate(cameras)
        }
        settings = {"node": "n", "mqtt": {"url": "mqtt://127.0.0.1"}, **self.node_settings}
        return NodeConfig(state_dir=self.state_dir, cameras=camera_configs, **settings)

    def restart(self, cameras=("dock", "yard")):
        """Replaces the node state without a `stopped` event, as after a crash."""
        self.close()
        clocks = Clocks(
            lambda: self.now,
            lambda: self.now + self.unix_time_offset,
            lambda: self.is_clock_synchronized,
        )
        self.journal = Journal(self.state_dir, max_wait_seconds=self.max_wait_seconds)
        self.node_state = NodeState(self.create_config(cameras), self.journal, clocks)
        self.node_state.subscribe(lambda change: self.events.extend(change.events))

    def close(self):
        if self.journal:
            self.journal.close()

    def flush_journal(self):
        assert self.journal.flush(DISK_TIMEOUT_SECONDS)

    def process_scene(self, scene, camera="dock", **fields):
        self.node_state.record_heartbeat()
        self.node_state.handle_frame_result(camera, create_frame_result(scene, **fields))

    def play_scene(self, scene, seconds, camera="dock", **fields):
        """Processes one frame of `scene` in each of `seconds`."""
        for _ in range(seconds):
            self.process_scene(scene, camera, **fields)
            self.advance_clock(1)

    def advance_clock(self, seconds):
        self.now += seconds
        self.node_state.handle_tick()

    def send_command(self, text, camera="dock"):
        return self.node_state.submit_command(camera, text, "tester")

    def deliver_events(self):
        """Acknowledges all pending events, as the MQTT output does."""
        cursor = self.node_state.outbox.open_cursor(MQTT_DESTINATION)
        for event in cursor.peek():
            cursor.acknowledge(event.id)

    def get_status(self, camera_id):
        return self.node_state.get_snapshot().cameras[camera_id].status

    @property
    def dock(self):
        return self.get_status("dock")

    @property
    def node(self):
        return self.node_state.get_snapshot().status

    @property
    def event_types(self):
        return [event.type for event in self.events]
