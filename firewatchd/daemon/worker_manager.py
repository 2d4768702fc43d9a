"""The supervisor's interface to the workers: one capture process a camera, and the analysis pool.

It loads neither FFmpeg, OpenCV nor ONNX Runtime, whose crashes must not reach the alarm path.
"""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from firewatchd.capture.stream_config import StreamConfig
from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.config.node import NodeConfig
from firewatchd.core.results import FrameResult
from firewatchd.core.state_paths import StatePaths
from firewatchd.daemon.analysis_pool import AnalysisPool, AnalyzedCamera
from firewatchd.daemon.capture_supervisor import CaptureSupervisor
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.ipc.analysis_messages import LoadModels, SaveAlarmSample, UpdateSettings
from firewatchd.daemon.ipc.capture_messages import RecordEvidence
from firewatchd.daemon.partial_clips import recover_all_clips
from firewatchd.daemon.worker_listener import WorkerListener


@dataclass(frozen=True, slots=True)
class _OpenCamera:
    capture: CaptureSupervisor
    analysis: AnalyzedCamera


class WorkerManager:
    """Methods that take a `camera_id` ignore a camera that is not open."""

    def __init__(
        self, config: NodeConfig, listener: WorkerListener, fork_server: ForkServer | None = None
    ) -> None:
        self._config, self._listener = config, listener
        self._fork_server = fork_server or ForkServer()
        self._paths = StatePaths(config.state_dir.absolute())
        self._pool = self._create_pool()
        self._cameras: dict[str, _OpenCamera] = {}
        self._is_requested: dict[str, bool] = {}
        """The last `start_camera` or `stop_camera` of each camera."""
        self._settings: dict[str, DetectionSettings] = {}
        """The settings in force, by configured camera."""
        self._stop_tasks: set[asyncio.Task[None]] = set()
        self._tick_task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await asyncio.to_thread(recover_all_clips, self._config.state_paths.evidence_directory)
        self._tick_task = asyncio.create_task(self._run_tick_loop())
        await self.apply_config(self._config)

    async def stop(self) -> None:
        if self._tick_task:
            self._tick_task.cancel()
        self._tick_task = None
        for camera_id in list(self._cameras):
            self._close_camera(camera_id)
        try:
            await asyncio.gather(self._pool.stop(), *self._stop_tasks)
        finally:
            self._fork_server.kill()

    async def apply_config(self, config: NodeConfig) -> None:
        """Restarts only the workers and pipelines that `config` changes."""
        previous, self._config = self._config, config
        for camera_id in list(self._is_requested):
            camera = config.cameras.get(camera_id)
            previous_camera = previous.cameras[camera_id]
            if not camera or camera.standby_for != previous_camera.standby_for:
                del self._is_requested[camera_id]
        for camera_id, open_camera in list(self._cameras.items()):
            is_kept = self._should_open(camera_id)
            if not is_kept or open_camera.capture.streams != self._get_streams(camera_id):
                self._close_camera(camera_id)

        self._settings = {k: v for k, v in self._settings.items() if k in config.cameras}
        for camera_id, camera in config.cameras.items():
            old_camera = previous.cameras.get(camera_id)
            is_same = old_camera and _copy_settings(old_camera) == _copy_settings(camera)
            if not is_same or camera_id not in self._settings:
                self.update_settings(camera_id, camera.resolve(None))

        retired_pool = None
        if any(getattr(previous, key) != getattr(config, key) for key in _POOL_KEYS):
            retired_pool, self._pool = self._pool, self._create_pool()
        self._pool.set_camera_count(len(config.cameras))
        if retired_pool:
            for open_camera in self._cameras.values():
                retired_pool.remove_camera(open_camera.analysis)
                self._pool.add_camera(open_camera.analysis)
        for camera_id in config.cameras:
            self._open_camera(camera_id)
        await asyncio.gather(*self._stop_tasks, *([retired_pool.stop()] if retired_pool else []))

    def start_camera(self, camera_id: str) -> None:
        """Opens a configured camera. One with `standby_for` is closed until this call."""
        if camera_id in self._config.cameras:
            self._is_requested[camera_id] = True
            self._open_camera(camera_id)

    def stop_camera(self, camera_id: str) -> None:
        if camera_id in self._config.cameras:
            self._is_requested[camera_id] = False
            self._close_camera(camera_id)

    def update_settings(self, camera_id: str, settings: DetectionSettings) -> None:
        """Applies resolved settings to a configured camera, if they differ. Tracks are kept."""
        settings = _copy_settings(settings)
        if camera_id in self._config.cameras and settings != self._settings.get(camera_id):
            self._settings[camera_id] = settings
            if camera := self._cameras.get(camera_id):
                camera.analysis.settings = settings
                self._pool.send_command(camera.analysis, UpdateSettings(camera_id, settings))

    def reset_tracks(self, camera_id: str) -> None:
        """Makes the camera confirm its detections again. Results in flight are dropped."""
        if camera := self._cameras.get(camera_id):
            self._pool.reset_tracks(camera.analysis)

    def accept_view(self, camera_id: str) -> None:
        if camera := self._cameras.get(camera_id):
            self._pool.accept_view(camera.analysis)

    def record_evidence(
        self,
        camera_id: str,
        snapshot_path: Path,
        clip_path: Path | None,
        result: FrameResult | None = None,
    ) -> None:
        """Saves a JPEG with the detections of `result`, by default the camera's last result.

        With `clip_path` it also saves the alarm's sample, and its clip when that is complete.
        """
        if not (camera := self._cameras.get(camera_id)):
            return
        snapshot_path, clip_path = snapshot_path.absolute(), clip_path and clip_path.absolute()
        result, caption = result or camera.analysis.last_result, self._format_caption(camera_id)
        camera.capture.record_evidence(RecordEvidence(snapshot_path, clip_path, result, caption))
        if clip_path:
            command = SaveAlarmSample(camera_id, snapshot_path.with_suffix(".sample.npz"))
            self._pool.send_command(camera.analysis, command)

    async def get_preview(self, camera_id: str, captioned: bool = False) -> bytes | None:
        """Returns a small JPEG of the last analyzed frame, or None."""
        if not (camera := self._cameras.get(camera_id)):
            return None
        caption = self._format_caption(camera_id) if captioned else None
        return await camera.capture.get_preview(caption)

    def _create_pool(self) -> AnalysisPool:
        config = self._config
        # These two keys select the models.
        by_models = {(camera.engine, camera.verify): camera for camera in config.cameras.values()}
        preloaded = tuple(map(_copy_settings, by_models.values()))
        cache_directory = self._paths.cache_directory
        message = LoadModels(config.model, config.accelerator, cache_directory, preloaded)
        return AnalysisPool(self._fork_server, self._listener, message, config.workers)

    def _should_open(self, camera_id: str) -> bool:
        camera = self._config.cameras.get(camera_id)
        return camera is not None and self._is_requested.get(camera_id, not camera.standby_for)

    def _get_streams(self, camera_id: str) -> tuple[StreamConfig, ...]:
        return StreamConfig.from_config(self._config.cameras[camera_id], self._config.accelerator)

    def _open_camera(self, camera_id: str) -> None:
        if not self._tick_task or camera_id in self._cameras or not self._should_open(camera_id):
            return
        capture = CaptureSupervisor(
            self._fork_server,
            camera_id,
            self._get_streams(camera_id),
            self._listener,
            lambda: self._pool.connect_capture(analysis),
        )
        paths = self._paths.get_camera_paths(camera_id)
        analysis = AnalyzedCamera(camera_id, self._settings[camera_id], paths, capture.process)
        self._cameras[camera_id] = _OpenCamera(capture, analysis)
        self._pool.add_camera(analysis)

    def _close_camera(self, camera_id: str) -> None:
        if camera := self._cameras.pop(camera_id, None):
            self._pool.remove_camera(camera.analysis)
            # Started eagerly, so that the worker reports nothing after this call.
            task = asyncio.create_task(camera.capture.process.stop(), eager_start=True)
            self._stop_tasks.add(task)
            task.add_done_callback(self._stop_tasks.discard)

    def _format_caption(self, camera_id: str) -> str:
        local_time = datetime.now(UTC).astimezone(self._config.zone_info)
        name = self._config.cameras[camera_id].name or camera_id
        return f"{name}   {local_time:%Y-%m-%d %H:%M:%S %Z}"

    async def _run_tick_loop(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._pool.run_tick()
            for camera in list(self._cameras.values()):
                camera.capture.process.check_liveness()


_POOL_KEYS = ("model", "accelerator", "workers")


def _copy_settings(settings: DetectionSettings) -> DetectionSettings:
    """Returns the detection settings of a camera's configuration, without its credentials."""
    fields = DetectionSettings.model_fields
    return DetectionSettings.model_construct(
        settings.model_fields_set & fields.keys(), **{key: getattr(settings, key) for key in fields}
    )
