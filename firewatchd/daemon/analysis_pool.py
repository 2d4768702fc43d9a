"""The supervisor's side of the analysis workers, and the assignment of cameras to them."""

import asyncio
import itertools
import logging
import os
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.core.results import FrameResult
from firewatchd.core.state_paths import CameraPaths
from firewatchd.daemon import load_balancing
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.inference_supervisor import InferenceSupervisor
from firewatchd.daemon.ipc import analysis_messages as messages
from firewatchd.daemon.ipc.channel import create_fd_pair
from firewatchd.daemon.ipc.inference_messages import InferenceChannelRequest
from firewatchd.daemon.ipc.worker_messages import (
    ConnectChannel,
    FileSaved,
    HealthReport,
    WorkerKind,
    WorkerStarted,
)
from firewatchd.daemon.worker_listener import WorkerListener
from firewatchd.daemon.worker_process import WorkerProcess

BALANCE_INTERVAL_SECONDS = 20
"""Loads are averaged over this time."""
WORKER_OK = (ComponentHealth.ok(Component.ANALYSIS_WORKER),)

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class AnalyzedCamera:
    camera_id: str
    settings: DetectionSettings
    paths: CameraPaths
    capture_process: WorkerProcess
    epoch: int = -1
    """A result from before the last reset or pipeline start has another, and is dropped."""
    last_result: FrameResult | None = None
    must_accept_view: bool = False
    provider: str | None = None
    is_idle: bool = False
    busy_seconds: float = 0.0
    load: float = 0.0
    """The fraction of its worker's time that it took in the last interval."""


@dataclass(slots=True, eq=False)
class _Worker:
    process: WorkerProcess = field(init=False)
    cameras: dict[str, AnalyzedCamera] = field(default_factory=dict)
    has_heartbeat: bool = False
    """Whether it has sent one since the node's last heartbeat."""
    is_ready: bool = False
    """Whether its current process has loaded the models."""


