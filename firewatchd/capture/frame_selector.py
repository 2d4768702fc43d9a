"""Serves frame requests from a GOP buffer, and decodes as few packets as possible.

Files and live streams share it, so that `scan` analyzes the frames that `run` would.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from firewatchd.capture.decoder import Decoder, is_nvdec_available, is_nvdec_beneficial
from firewatchd.capture.gop_buffer import GopBuffer
from firewatchd.core.frame import Frame
from firewatchd.core.frame_request import FrameRequest

MAX_LAG_SECONDS = 6.0
"""A dense request that is further behind the newest packet skips ahead."""
CATCH_UP_SECONDS = 1.0
"""How far behind the newest packet it then resumes."""
MAX_REWIND_SECONDS = 6.0
"""The longest stretch that is decoded again only to reach a past frame."""
MAX_GOP_SECONDS = 60.0
"""A stream without a keyframe for longer is taken to use intra refresh."""
TOLERANCE_SECONDS = 0.001
"""Absorbs rounding errors in sums of times."""


class FrameSelector:
    """Owns one decoder and its position in `buffer`."""

    def __init__(self, buffer: GopBuffer, on_progress: Callable[[], None] | None = None) -> None:
        """`on_progress` is called before each packet is decoded."""
        self._on_progress = on_progress
        self.buffer = buffer
        self.skip_count = 0
        """How often a dense request has skipped ahead."""
        self._decoder: Decoder | None = None
        self._next_index = -1
        """The packet with which the decoder can continue; -1 if it needs a keyframe."""
        self._decoded_frames: deque[Frame] = deque()
        self._position_time = -math.inf
        """Continuing gives no frame at or before this time."""
        self._failed_keyframe_time = -math.inf

    def is_due(self, request: FrameRequest) -> bool:
        """Whether the buffer has reached the end of the request's wait."""
        deadline = request.earliest + request.max_wait_seconds
        return self.buffer.latest_time >= deadline - TOLERANCE_SECONDS

    def select_frame(self, request: FrameRequest, is_ended: bool = False) -> Frame | None:
        """Returns the frame for `request`, or None if that needs more packets.

        `is_ended` states that no more packets will be added.
        """
        earliest = request.earliest - TOLERANCE_SECONDS
        if request.is_dense:
            frame = self._decode_first_from(self._limit_lag(earliest), is_ended)
        else:
            frame = self._decode_latest_keyframe(earliest, is_ended)
            if frame is None and self.is_due(request):
                frame = self._decode_newest(earliest)
        return frame and self._add_gop_index(frame)

    def _add_gop_index(self, frame: Frame) -> Frame:
        index = self.buffer.find_keyframe_before(frame.t)
        if index is None:
            return frame
        keyframe = self.buffer[index]
        if frame.is_keyframe and frame.t > self._failed_keyframe_time:
            keyframe.video_stream.has_intra_refresh = False
        if keyframe.video_stream.has_intra_refresh or frame.t - keyframe.t > MAX_GOP_SECONDS:
            return frame
        return replace(frame, gop_index=index)

    def _decode_latest_keyframe(self, earliest: float, is_ended: bool) -> Frame | None:
        buffer = self.buffer
        if not buffer.keyframe_indices or buffer[buffer.keyframe_indices[-1]].t < earliest:
            return None
        index = buffer.keyframe_indices[-1]
        t, video_stream = buffer[index].t, buffer[index].video_stream
        if not video_stream.has_intra_refresh:
            packet_count = 2 if video_stream.is_interlaced else 1  # One for each field.
            if index + packet_count > buffer.end_index and not is_ended:
                return None
            if frame := self._decode_isolated(index, min(packet_count, buffer.end_index - index)):
                return frame
            # A damaged keyframe ends here too. The next intact one clears the flag.
            video_stream.has_intra_refresh, self._failed_keyframe_time = True, t
        return self._decode_first_from(t - TOLERANCE_SECONDS, is_ended, is_idle=True)

    def _decode_isolated(self, index: int, packet_count: int) -> Frame | None:
        """Returns the keyframe at `index`, decoded without any earlier packet."""
        decoder = self._restart_decoder(index, keyframes_only=True)
        t = self.buffer[index].t
        frames = [frame for _ in range(packet_count) for frame in self._decode_next()]
        if not any(frame.t == t for frame in frames):
            # The decoder delays its output for B-frames that it will not receive.
            frames = decoder.decode_packet(None)
        self._next_index = -1
        if decoder.keyframes_only:
            self._decoder = None  # At 1080p it holds 6 MB, and a new one costs 2 ms.
        return next((frame for frame in frames if frame.t == t), None)

    def _decode_newest(self, earliest: float) -> Frame | None:
        buffer = self.buffer
        if not self._seek(buffer.latest_time, is_idle=True):
            return None
        frame = self._decoded_frames[-1] if self._decoded_frames else None
        self._decoded_frames.clear()
        while self._next_index < buffer.end_index:
            if frames := self._decode_next(buffer.latest_time - CATCH_UP_SECONDS):
                frame = frames[-1]
        if frame is None:
            return None
        self._position_time = frame.t
        return frame if frame.t >= earliest else None

    def _limit_lag(self, earliest: float) -> float:
        buffer = self.buffer
        stale_time = buffer.latest_time - MAX_LAG_SECONDS
        if earliest < stale_time and any(
            earliest <= packet.t < stale_time for packet in buffer.get_packets_from(0)
        ):
            self.skip_count += 1
            return buffer.latest_time - CATCH_UP_SECONDS
        return earliest

    def _decode_first_from(
        self, earliest: float, is_ended: bool, is_idle: bool = False
    ) -> Frame | None:
        buffer = self.buffer
        if buffer.latest_time < earliest or not buffer or not self._seek(earliest, is_idle):
            return None
        while True:
            while self._decoded_frames:
                frame = self._decoded_frames.popleft()
                self._position_time = frame.t
                if frame.t >= earliest:
                    return frame
            if self._next_index < buffer.end_index:
                self._decoded_frames.extend(self._decode_next(earliest))
            elif is_ended and self._decoder and (frames := self._decoder.decode_packet(None)):
                self._decoded_frames.extend(frames)
            else:
                return None

    def _find_start_index(self, t: float) -> int | None:
        """Returns the index of the keyframe from which the first frame at or after `t` decodes."""
        buffer = self.buffer
        index = buffer.find_keyframe_before(t + 2 * TOLERANCE_SECONDS)
        if index is None:
            return None
        keyframe = buffer[index]
        if keyframe.video_stream.has_intra_refresh:
            # The image is complete only one refresh period after a recovery point.
            previous = buffer.find_keyframe_before(keyframe.t - TOLERANCE_SECONDS)
            if previous is not None and buffer[previous].video_stream is keyframe.video_stream:
                return previous
        elif keyframe.t < t and index + 1 in buffer.keyframe_indices:
            return index + 1  # MJPEG: no frame depends on the one before it.
        return index

    def _seek(self, t: float, is_idle: bool) -> bool:
        """Positions the decoder so that it can reach `t`. Returns whether that is possible."""
        can_continue = self._next_index >= self.buffer.start_index
        index = self._find_start_index(t)
        if index is None:
            return can_continue
        if can_continue and self._next_index >= index:
            is_far = t - self.buffer[index].t > MAX_REWIND_SECONDS
            if t > self._position_time or is_far:
                return True
        self._restart_decoder(index, is_continuous=is_idle)
        return True

    def _restart_decoder(
        self, index: int, keyframes_only: bool = False, is_continuous: bool = False
    ) -> Decoder:
        """Positions a decoder at the keyframe `index`.

        A change of `keyframes_only` replaces the decoder, which frees the reference frames of dense
        sampling. `is_continuous` states that even an idle camera must decode all packets.
        """
        keyframe, decoder = self.buffer[index], self._decoder
        video_stream = keyframe.video_stream
        if decoder and decoder.video_stream is not video_stream:
            decoder = None
        use_nvdec = video_stream.nvdec == "required" or bool(decoder and decoder.use_nvdec)
        if is_continuous and video_stream.nvdec == "if_beneficial":
            use_nvdec = is_nvdec_beneficial(video_stream) and is_nvdec_available()
        mode = keyframes_only and not use_nvdec, use_nvdec
        self._decoded_frames.clear()
        if decoder is None or (decoder.keyframes_only, decoder.use_nvdec) != mode:
            decoder = self._decoder = Decoder(video_stream, *mode)
        decoder.restart(keyframe)
        self._next_index, self._position_time = index, -math.inf
        return decoder

    def _decode_next(self, needed_from: float = -math.inf) -> list[Frame]:
        """Decodes one packet. Before `needed_from`, it skips those that no other depends on."""
        packet, decoder = self.buffer[self._next_index], self._decoder
        if decoder is None or packet.video_stream is not decoder.video_stream:
            decoder = self._restart_decoder(self._next_index)
        self._next_index += 1
        if self._on_progress:
            self._on_progress()
        # In H.265 a "non-reference" frame may still serve a higher temporal layer.
        if packet.t < needed_from and packet.video_stream.codec_name == "h264":
            return decoder.decode_packet(packet, skip="NONREF")
        return decoder.decode_packet(packet)
