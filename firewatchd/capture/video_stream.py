"""The video track of one opened file or connection, and its packets."""

import io
import math
import re
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from firewatchd.capture.stream_config import NvdecPolicy
from firewatchd.capture.timestamps import TimestampNormalizer
from firewatchd.core.errors import UserError
from firewatchd.core.frame import MAX_PIXELS, MAX_RESOLUTION_WH

UNDECODABLE_MESSAGE = "the video is damaged, or larger than {}x{}".format(*MAX_RESOLUTION_WH)
"""FFmpeg rejects both in the same way, before it reports the resolution."""
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS + 64 * MAX_RESOLUTION_WH[0]), "threads": "1"}
"""FFmpeg applies `max_pixels` to the width after padding it to a multiple of 64."""
TICKS_PER_SECOND = 90_000
TIME_BASE = Fraction(1, TICKS_PER_SECOND)
DEFAULT_FRAME_RATE = 25.0
FIELD_STEP_SECONDS = 1 / 60
KEYFRAME_TIMEOUT_SECONDS = 3.0
"""H.265 without a keyframe for this long is decoded from any packet: it may use intra refresh."""

_CODEC_PARAMETER_NAMES = (
    "width",
    "height",
    "pix_fmt",
    "extradata",
    "bits_per_coded_sample",
    "color_range",
    "colorspace",
    "reorder_depth",
)
_FIELD_ORDER_PROGRESSIVE = 1
_SPS_PATTERNS = {
    # A start code or a short length prefix, then the NAL header of a sequence parameter set.
    "h264": re.compile(rb"\0\0(?:\x01|\0.)[\x27\x47\x67]", re.DOTALL),
    "hevc": re.compile(rb"\0\0(?:\x01|\0.)\x42\x01", re.DOTALL),
}
_SPS_SEARCH_BYTES = 1024


class StreamReadError(UserError):
    """A source gives no video. The message has the cause; the caller adds the address."""


@dataclass(slots=True, eq=False)
class Packet:
    """One coded frame or field."""

    t: float
    """Stream time in seconds."""
    is_keyframe: bool
    size: int
    """In bytes."""
    data: Any
    """The PyAV packet, with `t` as its PTS."""
    video_stream: VideoStream
    parameter_packet: Packet | None = None
    """For a keyframe without parameter sets: the last keyframe that had them, if any."""


class VideoStream:
    """The codec parameters and decoding hints of one track. It outlives its container."""

    def __init__(self, stream: Any, rotate: int = 0, nvdec: NvdecPolicy = "never") -> None:
        """`stream` is a PyAV video stream; `rotate` adds degrees clockwise to its own rotation."""
        context = stream.codec_context
        if context is None:
            raise StreamReadError("the video's codec is unknown; use H.264, H.265 or MJPEG")
        if context.width * context.height > MAX_PIXELS:
            raise StreamReadError(UNDECODABLE_MESSAGE)
        self.codec = context.codec
        self.codec_name: str = context.name
        self.codec_parameters = {name: getattr(context, name) for name in _CODEC_PARAMETER_NAMES}
        if self.codec_name not in _SPS_PATTERNS and context.codec_tag.strip("\0").isalnum():
            self.codec_parameters["codec_tag"] = context.codec_tag
        self.resolution_wh: tuple[int, int] = context.width, context.height
        """Before rotation. The decoder updates it."""
        self.rotation_degrees = (_read_rotation(context) + rotate) % 360
        self.is_interlaced = context.field_order > _FIELD_ORDER_PROGRESSIVE
        self.tick_seconds = float(stream.time_base)
        frame_rate = float(stream.guessed_rate or 0)
        self.frame_rate = frame_rate if 0 < frame_rate <= 1000 else DEFAULT_FRAME_RATE
        self.nvdec = nvdec
        self.mp4_template = _create_mp4_template(stream)
        self.has_intra_refresh = False
        """Whether its keyframes are only recovery points, which do not decode by themselves."""
        self._has_started = False
        self._previous_timestamp: float | None = None
        self._first_packet_time: float | None = None
        self._parameter_packet: Packet | None = None

    def create_packet(
        self, data: Any, normalizer: TimestampNormalizer, arrival_time: float | None = None
    ) -> Packet:
        """Wraps the PyAV packet `data`, and replaces its PTS with stream time."""
        ticks, is_keyframe = data.pts, data.is_keyframe
        if ticks is None:
            ticks = data.dts
        timestamp = None if ticks is None else ticks * self.tick_seconds
        if self.is_interlaced:
            previous_timestamp, self._previous_timestamp = self._previous_timestamp, timestamp
            if timestamp is None and previous_timestamp is not None:  # A frame's second field.
                timestamp = previous_timestamp + FIELD_STEP_SECONDS
        t = normalizer.normalize_timestamp(timestamp, is_keyframe, arrival_time)
        data.pts = ticks = round(t * TICKS_PER_SECOND)
        packet = Packet(ticks / TICKS_PER_SECOND, is_keyframe, data.size, data, self)
        if is_keyframe:
            self._has_started = True
            self._link_parameter_sets(packet)
        elif not self._has_started and self.codec_name == "hevc":
            self._start_without_keyframe(packet)
        return packet

    def _link_parameter_sets(self, keyframe: Packet) -> None:
        if (pattern := _SPS_PATTERNS.get(self.codec_name)) is None:
            return
        has_sps = pattern.search(memoryview(keyframe.data), 0, _SPS_SEARCH_BYTES)
        if has_sps or keyframe.data.has_sidedata("new_extradata"):
            self._parameter_packet = keyframe
        else:
            keyframe.parameter_packet = self._parameter_packet

    def _start_without_keyframe(self, packet: Packet) -> None:
        # FFmpeg flags recovery points as keyframes in H.264, but not in H.265.
        if self._first_packet_time is None:
            self._first_packet_time = packet.t
        if packet.t - self._first_packet_time >= KEYFRAME_TIMEOUT_SECONDS:
            packet.is_keyframe = self.has_intra_refresh = self._has_started = True


def _read_rotation(context: Any) -> int:
    """Returns the degrees clockwise in the container's display matrix, as a multiple of 90."""
    if not (matrix := context.coded_side_data.get("display_matrix")):
        return 0
    cosine, sine = struct.unpack_from("=2i", matrix)
    return 90 * round(math.degrees(math.atan2(sine, cosine)) / 90)


def _create_mp4_template(stream: Any) -> Any:
    """Returns a copy of `stream` that outlives its container; None if MP4 lacks its codec."""
    container = av.open(io.BytesIO(), "w", format="mp4")
    try:
        return container.add_stream_from_template(stream, opaque=True)
    except av.FFmpegError, ValueError:
        return None
