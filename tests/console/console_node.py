"""The real supervisor and console on a thread of the test's process, with fake workers."""

import asyncio
import json
import threading
from contextlib import contextmanager
from functools import cache

import cv2
import uvloop

from firewatchd.alarms.journal.database import read_events
from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene
from firewatchd.config.loader import load_config
from firewatchd.daemon.supervisor import Supervisor
from tests.support.browser import ConsoleClient
from tests.support.fake_workers import FakeWorkers
from tests.support.ports import find_free_port, is_listening, wait_until

USERS = {
    role: {"password": f"{role}-pässword", "role": role}
    for role in ("viewer", "operator", "installer")
}
SQUARE = [[0.1, 0.1], [0.5, 0.1], [0.5, 0.5], [0.1, 0.5]]


def get_credentials(role):
    return role, USERS[role]["password"]


@cache
def render_jpeg():
    return cv2.imencode(".jpg", create_store_scene(ignition_seconds=None)(0))[1].tobytes()


class ConsoleNode:
    """`cameras` maps each id to its keys besides `url`, or to the text of its cameras.d file."""

    def __init__(self, directory, cameras=None, console=None, **settings):
        self.directory = directory
        self.state_dir = directory / "state"
        self.config_path = directory / "firewatchd.yaml"
        self.client = ConsoleClient(**console or {})
        self.settings = {
            "node": "plant-a",
            "state_dir": str(self.state_dir),
            "modbus": {"listen": f"127.0.0.1:{find_free_port()}"},
            "console": self.client.settings,
            **settings,
        }
        (directory / "cameras.d").mkdir(parents=True)
        (directory / "preview.jpg").write_bytes(render_jpeg())
        for index, (camera_id, keys) in enumerate((cameras or {"dock": {}, "yard": {}}).items()):
            if isinstance(keys, dict):
                keys = json.dumps({"url": f"rtsp://127.0.0.1/{index}", **keys})
            self.get_camera_path(camera_id).write_text(keys)
        self.write_config()

    def get_camera_path(self, camera_id):
        return self.directory / "cameras.d" / f"{camera_id}.yaml"

    def write_config(self, **changes):
        self.settings |= changes
        self.config_path.write_text(json.dumps(self.settings))

    def start(self):
        has_started = threading.Event()

        async def run_supervisor():
            self.loop = asyncio.get_running_loop()
            config = load_config(self.config_path, skip_invalid_cameras=True)
            self.supervisor = Supervisor(config, self.config_path, FakeWorkers)
            has_started.set()
            await self.supervisor.run()

        self._thread = threading.Thread(target=lambda: uvloop.run(run_supervisor()), daemon=True)
        self._thread.start()
        assert has_started.wait(60)
        wait_until(lambda: is_listening(self.client.port) and self.snapshot.heartbeat_count > 1)

    def stop(self):
        if self._thread.is_alive():
            self.loop.call_soon_threadsafe(self.supervisor.stop)
            self._thread.join(60)

    def call(self, function, *arguments, **options):
        """Runs `function` on the supervisor's event loop, and returns its result."""

        async def run_function():
            return function(*arguments, **options)

        return asyncio.run_coroutine_threadsafe(run_function(), self.loop).result(60)

    def reload(self, **changes):
        """Returns why the reload failed, or None."""
        self.write_config(**changes)
        reloading = self.supervisor.reload_and_wait()
        return asyncio.run_coroutine_threadsafe(reloading, self.loop).result(60)

    @contextmanager
    def stall(self):
        """Blocks the event loop. The kernel still accepts connections and queues requests."""
        has_stalled, may_resume = threading.Event(), threading.Event()
        self.loop.call_soon_threadsafe(lambda: (has_stalled.set(), may_resume.wait(120)))
        assert has_stalled.wait(60)
        try:
            yield
        finally:
            may_resume.set()

    @property
    def snapshot(self):
        return self.call(self.supervisor.node_state.get_snapshot)

    def get_status(self, camera_id):
        return self.snapshot.cameras[camera_id].status

    def get_masks(self, camera_id="dock"):
        """Returns the masks in force."""
        return self.snapshot.config.cameras[camera_id].masks

    def submit_command(self, camera_id, text):
        return self.call(self.supervisor.node_state.submit_command, camera_id, text, "mqtt")

    def set_scene(self, camera_id, scene):
        """Sets what the camera reports. `fake_workers` lists the scenes."""
        (self.directory / "scene").write_text(scene)
        (self.directory / "scene").replace(self.directory / f"{camera_id}.scene")

    def trigger_alarm(self, camera_id, scene="flame"):
        """Latches an alarm whose fire is gone again, and returns its id."""
        self.set_scene(camera_id, scene)
        alarm_id = wait_until(lambda: self.get_status(camera_id).alarm_id)
        self.set_scene(camera_id, "quiet")
        wait_until(lambda: not self.snapshot.cameras[camera_id].frame_result.detections)
        return alarm_id

    def read_events(self, *types):
        return read_events(self.state_dir, types=types)

    def wait_for_event(self, event_type):
        return wait_until(lambda: self.read_events(event_type))[-1]
