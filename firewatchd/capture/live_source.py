"""A camera's main stream and optional substream, as one source of frames on one timeline."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from firewatchd.capture.clip_recorder import ClipRecorder
from firewatchd.capture.live_stream import LiveStream
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.health import Component, ComponentHealth, HealthStatus

STREAM_COMPONENTS = Component.MAIN_STREAM, Component.SUBSTREAM
FAILOVER_SECONDS = 2.0
"""One of two streams that sends nothing for this long is replaced by the other."""
SAMPLE_WAIT_SECONDS = 4.0
"""How long a sample for the router waits for a keyframe."""


class StreamRouter(Protocol):
    """Compares the images of the main stream (index 0) and the substream (index 1).

    `now` is in monotonic seconds.
    """

    def add_frame(self, index: int, frame: Frame, now: float) -> None: ...

    def get_next_sample_time(self, index: int) -> float:
        """Returns when `add_frame` should next get a frame of stream `index`."""

    def select_stream(self, is_dense: bool, now: float) -> int:
        """Returns the index of the stream that should serve the pending request."""

    def get_health(self, index: int) -> ComponentHealth: ...


class LiveFrameSource:
    """Serves frame requests from whichever stream is suitable and working."""

    def __init__(
        self,
        configs: Sequence[StreamConfig],
        wake: Callable[[], None],
        router: StreamRouter | None = None,
        on_progress: Callable[[], None] | None = None,
    ) -> None:
        """`configs` holds the main stream and, with a `router`, the substream.

        Other threads call `wake` when `poll_frame` or `get_health` may have a new result.
        `poll_frame` calls `on_progress` between the packets that it decodes.
        """
        self._streams = [
            LiveStream(config, component, wake, on_progress)
            for config, component in zip(configs, STREAM_COMPONENTS, strict=False)
        ]
        self._router = router if len(configs) > 1 else None
        self._active_stream = self._streams[0]
        self._offset_seconds = 0.0
        """This source's time minus the active stream's."""
        self._sample_times = [-math.inf] * len(configs)
        """By stream: the time, in that stream, of the last frame that the router got."""

    @property
    def skip_count(self) -> int:
        """How often dense sampling has fallen behind and skipped ahead."""
        return sum(stream.selector.skip_count for stream in self._streams)

    @property
    def clips(self) -> list[ClipRecorder]:
        """The clips in progress."""
        return [clip for stream in self._streams for clip in stream.clips]

    def poll_frame(self, request: FrameRequest | None) -> Frame | None:
        """Receives new packets, and returns the frame for `request` if it is available."""
        for stream in self._streams:
            stream.receive_packets()
        if self._router:
            self._sample_inactive_stream(self._router)
        if request is None:
            return None
        if self._router:
            self._activate_stream(self._router.select_stream(request.is_dense, time.monotonic()))
        earliest = request.earliest - self._offset_seconds
        frame = self._select_frame(self._active_stream, replace(request, earliest=earliest))
        return frame and replace(frame, t=frame.t + self._offset_seconds)

    def get_health(self) -> tuple[ComponentHealth, ...]:
        """Returns a report for each stream. One that the other stream replaces is DEGRADED."""
        for stream in self._streams:
            stream.receive_packets()
        reports = [stream.get_health() for stream in self._streams]
        if not self._router:
            return tuple(reports)
        for index, report in enumerate(reports):
            if report.status is HealthStatus.OK:
                reports[index] = self._router.get_health(index)
        if not any(report.status is HealthStatus.OK for report in reports):
            return tuple(reports)
        for index, report in enumerate(reports):
            if report.reason and report.status is HealthStatus.FAILED:
                name = "the substream" if index else "the main stream"
                detail = f"monitoring continues without {name}: {report.detail}"
                reports[index] = ComponentHealth.degraded(report.component, report.reason, detail)
        return tuple(reports)

    def start_clip(self, path: Path) -> None:
        """Starts a clip around this moment, from the stream that dense sampling uses."""
        self.poll_frame(None)
        index = self._router.select_stream(True, time.monotonic()) if self._router else 0
        stream = self._find_working_stream(index)
        stream.clips.append(ClipRecorder(path, stream.buffer))

    def take_completed_clips(self) -> list[ClipRecorder]:
        completed = [clip for clip in self.clips if clip.is_complete]
        for stream in self._streams:
            stream.clips = [clip for clip in stream.clips if clip not in completed]
        return completed

    def close(self) -> None:
        for stream in self._streams:
            stream.reader.stop()

    def _find_working_stream(self, preferred_index: int) -> LiveStream:
        for stream in (self._streams[preferred_index], *self._streams):
            is_receiving = stream.packet_age_seconds < FAILOVER_SECONDS
            if is_receiving and stream.get_health().status is HealthStatus.OK:
                return stream
        return self._active_stream

    def _activate_stream(self, preferred_index: int) -> None:
        previous, stream = self._active_stream, self._find_working_stream(preferred_index)
        if stream is previous:
            return
        previous.cancel_request()
        if previous.buffer.end_index:
            self._offset_seconds += previous.current_time - stream.current_time
        self._active_stream = stream

    def _select_frame(self, stream: LiveStream, request: FrameRequest) -> Frame | None:
        frame, index = stream.select_frame(request), self._streams.index(stream)
        if frame and self._router and frame.t > self._sample_times[index]:
            self._sample_times[index] = frame.t
            self._router.add_frame(index, frame, time.monotonic())
        return frame

    def _sample_inactive_stream(self, router: StreamRouter) -> None:
        index = 1 - self._streams.index(self._active_stream)
        stream = self._streams[index]
        if stream.buffer and time.monotonic() >= router.get_next_sample_time(index):
            earliest = max(
                self._sample_times[index] + 1.0, stream.buffer[stream.buffer.start_index].t
            )
            self._select_frame(stream, FrameRequest(earliest, SAMPLE_WAIT_SECONDS))
