"""One camera inside an analysis worker: its pipeline, its link to capture, and its files."""

import logging
import time
from dataclasses import replace
from functools import partial

from firewatchd.adaptation.camera_adaptation import CameraAdaptation
from firewatchd.core.errors import UserError
from firewatchd.core.health import Component, ComponentHealth, HealthStatus
from firewatchd.core.results import FrameResult
from firewatchd.daemon.ipc import analysis_messages as messages
from firewatchd.daemon.ipc.capture_link import CaptureLink, Timeline
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.worker_messages import FileSaved, HealthReport, ModelsLoading
from firewatchd.daemon.workers.background_writer import BackgroundFileWriter
from firewatchd.daemon.workers.pipeline_factory import PipelineFactory
from firewatchd.inference.model_monitor import LOAD_TIMEOUT_SECONDS, ModelMonitor
from firewatchd.pipeline.camera_pipeline import CameraPipeline

PIPELINE_RETRY_SECONDS = 5.0
"""The delay before a pipeline that raised an exception is created again."""
VIEW_RETRY_SECONDS = 30.0
MIGRATION_SECONDS = 10.0
"""For this long after a move, the previous worker's `ok` stands in for an `unknown`."""
PIPELINE_KEYS = ("engine", "verify", "fixed_view")
"""A change of one of these settings needs a new pipeline."""

log = logging.getLogger(__name__)


