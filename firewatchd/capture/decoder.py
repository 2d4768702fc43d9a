"""Decodes packets to frames. A damaged packet gives no frame and no error."""

import ctypes
from dataclasses import replace
from functools import cache
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel, HWDevice

from firewatchd.capture.video_stream import (
    DECODER_OPTIONS,
    TICKS_PER_SECOND,
    Packet,
    StreamReadError,
    VideoStream,
)
from firewatchd.core.frame import MAX_PIXELS, Frame, Pixels, rotate_frame

PLANAR_FORMATS = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in ("420", "422", "444")}
# FFmpeg's AVColorRange and AVColorSpace.
RANGE_FULL = 2
SPACE_BT709, SPACE_UNSPECIFIED = 1, 2
HD_HEIGHT = 720
NVDEC_LIBRARY = "libnvcuvid.so.1"
FULL_HD_PIXELS = 1920 * 1080
INTRA_REFRESH_SECONDS = 3.0
"""After a start without a keyframe, frames are incomplete and are dropped for this long."""


class Decoder:
    """One FFmpeg decoder for `video_stream`. Deleting it frees its reference frames."""

    def __init__(
        self, video_stream: VideoStream, keyframes_only: bool = False, use_nvdec: bool = False
    ) -> None:
        """With `keyframes_only`, the output must not serve as a reference for later packets."""
        self.video_stream = video_stream
        self.keyframes_only = keyframes_only
        self.use_nvdec = use_nvdec
        self._context = _create_context(video_stream, use_nvdec)
        for name, value in video_stream.codec_parameters.items():
            if value:
                setattr(self._context, name, value)
        options = dict(DECODER_OPTIONS)
        width, height = video_stream.resolution_wh
        if keyframes_only and width * height >= FULL_HD_PIXELS:
            # Analysis scales such a frame down, which removes block edges as well.
            options["skip_loop_filter"] = "all"
        self._outputs_incomplete_frames = video_stream.has_intra_refresh
        if self._outputs_incomplete_frames and video_stream.codec_name == "hevc":
            options["flags"] = "+output_corrupt"
        self._context.options = options
        self._context.thread_count = 1
        self._start_time: float | None = None

    def restart(self, keyframe: Packet) -> None:
        """Discards all reference frames, so that `keyframe` can be decoded next."""
        if keyframe.parameter_packet:
            self.decode_packet(keyframe.parameter_packet, skip="ALL")
        if self._context.is_open:
            self._context.flush_buffers()
        self._start_time = keyframe.t

    def decode_packet(self, packet: Packet | None, skip: str = "DEFAULT") -> list[Frame]:
        """Returns the frames that are complete after `packet`, in presentation order.

        None drains the decoder, which then needs a keyframe. `skip` is FFmpeg's `skip_frame`.
        """
        self._context.skip_frame = skip
        try:
            outputs = self._context.decode(packet and packet.data)
        except av.FFmpegError:
            outputs = []
        if packet is None and self._context.is_open:
            self._context.flush_buffers()
        frames = []
        for output in outputs:
            if self._is_usable(output):
                self.video_stream.resolution_wh = output.width, output.height
                # The container's rotation takes precedence over one in the bitstream.
                degrees = self.video_stream.rotation_degrees or -90 * round(output.rotation / 90)
                frames.append(rotate_frame(_convert_frame(output), degrees))
        return frames

    def _is_usable(self, output: Any) -> bool:
        if output.pts is None or output.width * output.height > MAX_PIXELS:
            return False
        if self._outputs_incomplete_frames and output.is_corrupt and self._start_time is not None:
            return bool(output.pts / TICKS_PER_SECOND >= self._start_time + INTRA_REFRESH_SECONDS)
        return True


def is_nvdec_beneficial(video_stream: VideoStream) -> bool:
    """Whether decoding every frame of `video_stream` costs more than a CUDA context does."""
    width, height = video_stream.resolution_wh
    return width * height >= FULL_HD_PIXELS and video_stream.codec_name in ("h264", "hevc")


@cache
def is_nvdec_available() -> bool:
    try:
        ctypes.CDLL(NVDEC_LIBRARY)
        HWDevice("cuda")
    except OSError, av.FFmpegError, ValueError:
        return False
    return True


def check_nvdec() -> None:
    """Raises StreamReadError if NVDEC cannot be used. A failure is not cached."""
    if not is_nvdec_available():
        is_nvdec_available.cache_clear()
        raise StreamReadError(
            'NVDEC is not available. Install the NVIDIA driver, or set "decoder: cpu"'
        )


def _create_context(video_stream: VideoStream, use_nvdec: bool) -> Any:
    if use_nvdec:
        hwaccel = HWAccel("cuda", allow_software_fallback=video_stream.nvdec != "required")
        try:
            return av.CodecContext.create(video_stream.codec, hwaccel=hwaccel)
        except av.FFmpegError, NotImplementedError, RuntimeError, ValueError:
            pass  # The GPU lacks this codec or has no memory left; the CPU keeps monitoring.
    return av.CodecContext.create(video_stream.codec)


def _convert_frame(output: Any) -> Frame:
    """Returns a PyAV frame as a Frame, without copying 8-bit YUV planes."""
    t, is_keyframe = output.pts / TICKS_PER_SECOND, bool(output.key_frame)
    format_name, colorspace = output.format.name, output.colorspace
    if format_name == "nv12":
        y, uv = _view_plane(output.planes[0]), _view_plane(output.planes[1], bytes_per_pixel=2)
        u, v = uv[:, 0::2], uv[:, 1::2]
    elif format_name in PLANAR_FORMATS:
        y, u, v = map(_view_plane, output.planes)
    else:
        frame = Frame.from_bgr(output.to_ndarray(format="bgr24"), t)
        return replace(frame, is_keyframe=is_keyframe)
    full_range = output.color_range == RANGE_FULL or format_name.startswith("yuvj")
    # Players assume BT.709 for untagged HD video.
    is_untagged_hd = colorspace == SPACE_UNSPECIFIED and output.height >= HD_HEIGHT
    return Frame(t, y, u, v, full_range, colorspace == SPACE_BT709 or is_untagged_hd, is_keyframe)


def _view_plane(plane: Any, bytes_per_pixel: int = 1) -> Pixels:
    rows = np.frombuffer(plane, np.uint8, plane.height * plane.line_size)
    return rows.reshape(plane.height, -1)[:, : plane.width * bytes_per_pixel]
