"""Compression artifacts from a real encoder, without a file."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av
import cv2

from firewatchd.core.frame import Pixels


def compress_frames(frames: Sequence[Pixels], crf: int, keyframe_interval: int) -> list[Pixels]:
    """Returns BGR `frames` of even size after H.264 encoding at quality `crf`, and decoding."""
    encoder: Any = av.CodecContext.create("libx264", "w")
    decoder: Any = av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 15)
    encoder.thread_count = decoder.thread_count = 1
    encoder.options = {
        "preset": "superfast",
        "tune": "zerolatency",
        "crf": str(crf),
        "g": str(keyframe_interval),
    }
    decoded = []
    for index, bgr in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420), "yuv420p")
        frame.pts = index
        for packet in encoder.encode(frame):
            decoded += decoder.decode(packet)
    return [cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2BGR_I420) for frame in decoded]
