"""The analysis worker's connection to one capture worker: it sends requests and gets frames."""

import math
import os
from dataclasses import dataclass, replace

from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.daemon.ipc.capture_messages import FrameReady, SharedMemoryHandle
from firewatchd.daemon.ipc.channel import Channel
from firewatchd.daemon.ipc.shared_frame import SharedFrame

NEWEST_KEYFRAME = FrameRequest(-math.inf, max_wait_seconds=1.0)


@dataclass(slots=True)
class Timeline:
    """A pipeline's stream time. It starts at 0, and continues when the capture worker restarts."""

    newest_t: float = 0.0
    newest_decoded_at: float | None = None
    """When the newest frame was decoded, in monotonic seconds."""

    def estimate_stream_time(self, monotonic_time: float) -> float:
        if self.newest_decoded_at is None:
            return 0.0
        return self.newest_t + monotonic_time - self.newest_decoded_at


class CaptureLink:
    """At most one request is pending, so the shared frame is unchanged until the next one."""

    def __init__(self, fd: int, timeline: Timeline) -> None:
        self.channel = Channel(fd)
        self.request: FrameRequest | None = None
        """The pending request, until `take_frame` returns its frame."""
        self._frame_ready: FrameReady | None = None
        self._timeline = timeline
        self._shared_frame: SharedFrame | None = None
        self._offset_seconds: float | None = None
        """The pipeline's stream time minus the capture worker's."""

    def request_frame(self, request: FrameRequest) -> None:
        if self._offset_seconds is None:
            self.request = NEWEST_KEYFRAME
        else:
            self.request = replace(request, earliest=request.earliest - self._offset_seconds)
        self._frame_ready = None
        self.channel.send(self.request)

    def receive_frame(self) -> FrameReady | None:
        """Returns the notification of a frame, if any. Raises EOFError if the peer has exited."""
        for message in self.channel.receive():
            if isinstance(message, SharedMemoryHandle):
                self._shared_frame = SharedFrame(fd := self.channel.take_fd())
                os.close(fd)
            else:
                self._frame_ready = message
                return self._frame_ready
        return None

    def take_frame(self) -> Frame:
        """Returns the received frame, in the pipeline's stream time."""
        message, timeline = self._frame_ready, self._timeline
        assert message and self._shared_frame
        self._frame_ready = self.request = None
        if self._offset_seconds is None:
            self._offset_seconds = timeline.estimate_stream_time(message.decoded_at) - message.t
        t = message.t + self._offset_seconds
        if t >= timeline.newest_t:
            timeline.newest_t, timeline.newest_decoded_at = t, message.decoded_at
        return self._shared_frame.read_frame(message, t)
