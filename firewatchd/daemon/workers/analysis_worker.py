"""A process that runs the pipelines of some cameras, one frame at a time."""

import ctypes
import selectors
import time
from collections.abc import Callable

from firewatchd.daemon.ipc import analysis_messages as messages
from firewatchd.daemon.ipc.capture_link import NEWEST_KEYFRAME
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.inference_messages import ConnectInference, InferenceChannelRequest
from firewatchd.daemon.ipc.remote_backend import InferenceClient, RemoteBackend
from firewatchd.daemon.ipc.worker_messages import ConnectChannel, ModelsLoading, StopWorker
from firewatchd.daemon.scheduler import FrameScheduler
from firewatchd.daemon.startup_queue import ADMISSION_INTERVAL_SECONDS, StartupQueue
from firewatchd.daemon.workers.background_writer import BackgroundFileWriter
from firewatchd.daemon.workers.camera_runner import CameraRunner
from firewatchd.daemon.workers.pipeline_factory import PipelineFactory
from firewatchd.inference.backend import InferenceBackend
from firewatchd.inference.job_runner import BackgroundJobRunner
from firewatchd.inference.model_monitor import LOAD_TIMEOUT_SECONDS, ModelMonitor
from firewatchd.inference.model_registry import ModelRegistry
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.inference.providers import list_candidate_providers

HEARTBEAT_INTERVAL_SECONDS = 1.0
MAX_FIRST_FRAME_AGE_SECONDS = 1.0
"""A first frame that waited longer for its admission is replaced with a new one."""

CreateFactory = Callable[[ModelRegistry], PipelineFactory]


class AnalysisWorker:
    _monitor: ModelMonitor
    _factory: PipelineFactory

    def __init__(self, supervisor: Channel, create_factory: CreateFactory) -> None:
        self._supervisor, self._create_factory = supervisor, create_factory
        self._selector = selectors.DefaultSelector()
        self._selector.register(supervisor, selectors.EVENT_READ)
        self._scheduler = FrameScheduler()
        self._startup_queue = StartupQueue()
        self._writer = BackgroundFileWriter()
        self._inference = InferenceClient(lambda: supervisor.send(InferenceChannelRequest()))
        self._runners: dict[str, CameraRunner] = {}
        self._heartbeat_at: float | None = None
        """None until the models are loaded."""

    def run(self) -> None:
        """Runs until the supervisor stops it or closes the channel, which raises EOFError."""
        try:
            while self._heartbeat_at is None:
                self._receive_messages(None)
            while True:
                idle_seconds = self._heartbeat_at - time.monotonic()
                if self._startup_queue:
                    idle_seconds = min(idle_seconds, ADMISSION_INTERVAL_SECONDS)
                self._receive_messages(0.0 if self._scheduler else idle_seconds)
                if self._startup_queue:
                    self._admit_next_camera()
                if self._scheduler:
                    self._process_next_frame()
                if time.monotonic() >= self._heartbeat_at:
                    self._send_heartbeat()
        finally:
            self._writer.close()

    def _receive_messages(self, timeout_seconds: float | None) -> None:
        ready = [key.data for key, _ in self._selector.select(timeout_seconds)]
        for runner in filter(None, ready):
            self._receive_frame(runner)
        if None in ready:
            for message in self._supervisor.receive():
                self._handle_message(message)

    def _receive_frame(self, runner: CameraRunner) -> None:
        link = runner.link
        assert link
        try:
            frame = link.receive_frame()
        except EOFError:
            self._disconnect_capture(runner)
            return
        if frame and not runner.is_admitted:
            self._startup_queue.add_camera(runner.camera_id, frame.decoded_at)
        elif frame:
            self._scheduler.enqueue_frame(
                runner.camera_id,
                frame.decoded_at,
                runner.is_dense,
                frame.has_skipped,
                runner.is_prealarm,
            )

    def _admit_next_camera(self) -> None:
        now, dense_count = time.monotonic(), sum(each.is_dense for each in self._runners.values())
        if not (admitted := self._startup_queue.pop_admitted_camera(now, dense_count)):
            return
        camera_id, decoded_at = admitted
        runner = self._runners[camera_id]
        runner.is_admitted = True
        if runner.link and now - decoded_at > MAX_FIRST_FRAME_AGE_SECONDS:
            runner.link.request_frame(NEWEST_KEYFRAME)
        else:
            self._scheduler.enqueue_frame(camera_id, now, is_dense=False)

    def _handle_message(self, message: object) -> None:
        match message:
            case StopWorker():
                raise EOFError
            case messages.LoadModels():
                self._load_models(message)
            case messages.StartPipeline(camera_id):
                self._stop_pipeline(camera_id)
                self._runners[camera_id] = CameraRunner(
                    message, self._factory, self._monitor, self._supervisor, self._writer
                )
                self._heartbeat_at = 0.0
            case messages.StopPipeline(camera_id):
                self._stop_pipeline(camera_id)
            case ConnectChannel(camera_id):
                runner = self._runners[camera_id]
                self._disconnect_capture(runner)
                link = runner.connect_capture(self._supervisor.take_fd())
                self._selector.register(link.channel, selectors.EVENT_READ, runner)
            case ConnectInference():
                self._inference.connect(self._supervisor.take_fd())
            case _ if isinstance(message, messages.CameraCommand):
                self._runners[message.camera_id].handle_command(message)

    def _load_models(self, message: messages.LoadModels) -> None:
        self._supervisor.send(ModelsLoading(LOAD_TIMEOUT_SECONDS))
        cpu_backend = OnnxBackend(
            "cpu", message.cache_directory if message.shares_weights else None
        )
        backends: list[InferenceBackend] = [
            cpu_backend if provider == "cpu" else RemoteBackend(provider, self._inference)
            for provider in list_candidate_providers(message.accelerator)
        ]
        models = ModelRegistry(
            message.model,
            message.accelerator,
            self_test=True,
            backends=backends,
            job_runner=BackgroundJobRunner(),
        )
        self._factory = self._create_factory(models)
        self._monitor = ModelMonitor(
            models, message.accelerator, message.cache_directory, self._writer.write_file
        )
        models.preload_models(message.preloaded_settings)
        ctypes.CDLL(None).malloc_trim(0)  # Graph optimization frees twice the weights' size.
        self._heartbeat_at = 0.0

    def _stop_pipeline(self, camera_id: str) -> None:
        if runner := self._runners.pop(camera_id, None):
            self._disconnect_capture(runner)

    def _disconnect_capture(self, runner: CameraRunner) -> None:
        self._scheduler.remove_camera(runner.camera_id)
        self._startup_queue.remove_camera(runner.camera_id)
        if runner.link:
            self._selector.unregister(runner.link.channel)
            runner.link.channel.close()
            runner.link = None

    def _process_next_frame(self) -> None:
        camera_id = self._scheduler.pop_next_camera(now := time.monotonic())
        self._runners[camera_id].process_frame(self._scheduler.get_health(camera_id, now))

    def _send_heartbeat(self) -> None:
        has_self_tested = self._monitor.run_maintenance()
        for runner in self._runners.values():
            runner.run_maintenance(has_self_tested)
        loads = {camera_id: runner.take_load() for camera_id, runner in self._runners.items()}
        self._supervisor.send(messages.WorkerHeartbeat(self._monitor.models.provider, loads))
        self._heartbeat_at = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS


def run_analysis_worker(
    supervisor: Channel, create_factory: CreateFactory = PipelineFactory
) -> None:
    AnalysisWorker(supervisor, create_factory).run()
