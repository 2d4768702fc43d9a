"""One frame in shared memory, which a capture worker writes and an analysis worker reads."""

import ctypes
import math
import mmap
import os
import time

import numpy as np

from firewatchd.core.frame import MAX_PIXELS, Frame, Pixels
from firewatchd.daemon.ipc.capture_messages import FrameReady

SIZE_BYTES = 3 * MAX_PIXELS
"""Only the pages that a frame touches use memory."""
MFD_CLOEXEC = 1


def create_shared_memory() -> int:
    """Returns the descriptor of an anonymous file, which is freed with its last holder."""
    # The Pythons of conda and uv are built without os.memfd_create.
    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"firewatchd-frame", MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.ftruncate(fd, SIZE_BYTES)
    return fd


class SharedFrame:
    def __init__(self, fd: int) -> None:
        self._bytes = np.frombuffer(mmap.mmap(fd, SIZE_BYTES), np.uint8)

    def write_frame(self, frame: Frame, has_skipped: bool) -> FrameReady:
        """Copies `frame`, and returns the message that `read_frame` needs."""
        shapes = frame.y.shape, frame.u.shape
        planes = frame.y, frame.u, frame.v
        for target, plane in zip(self._view_planes(*shapes), planes, strict=True):
            np.copyto(target, plane)
        return FrameReady(
            t=frame.t,
            luma_shape=frame.y.shape,
            chroma_shape=frame.u.shape,
            full_range=frame.full_range,
            bt709=frame.bt709,
            is_keyframe=frame.is_keyframe,
            gop_index=frame.gop_index,
            decoded_at=time.monotonic(),
            has_skipped=has_skipped,
        )

    def read_frame(self, message: FrameReady, t: float) -> Frame:
        """Returns a view of the shared memory, with stream time `t`."""
        y, u, v = self._view_planes(message.luma_shape, message.chroma_shape)
        coding = message.full_range, message.bt709, message.is_keyframe, message.gop_index
        return Frame(t, y, u, v, *coding)

    def _view_planes(
        self, luma_shape: tuple[int, ...], chroma_shape: tuple[int, ...]
    ) -> list[Pixels]:
        planes, start = [], 0
        for shape in (luma_shape, chroma_shape, chroma_shape):
            end = start + math.prod(shape)
            planes.append(self._bytes[start:end].reshape(shape))
            start = end
        return planes
