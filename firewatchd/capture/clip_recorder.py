"""The video around an alarm, remuxed from buffered packets into an MP4 file."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av

from firewatchd.capture.demuxer import UPRIGHT_COMMENT
from firewatchd.capture.gop_buffer import MAX_BYTES, GopBuffer
from firewatchd.capture.video_stream import TICKS_PER_SECOND, TIME_BASE, Packet
from firewatchd.core.errors import UserError

PRE_ALARM_SECONDS = 10.0
POST_ALARM_SECONDS = 10.0
TIMEOUT_MARGIN_SECONDS = 2.0
"""A burning camera stops sending. The clip then ends this long after its scheduled end."""


class ClipRecorder:
    """Collects packets from PRE_ALARM_SECONDS before its creation to POST_ALARM_SECONDS after."""

    def __init__(self, path: Path, buffer: GopBuffer) -> None:
        self.path = path
        self.packets: list[Packet] = []
        self._end_time = buffer.latest_time + POST_ALARM_SECONDS
        self._deadline = time.monotonic() + POST_ALARM_SECONDS + TIMEOUT_MARGIN_SECONDS
        self._byte_count = 0
        self._is_full = False
        start_time = buffer.latest_time - PRE_ALARM_SECONDS
        if (index := buffer.find_keyframe_before(start_time)) is None:  # Intra refresh.
            packets = [packet for packet in buffer.get_packets_from(0) if packet.t >= start_time]
        else:
            packets = buffer.get_packets_from(index)
        for packet in packets:
            if self.packets and not self._has_same_codec(packet):
                self.packets.clear()
            self.packets.append(packet)

    @property
    def is_complete(self) -> bool:
        return self._is_full or time.monotonic() > self._deadline

    def add_packet(self, packet: Packet) -> None:
        if self._is_full:
            return
        if not self.packets:
            if not packet.is_keyframe:
                return
            self._end_time = packet.t + POST_ALARM_SECONDS
        elif not self._has_same_codec(packet):
            self._is_full = True
            return
        elif packet.video_stream is not self.packets[-1].video_stream and not packet.is_keyframe:
            return
        self.packets.append(packet)
        self._byte_count += packet.size
        self._is_full = packet.t >= self._end_time or self._byte_count > 2 * MAX_BYTES

    def _has_same_codec(self, packet: Packet) -> bool:
        previous, current = self.packets[-1].video_stream, packet.video_stream
        return previous is current or (
            previous.codec_name == current.codec_name
            and previous.codec_parameters["extradata"] == current.codec_parameters["extradata"]
        )


def mux_mp4(packets: Sequence[Packet]) -> bytes:
    """Returns an MP4 file of `packets`, with their rotation as its display matrix."""
    if not packets:
        raise UserError("the camera sent no video")
    video_stream = packets[-1].video_stream
    if video_stream.mp4_template is None:
        raise UserError(f"MP4 cannot hold {video_stream.codec_name} video")
    pts_values = [round((packet.t - packets[0].t) * TICKS_PER_SECOND) for packet in packets]
    # Cameras send no DTS. Use the sorted PTS values, shifted so that no DTS exceeds its PTS.
    dts_values = [pts + index for index, pts in enumerate(sorted(pts_values))]
    dts_shift = max(dts - pts for dts, pts in zip(dts_values, pts_values, strict=True))
    content = io.BytesIO()
    try:
        with av.open(content, "w", format="mp4") as container:
            container.metadata["comment"] = UPRIGHT_COMMENT
            stream = container.add_stream_from_template(video_stream.mp4_template, opaque=True)
            stream.time_base = TIME_BASE
            stream.codec_context.width, stream.codec_context.height = video_stream.resolution_wh
            if video_stream.rotation_degrees:
                stream.set_display_rotation(-video_stream.rotation_degrees)
            for packet, pts, dts in zip(packets, pts_values, dts_values, strict=True):
                copy: Any = av.Packet(bytes(packet.data))
                copy.stream, copy.time_base = stream, TIME_BASE
                copy.pts, copy.dts = pts, dts - dts_shift
                copy.is_keyframe = packet.is_keyframe or packet is packets[0]
                copy.duration = round(TICKS_PER_SECOND / video_stream.frame_rate)
                container.mux(copy)
    except av.FFmpegError as error:
        raise UserError(f"the packets cannot be muxed as MP4 ({error.strerror})") from None
    return content.getvalue()