class CameraRunner:
    """An exception in the pipeline faults this camera, and no other."""

    def __init__(
        self,
        message: messages.StartPipeline,
        factory: PipelineFactory,
        monitor: ModelMonitor,
        supervisor: Channel,
        writer: BackgroundFileWriter,
    ) -> None:
        self.camera_id, self._settings, self._paths, self._epoch, is_migration = message
        self._factory, self._monitor = factory, monitor
        self._supervisor, self._writer = supervisor, writer
        self._timeline = Timeline()
        self._pipeline: CameraPipeline | None = None
        self._adaptation: CameraAdaptation | None = None
        self._pipeline_retry_at = 0.0
        self._reference_view = self._read_reference_view()
        self._must_accept_view = False
        self._view_retry_at: float | None = None
        self._model_health: ComponentHealth | None = None
        self._migration_ends_at = time.monotonic() + MIGRATION_SECONDS if is_migration else 0.0
        self._busy_seconds = 0.0
        self._is_idle = False
        self.link: CaptureLink | None = None
        self.is_prealarm = False
        self.is_admitted = is_migration
        """Whether it has passed the worker's `StartupQueue`."""
        self._create_pipeline()

    @property
    def is_dense(self) -> bool:
        """Whether the pending frame request verifies a candidate."""
        return bool(self.link and self.link.request and self.link.request.is_dense)

    def connect_capture(self, fd: int) -> CaptureLink:
        self.link = CaptureLink(fd, self._timeline)
        self._request_frame()
        return self.link

    def handle_command(self, command: messages.CameraCommand) -> None:
        try:
            match command:
                case messages.UpdateSettings(_, settings):
                    previous, self._settings = self._settings, settings
                    if any(getattr(previous, k) != getattr(settings, k) for k in PIPELINE_KEYS):
                        self._create_pipeline()
                    elif self._pipeline:
                        self._pipeline.update_settings(settings)
                case messages.ResetTracks(_, epoch):
                    self._epoch = epoch
                    if self._pipeline:
                        self._pipeline.reset_tracks()
                case messages.AcceptView():
                    self._must_accept_view = not self._pipeline
                    if self._pipeline:
                        self._pipeline.accept_view()
                case messages.SaveAlarmSample(_, path) if self._pipeline:
                    if sample := self._pipeline.dump_alarm_sample():
                        on_success = partial(self._supervisor.send, FileSaved(self.camera_id, path))
                        self._writer.write_file(path, sample, on_success)
        except Exception as error:
            self._handle_failure(error)

    def process_frame(self, scheduling_health: ComponentHealth) -> None:
        """Processes the frame that `link` has received, and requests the next one."""
        assert self.link
        started_at, frame = time.monotonic(), self.link.take_frame()
        if not (pipeline := self._pipeline):
            return
        try:
            result = pipeline.process_frame(frame)
        except Exception as error:
            self._handle_failure(error)
            return
        self._send_result(result, scheduling_health, pipeline.request.is_dense)
        self._request_frame()
        if (view := pipeline.reference_view) and view != self._reference_view:
            self._reference_view = view
            self._save_reference_view(view)
        self._busy_seconds += time.monotonic() - started_at

    def run_maintenance(self, has_self_tested: bool) -> None:
        """Call it once a second."""
        now = time.monotonic()
        if not self._pipeline and now >= self._pipeline_retry_at:
            self._create_pipeline()
        if self._adaptation:
            self._adaptation.refresh()
        if self._reference_view and self._view_retry_at and now >= self._view_retry_at:
            self._save_reference_view(self._reference_view)
        self._report_model_health(is_forced=has_self_tested)

    def take_load(self) -> messages.CameraLoad:
        """Returns the load since the last call."""
        load, self._busy_seconds = messages.CameraLoad(self._busy_seconds, self._is_idle), 0.0
        return load

    def _create_pipeline(self) -> None:
        self._supervisor.send(ModelsLoading(LOAD_TIMEOUT_SECONDS))
        self._report_model_health(is_forced=True)
        if time.monotonic() >= self._migration_ends_at:
            self._report_health(ComponentHealth.unknown(Component.IMAGE_QUALITY))
        try:
            self._pipeline, self._adaptation = self._factory.create_pipeline(
                self._settings, self._paths, self._reference_view
            )
        except Exception as error:
            self._handle_failure(error)
        if self._must_accept_view:
            self.handle_command(messages.AcceptView(self.camera_id))
        self._request_frame()

    def _send_result(
        self, result: FrameResult, scheduling_health: ComponentHealth, is_verifying: bool
    ) -> None:
        is_healthy = all(each.status is HealthStatus.OK for each in result.health)
        self._is_idle = is_healthy and not (is_verifying or result.detections)
        self.is_prealarm = {detection.stage for detection in result.detections} == {"prealarm"}
        health = [*result.health, scheduling_health]
        if time.monotonic() < self._migration_ends_at:
            health = [each for each in health if each.status is not HealthStatus.UNKNOWN]
        result = replace(result, health=tuple(health))
        self._supervisor.send(messages.FrameAnalyzed(self.camera_id, self._epoch, result))

    def _request_frame(self) -> None:
        if self._pipeline and self.link and not self.link.request:
            self.link.request_frame(self._pipeline.request)

    def _handle_failure(self, error: Exception) -> None:
        if isinstance(error, UserError):
            health = ComponentHealth.failed(Component.INFERENCE, "model_failed", str(error))
        else:
            log.error("%s: the pipeline failed", self.camera_id, exc_info=error)
            detail = "its pipeline raised an exception. See the log."
            health = ComponentHealth.failed(Component.INFERENCE, "worker_failed", detail)
        self._pipeline, self._adaptation, self._is_idle = None, None, False
        self._pipeline_retry_at = time.monotonic() + PIPELINE_RETRY_SECONDS
        self._report_health(health)

    def _report_model_health(self, is_forced: bool) -> None:
        health = self._monitor.get_health(self._settings)
        if is_forced or health != self._model_health:
            self._model_health = health
            self._report_health(health)

    def _report_health(self, health: ComponentHealth) -> None:
        self._supervisor.send(HealthReport(self.camera_id, (health,)))

    def _read_reference_view(self) -> bytes | None:
        path = self._paths.reference_view
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            log.error("cannot read %s: %s", path, error.strerror)
            return None

    def _save_reference_view(self, view: bytes) -> None:
        def report_failure(failure: str) -> None:
            self._view_retry_at = time.monotonic() + VIEW_RETRY_SECONDS
            detail = f"{failure}. After a restart, a turned camera would go unnoticed."
            self._report_health(ComponentHealth.degraded(Component.STORAGE, "disk", detail))

        self._view_retry_at = None
        report_success = partial(self._report_health, ComponentHealth.ok(Component.STORAGE))
        self._writer.write_file(self._paths.reference_view, view, report_success, report_failure)