class AnalysisPool:
    """Runs the workers of one `model`, `accelerator` and `workers` setting."""

    def __init__(
        self,
        fork_server: ForkServer,
        listener: WorkerListener,
        load_message: messages.LoadModels,
        workers_setting: int | Literal["auto"],
    ) -> None:
        self._fork_server, self._listener = fork_server, listener
        self._load_message, self._workers_setting = load_message, workers_setting
        self._inference = InferenceSupervisor(fork_server, load_message.cache_directory)
        self._workers: list[_Worker] = []
        self._max_worker_count = 1
        self._epochs = itertools.count()
        self._tick_count = 0

    def set_camera_count(self, camera_count: int) -> None:
        """Starts the workers for that many configured cameras. Surplus workers stay."""
        initial_count, self._max_worker_count = load_balancing.compute_worker_limits(
            self._workers_setting, camera_count, os.process_cpu_count() or 1
        )
        while len(self._workers) < initial_count:
            self._add_worker()

    async def stop(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.cameras.clear()
        await asyncio.gather(*(worker.process.stop() for worker in workers))
        await self._inference.stop()

    def add_camera(self, camera: AnalyzedCamera) -> None:
        worker = self._workers[load_balancing.select_worker(self._get_loads())]
        worker.cameras[camera.camera_id] = camera
        self._start_pipeline(worker, camera)

    def remove_camera(self, camera: AnalyzedCamera) -> None:
        if worker := self._find_worker(camera):
            del worker.cameras[camera.camera_id]
            worker.process.send(messages.StopPipeline(camera.camera_id))

    def connect_capture(self, camera: AnalyzedCamera) -> None:
        """Gives the camera's two workers a new channel, if both are running."""
        worker = self._find_worker(camera)
        if worker and worker.process.is_running and camera.capture_process.is_running:
            capture_fd, analysis_fd = create_fd_pair()
            camera.capture_process.send(ConnectChannel(camera.camera_id), capture_fd)
            worker.process.send(ConnectChannel(camera.camera_id), analysis_fd)

    def send_command(self, camera: AnalyzedCamera, command: messages.CameraCommand) -> bool:
        """Returns whether the camera's worker is running."""
        if not (worker := self._find_worker(camera)):
            return False
        worker.process.send(command)
        return worker.process.is_running

    def reset_tracks(self, camera: AnalyzedCamera) -> None:
        camera.epoch = next(self._epochs)
        self.send_command(camera, messages.ResetTracks(camera.camera_id, camera.epoch))

    def accept_view(self, camera: AnalyzedCamera) -> None:
        is_sent = self.send_command(camera, messages.AcceptView(camera.camera_id))
        camera.must_accept_view = not is_sent

    def run_tick(self) -> None:
        """Call it once a second."""
        self._inference.check_liveness()
        for worker in self._workers:
            worker.process.check_liveness()
        self._tick_count += 1
        if self._workers and self._tick_count % BALANCE_INTERVAL_SECONDS == 0:
            self._balance_load()

    def _add_worker(self) -> None:
        worker = _Worker()
        worker.process = WorkerProcess(
            self._fork_server,
            WorkerKind.ANALYSIS,
            f"analysis {len(self._workers) + 1}",
            partial(self._handle_message, worker),
            partial(self._handle_exit, worker),
        )
        self._workers.append(worker)

    def _find_worker(self, camera: AnalyzedCamera) -> _Worker | None:
        return next((w for w in self._workers if w.cameras.get(camera.camera_id) is camera), None)

    def _get_loads(self) -> load_balancing.WorkerLoads:
        return [{name: each.load for name, each in w.cameras.items()} for w in self._workers]

    def _start_pipeline(
        self, worker: _Worker, camera: AnalyzedCamera, is_migration: bool = False
    ) -> None:
        camera.epoch, camera.is_idle, camera.provider = next(self._epochs), False, None
        worker.process.send(
            messages.StartPipeline(
                camera.camera_id, camera.settings, camera.paths, camera.epoch, is_migration
            )
        )
        if camera.must_accept_view:
            self.accept_view(camera)
        self.connect_capture(camera)

    def _balance_load(self) -> None:
        cameras = {name: each for w in self._workers for name, each in w.cameras.items()}
        for camera in cameras.values():
            camera.load, camera.busy_seconds = camera.busy_seconds / BALANCE_INTERVAL_SECONDS, 0.0
        if not all(worker.is_ready for worker in self._workers):
            return
        loads, idle_ids = self._get_loads(), [n for n, each in cameras.items() if each.is_idle]
        for move in load_balancing.plan_moves(loads, idle_ids):
            log.info("%s: moving to analysis %d", move.camera_id, move.worker_index + 1)
            camera, worker = cameras[move.camera_id], self._workers[move.worker_index]
            self.remove_camera(camera)
            worker.cameras[move.camera_id] = camera
            self._start_pipeline(worker, camera, is_migration=True)
        can_grow = len(self._workers) < self._max_worker_count
        if can_grow and load_balancing.needs_another_worker(self._get_loads()):
            self._add_worker()

    def _handle_message(self, worker: _Worker, message: object) -> None:
        match message:
            case messages.FrameAnalyzed(camera_id, epoch, result):
                if (camera := worker.cameras.get(camera_id)) and epoch == camera.epoch:
                    camera.last_result = result
                    camera.is_idle &= not result.detections
                    self._listener.handle_frame_result(camera_id, result)
            case messages.WorkerHeartbeat() if worker.process.is_running:
                self._handle_heartbeat(worker, message)
            case HealthReport(camera_id, reports) if camera_id in worker.cameras:
                self._listener.handle_health(camera_id, reports)
            case FileSaved(camera_id, path):
                self._listener.handle_file_saved(camera_id, path)
            case InferenceChannelRequest() if worker.process.is_running:
                self._inference.connect_client(worker.process)
            case WorkerStarted():
                shares_weights = len(self._workers) > 1
                worker.process.send(self._load_message._replace(shares_weights=shares_weights))
                for each in list(worker.cameras.values()):
                    self._start_pipeline(worker, each)

    def _handle_heartbeat(self, worker: _Worker, heartbeat: messages.WorkerHeartbeat) -> None:
        changed_ids = []
        for camera_id, load in heartbeat.loads.items():
            if camera := worker.cameras.get(camera_id):
                camera.busy_seconds += load.busy_seconds
                camera.is_idle = load.is_idle
                self._listener.handle_health(camera_id, WORKER_OK)
                if camera.provider != heartbeat.provider:
                    camera.provider = heartbeat.provider
                    changed_ids.append(camera_id)
        if changed_ids:
            self._listener.set_provider(heartbeat.provider, changed_ids)
        worker.has_heartbeat = worker.is_ready = True
        if all(each.has_heartbeat for each in self._workers):
            for each in self._workers:
                each.has_heartbeat = False
            self._listener.record_heartbeat()

    def _handle_exit(self, worker: _Worker, cause: str) -> None:
        worker.has_heartbeat = worker.is_ready = False
        detail = f"its analysis process {cause}, and is being restarted."
        health = ComponentHealth.failed(Component.ANALYSIS_WORKER, "worker_failed", detail)
        for camera_id in list(worker.cameras):
            self._listener.handle_health(camera_id, [health])
