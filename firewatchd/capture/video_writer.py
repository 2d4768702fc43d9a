"""Encodes BGR images as an H.264 file."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av

from firewatchd.core.errors import UserError
from firewatchd.core.frame import Pixels, resize_image

KEYFRAME_INTERVAL_SECONDS = 2.0
SPACE_BT601 = 6
"""FFmpeg's AVCOL_SPC_SMPTE170M: the matrix with which it converts from BGR."""


class VideoWriter:
    """Writes images at a constant `frame_rate`, all at the resolution of the first."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.path = path
        self._container = av.open(f"file:{path}", "w")
        options = {"preset": "superfast", "crf": "21", "sc_threshold": "0", "bf": "0"}
        options["g"] = str(max(1, round(frame_rate * KEYFRAME_INTERVAL_SECONDS)))
        self._stream: Any = self._container.add_stream(
            "libx264", Fraction(frame_rate).limit_denominator(1001), options=dict(options)
        )
        self._stream.codec_context.colorspace = SPACE_BT601
        self._frame_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._container:
            if self._frame_count:
                self._encode_frame(None)

    def write_frame(self, bgr: Pixels) -> None:
        """Appends a (height, width, 3) BGR image."""
        context = self._stream.codec_context
        if not self._frame_count:  # 4:2:0 needs even dimensions.
            context.height, context.width = (max(2, side & ~1) for side in bgr.shape[:2])
        resized = resize_image(bgr, (context.width, context.height))
        frame = av.VideoFrame.from_ndarray(resized, "bgr24")
        frame.pts = self._frame_count
        self._encode_frame(frame)
        self._frame_count += 1

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        try:
            self._container.mux(self._stream.encode(frame))
        except (av.FFmpegError, OSError) as error:
            raise UserError(f"{self.path}: cannot write the video: {error.strerror}") from None
