"""A `WorkerManager` with real worker processes and fake pipelines, on an event loop of its own."""

import asyncio
import json
import os
import threading
from collections import defaultdict
from contextlib import suppress

import psutil
import uvloop

from firewatchd.config.node import NodeConfig
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.worker_manager import WorkerManager
from tests.support.onnx_models import write_weak_model
from tests.support.ports import wait_until


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


class WorkerHarness:
    """Also the manager's listener. `cameras` maps each id to a video's path or to its keys."""

    def __init__(self, directory, cameras, **settings):
        self.directory = directory
        self.hang_file = directory / "hang"
        """While it exists, an analysis worker that starts hangs in its load."""
        self.results, self.health = defaultdict(list), defaultdict(list)
        self.providers, self.saved_paths, self.heartbeat_count = {}, [], 0
        self._settings = {"model": str(write_weak_model(directory / "weak.onnx"))} | settings
        self._loop = uvloop.new_event_loop()
        fork_server = ForkServer("tests.support.fake_pipeline")
        self.manager = WorkerManager(self._create_config(cameras), self, fork_server)

    def __enter__(self):
        os.environ["FAKE_HANG_FILE"] = str(self.hang_file)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.run_coroutine(self.manager.start())
        return self

    def __exit__(self, *_):
        processes = self.list_processes("fw-")
        self.run_coroutine(self.manager.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        wait_until(lambda: not any(map(is_alive, processes)))

    def run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def call_manager(self, method_name, camera_id, *arguments):
        """Calls the method on the event loop, and clears the camera's earlier results."""

        async def call_method():
            getattr(self.manager, method_name)(camera_id, *arguments)
            self.results[camera_id].clear()

        self.run_coroutine(call_method())

    def apply_config(self, cameras, **settings):
        self.run_coroutine(self.manager.apply_config(self._create_config(cameras, **settings)))

    def wait_for_result(self, camera_id):
        """Returns the fields of the camera's next result, with its stream time as `t`."""
        count = len(self.results[camera_id])
        result = wait_until(lambda: self.results[camera_id][count:], 60)[0]
        return json.loads(result.engine_reason) | {"t": result.t}

    def wait_for_fault(self, camera_id, reason):
        reports = self.health[camera_id]
        return wait_until(lambda: [each for each in reports if each.reason == reason], 60)[0]

    def list_faults(self, camera_id):
        """Leaves out `overload`, which a busy test machine can cause."""
        return [each for each in self.health[camera_id] if each.reason not in (None, "overload")]

    def list_processes(self, name_prefix):
        processes = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.name().startswith(name_prefix) and is_alive(process):
                    processes.append(process)
        return processes

    def get_capture_process(self, camera_id):
        return psutil.Process(self.manager._cameras[camera_id].capture.process.pid)

    def handle_frame_result(self, camera_id, result):
        self.results[camera_id].append(result)
        self.handle_health(camera_id, result.health)

    def handle_health(self, camera_id, reports):
        self.health[camera_id] += reports

    def handle_file_saved(self, camera_id, path):
        self.saved_paths.append(path)

    def record_heartbeat(self):
        self.heartbeat_count += 1

    def set_provider(self, name, camera_ids=None):
        self.providers |= dict.fromkeys(camera_ids, name)

    def _create_config(self, cameras, **settings):
        cameras = {
            camera_id: {"verify": False} | (keys if isinstance(keys, dict) else {"url": str(keys)})
            for camera_id, keys in cameras.items()
        }
        return NodeConfig(
            node="n",
            state_dir=self.directory,
            mqtt={"url": "mqtt://127.0.0.1:1"},
            cameras=cameras,
            **self._settings | settings,
        )
