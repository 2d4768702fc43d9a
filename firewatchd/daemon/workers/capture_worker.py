"""One camera's process: buffers its packets, decodes on request, and saves its evidence."""

import ctypes
import os
import select
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from firewatchd.capture.clip_recorder import ClipRecorder, mux_mp4
from firewatchd.capture.live_source import LiveFrameSource
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.daemon.ipc.capture_messages import (
    OpenStreams,
    PreviewRequest,
    PreviewResponse,
    RecordEvidence,
    SharedMemoryHandle,
)
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.shared_frame import SharedFrame, create_shared_memory
from firewatchd.daemon.ipc.worker_messages import (
    ConnectChannel,
    FileSaved,
    HealthReport,
    StopWorker,
)
from firewatchd.daemon.partial_clips import get_partial_clip_path
from firewatchd.daemon.workers.background_writer import BackgroundFileWriter
from firewatchd.daemon.workers.jpeg_encoding import encode_preview, encode_snapshot
from firewatchd.pipeline.stream_pair_monitor import StreamPairMonitor

HEALTH_INTERVAL_SECONDS = 2.0
CLIP_CHECKPOINT_SECONDS = 1.5
"""The minimum time between two saves of a clip in progress."""
NICENESS = 5
"""Many cameras wait for one analysis worker, so decoding yields the CPU to it."""
M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8
MMAP_THRESHOLD_BYTES = 400_000


class CaptureWorker:
    def __init__(self, supervisor: Channel) -> None:
        self._supervisor = supervisor
        self._camera_id = ""
        self._source: LiveFrameSource | None = None
        self._analysis: Channel | None = None
        self._wakeup_fd = os.eventfd(0, os.EFD_NONBLOCK)
        self._memory_fd = create_shared_memory()
        self._shared_frame = SharedFrame(self._memory_fd)
        self._writer = BackgroundFileWriter()
        self._request: FrameRequest | None = None
        self._frame: Frame | None = None
        """The last frame that was sent. Its planes are views of the shared memory."""
        self._preview: bytes | None = None
        self._skip_count = 0
        self._health: HealthReport | None = None
        self._next_health_time = 0.0
        self._next_checkpoint_time = 0.0

    def run(self) -> None:
        try:
            while True:
                self._receive_messages()
                if self._source:
                    self._serve_request(self._source)
                    self._save_clips(self._source)
        finally:
            if self._source:
                for clip in self._source.clips:
                    self._save_complete_clip(clip)
                self._source.close()
            self._writer.close()

    def _receive_messages(self) -> None:
        """Waits for a message, a packet of interest, or the next health report."""
        analysis = self._analysis
        files: list[Any] = [self._wakeup_fd, self._supervisor, *([analysis] if analysis else [])]
        timeout = max(0.0, self._next_health_time - time.monotonic()) if self._source else None
        ready_files = select.select(files, [], [], timeout)[0]
        if self._wakeup_fd in ready_files:
            os.eventfd_read(self._wakeup_fd)
        if analysis and analysis in ready_files:
            try:
                self._request = next(reversed(analysis.receive()), self._request)
            except EOFError:
                self._disconnect_analysis()
        if self._supervisor in ready_files:
            for message in self._supervisor.receive():
                self._handle_message(message)

    def _handle_message(self, message: object) -> None:
        match message:
            case StopWorker():
                raise EOFError
            case OpenStreams(camera_id, streams):
                self._camera_id = camera_id
                wake = partial(os.eventfd_write, self._wakeup_fd, 1)
                self._source = LiveFrameSource(
                    streams, wake, StreamPairMonitor(), self._repeat_health
                )
            case ConnectChannel():
                self._disconnect_analysis()
                self._analysis = Channel(self._supervisor.take_fd())
                self._analysis.send(SharedMemoryHandle(), os.dup(self._memory_fd))
            case RecordEvidence(snapshot_path, clip_path, result, caption) if self._source:
                if frame := self._frame:
                    copy = replace(frame, y=frame.y.copy(), u=frame.u.copy(), v=frame.v.copy())
                    encode = partial(encode_snapshot, copy, result, caption)
                    self._writer.write_file(
                        snapshot_path, encode, partial(self._report_file, snapshot_path)
                    )
                if clip_path:
                    self._source.start_clip(clip_path)
                    self._next_checkpoint_time = 0.0
            case PreviewRequest(str(caption)):
                jpeg = encode_preview(self._frame, caption) if self._frame else None
                self._supervisor.send(PreviewResponse(jpeg, caption))
            case PreviewRequest():
                if self._frame and not self._preview:
                    self._preview = encode_preview(self._frame)
                self._supervisor.send(PreviewResponse(self._preview, None))

    def _serve_request(self, source: LiveFrameSource) -> None:
        frame = source.poll_frame(self._request)
        # Health goes first, so that the result of this frame finds the stream's fault cleared.
        health, now = HealthReport(self._camera_id, source.get_health()), time.monotonic()
        # A report that is almost due is sent now, which saves a wakeup.
        if health != self._health or now >= self._next_health_time - HEALTH_INTERVAL_SECONDS / 4:
            self._health, self._next_health_time = health, now + HEALTH_INTERVAL_SECONDS
            self._supervisor.send(health)
        if frame and self._analysis:
            message = self._shared_frame.write_frame(frame, source.skip_count > self._skip_count)
            self._analysis.send(message)
            self._frame = self._shared_frame.read_frame(message, frame.t)
            self._skip_count = source.skip_count
            self._request = self._preview = None

    def _repeat_health(self) -> None:
        """Shows that this worker is alive while it decodes a long backlog."""
        if self._health and (now := time.monotonic()) >= self._next_health_time:
            self._next_health_time = now + HEALTH_INTERVAL_SECONDS
            self._supervisor.send(self._health)

    def _disconnect_analysis(self) -> None:
        if self._analysis:
            self._analysis.close()
        self._analysis = self._request = None

    def _save_clips(self, source: LiveFrameSource) -> None:
        for clip in source.take_completed_clips():
            self._save_complete_clip(clip)
        if source.clips and time.monotonic() >= self._next_checkpoint_time:
            self._next_checkpoint_time = time.monotonic() + CLIP_CHECKPOINT_SECONDS
            for clip in source.clips:
                if clip.packets:
                    mux = partial(mux_mp4, tuple(clip.packets))
                    self._writer.write_file(get_partial_clip_path(clip.path), mux)

    def _save_complete_clip(self, clip: ClipRecorder) -> None:
        def handle_success() -> None:
            get_partial_clip_path(clip.path).unlink(missing_ok=True)
            self._report_file(clip.path)

        self._writer.write_file(clip.path, partial(mux_mp4, clip.packets), handle_success)

    def _report_file(self, path: Path) -> None:
        self._supervisor.send(FileSaved(self._camera_id, path))


def _configure_allocator() -> None:
    """Makes glibc return decoded frames to the system when they are freed, and use one heap."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    mallopt(M_ARENA_MAX, 1)


def run_capture_worker(supervisor: Channel) -> None:
    os.nice(NICENESS)
    _configure_allocator()
    CaptureWorker(supervisor).run()
