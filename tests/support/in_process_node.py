"""The real supervisor and outputs over fake workers, on a thread: a daemon without its start-up."""

import asyncio
import json
import threading
from concurrent.futures import Future

import uvloop

from firewatchd.config.loader import load_config
from firewatchd.daemon.supervisor import Supervisor
from tests.support.fake_workers import FakeWorkers


class InProcessNode:
    """Use it in `with`. It has the cameras `dock` and `yard` unless `settings` names others."""

    def __init__(self, directory, settings):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.state_dir = directory, directory / "state"
        self.config_path = directory / "firewatchd.yaml"
        cameras = {name: {"url": f"rtsp://127.0.0.1/{name}"} for name in ("dock", "yard")}
        self.settings = {"node": "plant-a", "state_dir": str(self.state_dir), "cameras": cameras}
        self.settings |= settings
        self._thread = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.config_path.write_text(json.dumps(self.settings))
        self.state_dir.mkdir(exist_ok=True)
        config, started = load_config(self.config_path), Future()

        def create_workers(*arguments):
            self.workers = FakeWorkers(*arguments)
            return self.workers

        async def run_supervisor():
            try:
                self._supervisor = Supervisor(config, self.config_path, create_workers)
            finally:
                started.set_result(asyncio.get_running_loop())
            await self._supervisor.run()

        self._thread = threading.Thread(target=lambda: uvloop.run(run_supervisor()), daemon=True)
        self._thread.start()
        self._loop = started.result(30)
        self.node_state = self._supervisor.node_state

    def stop(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._supervisor.stop)
            self._thread.join(60)
            self._thread = None

    def run_on_loop(self, function, *arguments, **options):
        """Returns the result of a call on the supervisor's event loop."""

        async def call_function():
            return function(*arguments, **options)

        return asyncio.run_coroutine_threadsafe(call_function(), self._loop).result(30)

    def reload_config(self, **changes):
        self.settings |= changes
        self.config_path.write_text(json.dumps(self.settings))
        self.run_on_loop(self._supervisor.reload)

    def set_scene(self, camera, scene):
        """Sets what a camera sees. The scenes are listed in fake_workers.py."""
        (self.directory / "scene").write_text(scene)
        (self.directory / "scene").replace(self.directory / f"{camera}.scene")

    def send_command(self, text, camera=None):
        return self.run_on_loop(self.node_state.submit_command, camera, text, "test")

    def get_snapshot(self):
        return self.run_on_loop(self.node_state.get_snapshot)

    def get_fault_detail(self, reason):
        """Returns the detail of one of the node's own faults, or "" if it is not active."""
        fault = self.get_snapshot().faults.get(reason)
        return fault.detail if fault else ""
