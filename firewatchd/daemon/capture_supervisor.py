"""The supervisor's side of one camera's capture worker."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firewatchd.capture.stream_config import StreamConfig
from firewatchd.core.health import Component, ComponentHealth
from firewatchd.daemon.fork_server import ForkServer
from firewatchd.daemon.ipc.capture_messages import (
    OpenStreams,
    PreviewRequest,
    PreviewResponse,
    RecordEvidence,
)
from firewatchd.daemon.ipc.worker_messages import FileSaved, HealthReport, WorkerKind, WorkerStarted
from firewatchd.daemon.partial_clips import recover_clip
from firewatchd.daemon.worker_listener import WorkerListener
from firewatchd.daemon.worker_process import WorkerProcess

PREVIEW_TIMEOUT_SECONDS = 3.0


class CaptureSupervisor:
    def __init__(
        self,
        fork_server: ForkServer,
        camera_id: str,
        streams: tuple[StreamConfig, ...],
        listener: WorkerListener,
        handle_start: Callable[[], None],
    ) -> None:
        """Starts the worker. `handle_start` is called after each start and restart."""
        self.streams = streams
        self._camera_id, self._listener, self._handle_start = camera_id, listener, handle_start
        self._previews: dict[str | None, asyncio.Future[bytes | None]] = {}
        """The pending requests, by caption."""
        self._pending_clip_paths: set[Path] = set()
        self.process = WorkerProcess(
            fork_server, WorkerKind.CAPTURE, camera_id, self._handle_message, self._handle_exit
        )

    def record_evidence(self, request: RecordEvidence) -> None:
        if request.clip_path:
            self._pending_clip_paths.add(request.clip_path)
        self.process.send(request)

    async def get_preview(self, caption: str | None) -> bytes | None:
        """Returns a small JPEG of the last analyzed frame, or None if there is none in time."""
        if not self.process.is_running:
            return None
        if not (preview := self._previews.get(caption)):
            preview = self._previews[caption] = asyncio.get_running_loop().create_future()
            self.process.send(PreviewRequest(caption))
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(preview), PREVIEW_TIMEOUT_SECONDS)
        return None

    def _handle_message(self, message: object) -> None:
        match message:
            case WorkerStarted():
                self.process.send(OpenStreams(self._camera_id, self.streams))
                self._handle_start()
            case HealthReport(_, reports) if self.process.is_running:
                self._listener.handle_health(self._camera_id, reports)
            case PreviewResponse(jpeg, caption) if caption in self._previews:
                self._previews.pop(caption).set_result(jpeg)
            case FileSaved(_, path):
                self._pending_clip_paths.discard(path)
                self._listener.handle_file_saved(self._camera_id, path)

    def _handle_exit(self, cause: str) -> None:
        self._previews.clear()
        while self._pending_clip_paths:
            path = self._pending_clip_paths.pop()
            asyncio.get_running_loop().run_in_executor(None, recover_clip, path)
        detail = f"its capture process {cause}, and is being restarted."
        health = ComponentHealth.failed(Component.MAIN_STREAM, "worker_failed", detail)
        self._listener.handle_health(self._camera_id, [health])
