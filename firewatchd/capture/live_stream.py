"""One live stream: its reader, buffer and decoder, and whether it delivers decodable video."""

import math
import time
from collections.abc import Callable

from firewatchd.capture.clip_recorder import PRE_ALARM_SECONDS, ClipRecorder
from firewatchd.capture.connection import AuthenticationError
from firewatchd.capture.frame_selector import TOLERANCE_SECONDS, FrameSelector
from firewatchd.capture.gop_buffer import GopBuffer
from firewatchd.capture.packet_reader import PacketReader
from firewatchd.capture.stream_config import StreamConfig
from firewatchd.capture.video_stream import UNDECODABLE_MESSAGE
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest
from firewatchd.core.health import Component, ComponentHealth, FaultReason

STREAM_TIMEOUT_SECONDS = 5.0
"""A stream without a packet for this long has failed."""
STARTUP_TIMEOUT_SECONDS = 8.0
"""The time that a stream has for its first keyframe."""
DECODE_TIMEOUT_SECONDS = 5.0
"""A request that is due for this long while packets arrive means that decoding fails."""
DECODER_DELAY_PACKETS = 6
"""B-frames delay a decoder's output by up to this many packets."""


class LiveStream:
    """Serves frame requests in the stream time of its own source."""

    def __init__(
        self,
        config: StreamConfig,
        component: Component,
        wake: Callable[[], None],
        on_progress: Callable[[], None] | None,
    ) -> None:
        self.component = component
        self.reader = PacketReader(config, wake)
        self.buffer = GopBuffer(PRE_ALARM_SECONDS)
        self.selector = FrameSelector(self.buffer, on_progress)
        self.clips: list[ClipRecorder] = []
        self._start_time = time.monotonic()
        self._last_packet_time = -math.inf
        """When the last buffered packet arrived, in monotonic seconds."""
        self._due_time = math.inf
        self._due_index = 0
        """When the pending request became due, and the buffer's end at that time."""
        self._is_undecodable = False
        self.reader.start()

    @property
    def packet_age_seconds(self) -> float:
        return time.monotonic() - self._last_packet_time

    @property
    def current_time(self) -> float:
        """The stream time of the image that the camera captures now; NaN before any packet."""
        return self.buffer.latest_time + self.packet_age_seconds

    def receive_packets(self) -> None:
        """Moves the reader's queued packets to the buffer and to the clips in progress."""
        previous_end_index = self.buffer.end_index
        for packet in self.reader.take_packets():
            self.buffer.add_packet(packet)
            for clip in self.clips:
                clip.add_packet(packet)
        if self.buffer.end_index > previous_end_index:
            arrival_time = self.reader.last_arrival_time
            if arrival_time - self._last_packet_time > STREAM_TIMEOUT_SECONDS:
                self._due_time = math.inf
            self._last_packet_time = arrival_time

    def select_frame(self, request: FrameRequest) -> Frame | None:
        """Returns the frame for `request`, or None; `wake` then signals when to call again."""
        reader = self.reader
        reader.is_batching_allowed = not request.is_dense
        reader.keyframe_wake_time = request.earliest - TOLERANCE_SECONDS
        reader.wake_time = reader.keyframe_wake_time + request.max_wait_seconds
        self.receive_packets()
        if frame := self.selector.select_frame(request):
            self.cancel_request()
            self._is_undecodable = False
        elif self.selector.is_due(request):
            reader.wake_time = reader.keyframe_wake_time = -math.inf
            self._check_decode_timeout()
        elif not self.buffer:
            reader.wake_time = math.inf
        elif self.buffer.keyframe_indices:
            keyframe = self.buffer[self.buffer.keyframe_indices[-1]]
            if keyframe.t >= reader.keyframe_wake_time:  # It needs the packets that follow it.
                reader.wake_time = -math.inf
        return frame

    def cancel_request(self) -> None:
        self.reader.wake_time = self.reader.keyframe_wake_time = self._due_time = math.inf

    def get_health(self) -> ComponentHealth:
        """Returns whether packets arrive and decode."""
        error, now = self.reader.error, time.monotonic()
        reason: FaultReason = "no_frames"
        if self.packet_age_seconds < STREAM_TIMEOUT_SECONDS:
            if not self._is_undecodable and self.reader.has_persistent_lag:
                detail = (
                    f"{self.reader.config.display_address}: the video keeps falling behind real "
                    "time. Check the network, or lower the camera's bit rate or frame rate."
                )
                return ComponentHealth.degraded(self.component, "stream_delayed", detail)
            if not self._is_undecodable:
                return ComponentHealth.ok(self.component)
            cause = f"{UNDECODABLE_MESSAGE}. Check the camera's settings"
        elif error:
            cause = str(error)
            reason = "login_refused" if isinstance(error, AuthenticationError) else reason
        elif now - self._start_time < STARTUP_TIMEOUT_SECONDS and not self.buffer.end_index:
            return ComponentHealth.unknown(self.component)
        elif now - self.reader.last_arrival_time < STREAM_TIMEOUT_SECONDS:
            cause = "no keyframe has arrived yet. Shorten the camera's keyframe interval"
        else:
            cause = "timed out waiting for video. Check the camera and the network"
        detail = f"{self.reader.config.display_address}: {cause}."
        return ComponentHealth.failed(self.component, reason, detail)

    def _check_decode_timeout(self) -> None:
        if self._due_time == math.inf:
            self._due_time, self._due_index = time.monotonic(), self.buffer.end_index
        has_enough_packets = self.buffer.end_index - self._due_index > DECODER_DELAY_PACKETS
        if has_enough_packets and self._last_packet_time - self._due_time > DECODE_TIMEOUT_SECONDS:
            self._due_time, self._is_undecodable = math.inf, True
            self.reader.reconnect()
